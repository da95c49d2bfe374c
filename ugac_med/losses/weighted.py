"""An entry in a config's list of losses."""

import inspect
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, model_validator
from torch import Tensor

Input = Literal[
    "source",
    "translation",
    "errors",
    "target",
    "weight",
    "error_weight",
    "returned",
    "return_errors",
    "has_targets",
    "scores",
]
OF_TARGET = ("target", "weight", "error_weight")
OF_ROUND_TRIP = ("source", "returned", "return_errors", "has_targets", "scores")


class Term(BaseModel):
    """`loss` is called with its `inputs`, in every step and direction that has them all.

    Attributes:
        weight: by default, what the recipe gives for this name.
        after_opening: whether it waits for the round trips to begin.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    name: Annotated[str, Field(pattern=r"^\w+$")]
    loss: Callable[..., Tensor] | None
    inputs: tuple[Input, ...] = ("translation", "target")
    weight: NonNegativeFloat | None = None
    after_opening: bool = False

    def __call__(self, values: Mapping[str, Any], opened: bool) -> Tensor | None:
        if self.loss and (opened or not self.after_opening) and values.keys() >= {*self.inputs}:
            return self.loss(*(values[name] for name in self.inputs)).mean()
        return None

    @model_validator(mode="after")
    def _check_arguments(self) -> Self:
        """A mistyped one would else wait for the first step that uses the loss."""
        function = getattr(self.loss, "func", getattr(self.loss, "forward", self.loss))
        if inspect.isfunction(function) or inspect.ismethod(function):
            try:
                inspect.signature(function).bind(*self.inputs, **getattr(self.loss, "keywords", {}))
            except TypeError as error:
                raise ValueError(f"the loss {self.name} cannot be called: {error}") from error
        return self
