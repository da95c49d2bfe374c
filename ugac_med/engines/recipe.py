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

Progress = Annotated[float, Field(ge=0, lt=1)]


class Recipe(BaseModel):
    """The weight of each loss, and moments in the training as shares of its budget.

    Attributes:
        uncertainty: false fixes α = β = 1, which makes the cycle loss CycleGAN's L1.
        anchor: L1 against the anchor.
        error: L_αβ of the residual against the anchor, which trains α and β.
        cycle_noise: the greatest σ of the noise between the two legs of a round trip.
        cycle_from: until then, only the anchors teach. That is the opening.
        opening_steps: the opening, and the registrations in it, are fitted into as many steps if
            that is shorter.
        registrations: when anchors are made. The first are affine, the later ones deformable.
        steps_between_registrations: the least. The generators must learn enough to guide the next.
        colour_start: for pictures, the steps in which the generators learn a linear map of colours
            before the training. With 0 they start from random weights.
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
    cycle_noise: NonNegativeFloat = 0
    cycle_from: Progress = 0
    opening_steps: PositiveInt = 3600
    registrations: tuple[Progress, ...] = ()
    steps_between_registrations: PositiveInt = 300
    colour_start: NonNegativeInt = 0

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
        if not self.anchored:
            if self.anchor or self.level or self.error or self.sharpness or self.cycle_from:
                raise ValueError("the losses on anchors, and cycle_from, need registrations")
        elif self.registrations[0] or list(self.registrations) != sorted(set(self.registrations)):
            raise ValueError("registrations must start at 0 and rise")
        elif self.uncertainty and not self.error:
            raise ValueError("with error at 0, α and β stay untrained: set uncertainty to false")
        return self
