"""A training's settings. Each is the item of that name in train.json."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import torch
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    InstanceOf,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from ugac_med.data.patches import RandomPatches
from ugac_med.data.spec import check_domains
from ugac_med.losses.weighted import Term
from ugac_med.simulation.heads import SimulatedHeads
from ugac_med.simulation.painting import PaintedLesions
from ugac_med.store.blueprint import Blueprint
from ugac_med.synthesis.examples import Mix
from ugac_med.validation import suggestion

EXAMS = "exams"  # the recipe of one generator for all directions
OF_TARGETS = ("anchor", "level", "error", "sharpness", "squared", "similarity")
LOSSES = ("cycle", "adversarial", "structure", "painting", *OF_TARGETS)


def _listed(given: object) -> object:
    """A command line gives t1,t2 or a JSON list."""
    if not isinstance(given, str):
        return given
    return json.loads(given) if given.startswith("[") else given.split(",")


Share = Annotated[float, Field(ge=0, lt=1)]
Place = Annotated[Path, AfterValidator(Path.expanduser)] | None
Domains = Annotated[
    list[str],
    BeforeValidator(_listed),
    AfterValidator(check_domains),
]


class _Strict(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, arbitrary_types_allowed=True
    )


class Recipe(_Strict):
    """The weight of each loss, and moments in the training as shares of its budget.

    Attributes:
        uncertainty: false fixes α = β = 1, which makes the cycle loss CycleGAN's L1.
        anchor: L1 against the target, be it an anchor, a true pair or a simulation.
        error: L_αβ of the residual against the target, which trains α and β.
        cycle_noise: the greatest σ of the noise between the two legs of a round trip.
        cycle_from: until then, only the targets teach. That is the opening.
        opening_steps: the opening, and the registrations in it, are fitted into as many steps if
            that is shorter.
        registrations: when anchors are made. The first are affine, the later ones deformable.
        steps_between_registrations: the least. The generators must learn enough to guide the next.
        colour_start: for pictures, the steps in which the generators learn a linear map of colours
            before the training. With 0 they start from random weights.
        painting: for pictures, the loss on painted labels. Only labels that no map of colours fits
            are painted.
        shared: whether new generators have one backbone for all directions.
        lesion_weight: of a lesion that is painted into a patch and its target. With 0, none is.
        keeps_disease: where two people differ, a scan's own translation stands in for its anchor.
    """

    learning_rate: PositiveFloat
    cycle: NonNegativeFloat
    adversarial: NonNegativeFloat
    uncertainty: bool = True
    anchor: NonNegativeFloat = 0
    level: NonNegativeFloat = 0
    error: NonNegativeFloat = 0
    structure: NonNegativeFloat = 0
    sharpness: NonNegativeFloat = 0
    squared: NonNegativeFloat = 0
    similarity: NonNegativeFloat = 0
    cycle_noise: NonNegativeFloat = 0
    cycle_from: Share = 0
    opening_steps: PositiveInt = 3600
    registrations: tuple[Share, ...] = ()
    steps_between_registrations: PositiveInt = 300
    colour_start: NonNegativeInt = 0
    painting: NonNegativeFloat = 0
    shared: bool = False
    lesion_weight: NonNegativeFloat = 0
    keeps_disease: bool = False

    def moment(self, step: int, progress: float) -> float:
        """Where the training stands, to compare with `cycle_from` and `registrations`."""
        return max(progress, self.cycle_from * min(1, step / self.opening_steps))

    def has_round_trip(self, step: int, progress: float) -> bool:
        return self.moment(step, progress) >= self.cycle_from

    @model_validator(mode="after")
    def _check_anchors(self) -> Self:
        has_targets = any(getattr(self, name) for name in OF_TARGETS)
        if self.cycle_from and not has_targets:
            raise ValueError("with cycle_from, a loss on the targets must teach until then")
        if self.registrations and list(self.registrations) != sorted({0, *self.registrations}):
            raise ValueError("registrations must start at 0 and rise")
        if (self.registrations or has_targets) and self.uncertainty and not self.error:
            raise ValueError("with error at 0, α and β stay untrained: set uncertainty to false")
        return self


class Part(_Strict):
    """`share` is of the patches, against the other kinds, and `weight` is in the losses."""

    share: NonNegativeFloat = 1
    weight: PositiveFloat = 1


class SimulatedPart(_Strict):
    """It comes on top of the real patches. With no `share`, that is ½ where heads are of use.

    Simulated errors are too small, so beside real ones α and β give them `error_weight`.
    """

    share: NonNegativeFloat | None = None
    weight: PositiveFloat = 1
    error_weight: NonNegativeFloat = 0


class Targets(_Strict):
    pairs: Part = Part()
    unpaired: Part = Part()
    simulation: SimulatedPart = SimulatedPart()


class Exams(Mix):
    """The generator and the patches of the recipe `exams`.

    Attributes:
        adapting_rate: the share of the learning rate that is used on a model of this recipe.
        drift: in adapting, the limit on the rate times the steps. Each pair adds twice as much.
    """

    widths: tuple[PositiveInt, ...] = (48, 64, 96, 128)
    dropout: Share = 0.02
    adapting_rate: PositiveFloat = 0.45
    drift: PositiveFloat = 0.03


class TrainSettings(_Strict):
    """What only scans or only pictures have is optional. `changed` has the ids that a user set."""

    medium: Literal["scans", "pictures"] = "scans"
    dataset_dir: Place
    side_by_side: bool = False
    pairs_dir: Place = None
    data_spec: Place = None
    domains: Domains | None = None
    direction: str | None = None
    most_inputs: PositiveInt = 1
    hold_out: Share = 0
    licences: list[str]
    model: Path | None
    trust_classes: bool
    output_dir: Place

    max_steps: PositiveInt | None
    max_minutes: PositiveFloat | None
    default_steps: dict[Literal["real", "simulated"], PositiveInt]
    adapting_minutes: PositiveFloat
    seed: Annotated[int, Field(ge=0, lt=2**32)]
    device: str | torch.device
    precision: str
    tracking_uri: str | None
    track_pictures: bool
    experiment: str
    checkpoint_seconds: NonNegativeFloat
    reviews: PositiveInt
    memory_gb: NonNegativeFloat

    recipe: str | None
    recipes: dict[str, Recipe]
    losses: list[Term]
    preprocessing: list[Blueprint]
    generator: Blueprint
    discriminator: Blueprint
    optimizer: Callable
    averaging: Share
    patches: InstanceOf[RandomPatches]
    augmentation: Callable
    targets: Targets = Targets()
    exams: Exams = Exams()
    registration: Callable | None = None
    simulation: SimulatedHeads | None = None
    lesions: PaintedLesions | None = None
    inferer: Callable
    handlers: list[Any] = []
    changed: frozenset[str] = frozenset()

    @property
    def chosen(self) -> Recipe:
        return self.recipes[str(self.recipe)]

    @property
    def terms(self) -> list[Term]:
        """The losses that count, each with its weight."""
        weighed = (
            term.model_copy(update={"weight": getattr(self.chosen, term.name)})
            if term.weight is None
            else term
            for term in self.losses
        )
        return [term for term in weighed if term.weight and term.loss]

    @property
    def simulated(self) -> SimulatedHeads | None:
        """The simulation, if it has a share of the patches."""
        return self.simulation if self.targets.simulation.share else None

    def changes(self, *ids: str) -> list[str]:
        """Those of `ids` that the user set, in whole or in part."""
        return [i for i in ids if any(f"{each}::".startswith(f"{i}::") for each in self.changed)]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.recipe is not None and self.recipe not in self.recipes:
            hint, known = suggestion(self.recipe, self.recipes), ", ".join(self.recipes)
            raise ValueError(f"Unknown recipe {self.recipe}{hint}. Use one of {known}")
        if "lr" in getattr(self.optimizer, "keywords", ()):
            name = self.recipe or "NAME"
            raise ValueError(
                f"optimizer::lr would be overruled. Set recipes::{name}::learning_rate"
            )
        if len({term.name for term in self.losses}) < len(self.losses):
            raise ValueError("two of the losses have the same name")
        for term in self.losses:
            if term.weight is None and term.name not in LOSSES:
                raise ValueError(f"The loss {term.name} needs a weight, which no recipe has for it")
        return self
