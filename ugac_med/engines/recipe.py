"""A recipe: which losses count, how much, and from when."""

from typing import Annotated, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from ugac_med.errors import UserError

OF_TARGETS = ("anchor", "level", "error", "sharpness", "squared", "similarity")
LOSSES = ("cycle", "adversarial", "structure", "painting", *OF_TARGETS)
Progress = Annotated[float, Field(ge=0, lt=1)]


class Recipe(BaseModel):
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

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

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
    cycle_from: Progress = 0
    opening_steps: PositiveInt = 3600
    registrations: tuple[Progress, ...] = ()
    steps_between_registrations: PositiveInt = 300
    colour_start: NonNegativeInt = 0
    painting: NonNegativeFloat = 0
    shared: bool = False
    lesion_weight: NonNegativeFloat = 0
    keeps_disease: bool = False

    def weight_of(self, loss: str) -> float:
        if loss not in LOSSES:
            raise UserError(f"The loss {loss} needs a weight, which no recipe has for it.")
        return getattr(self, loss)

    @property
    def anchored(self) -> bool:
        return bool(self.registrations)

    def moment(self, step: int, progress: float) -> float:
        """Where the training stands, to compare with `cycle_from` and `registrations`."""
        return max(progress, self.cycle_from * min(1, step / self.opening_steps))

    def has_round_trip(self, step: int, progress: float) -> bool:
        return self.moment(step, progress) >= self.cycle_from

    @model_validator(mode="after")
    def _check_anchors(self) -> Self:
        has_targets = any(map(self.weight_of, OF_TARGETS))
        if self.cycle_from and not has_targets:
            raise ValueError("with cycle_from, a loss on the targets must teach until then")
        if self.anchored and list(self.registrations) != sorted({0, *self.registrations}):
            raise ValueError("registrations must start at 0 and rise")
        if (self.anchored or has_targets) and self.uncertainty and not self.error:
            raise ValueError("with error at 0, α and β stay untrained: set uncertainty to false")
        return self
