"""How a model is learnt: a config's choices, checked against each other."""

from collections.abc import Callable
from functools import cached_property
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, InstanceOf, model_validator

from ugac_med.data.patches import RandomPatches
from ugac_med.engines.recipe import Recipe
from ugac_med.losses.weighted import Term
from ugac_med.simulation.heads import SimulatedHeads
from ugac_med.simulation.painting import PaintedLesions
from ugac_med.store.blueprint import Blueprint
from ugac_med.targets.feed import Mix
from ugac_med.validation import suggestion


class Method(BaseModel):
    """Each field is the item of that name in train.json. `recipes` holds the chosen one alone."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, arbitrary_types_allowed=True)

    recipe_name: str = Field(alias="recipe")
    recipes: dict[str, Recipe]
    generator: Blueprint
    discriminator: Blueprint
    optimizer: Callable
    averaging: Annotated[float, Field(ge=0, lt=1)]
    losses: list[Term]
    patches: InstanceOf[RandomPatches]
    augmentation: Callable
    most_inputs: Annotated[int, Field(ge=1)] = 1
    targets: Mix = Mix()
    registration: Callable | None = None
    simulation: SimulatedHeads | None = None
    lesions: PaintedLesions | None = None

    @property
    def recipe(self) -> Recipe:
        return self.recipes[self.recipe_name]

    @cached_property
    def terms(self) -> list[Term]:
        """Those that count, each with its weight."""
        weights = (
            self.recipe.weight_of(t.name) if t.weight is None else t.weight for t in self.losses
        )
        weighted = zip(self.losses, weights, strict=True)
        return [term.model_copy(update={"weight": weight}) for term, weight in weighted if weight]

    @property
    def unused(self) -> list[str]:
        """The items that this recipe has no use for."""
        names = {term.name for term in self.terms}
        used = {
            "registration": self.recipe.anchored,
            "structure_loss": "structure" in names,
            "sharpness_loss": "sharpness" in names,
            "simulation": self.targets.simulation.share,
            "lesions": self.recipe.lesion_weight,
        }
        return [name for name, is_used in used.items() if not is_used]

    @model_validator(mode="before")
    @classmethod
    def _choose_recipe(cls, values: dict[str, Any]) -> dict[str, Any]:
        name, recipes = str(values["recipe"]), list(values["recipes"])
        if name not in recipes:
            hint = suggestion(name, recipes)
            raise ValueError(f"Unknown recipe {name}{hint}. Use one of {', '.join(recipes)}")
        return values | {"recipes": {name: values["recipes"][name]}}

    @model_validator(mode="after")
    def _check(self) -> Self:
        if "lr" in getattr(self.optimizer, "keywords", ()):
            raise ValueError(
                f"optimizer::lr would be overruled. Set recipes::{self.recipe_name}::learning_rate"
            )
        if len({term.name for term in self.losses}) < len(self.losses):
            raise ValueError("two of the losses have the same name")
        if not self.terms:
            raise ValueError("every loss has a weight of 0")
        if self.recipe.anchored and not self.registration:
            raise ValueError("Pictures cannot be registered. Use a recipe without registrations")
        for name in ("colour_start", "painting"):
            if getattr(self.recipe, name) and self.registration:
                raise ValueError(f"Scans have no colours to match. Leave {name} out of the recipe")
        return self
