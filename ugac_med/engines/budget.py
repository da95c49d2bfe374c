"""How much of a training's steps and minutes is spent."""

import math
import time
from dataclasses import dataclass


@dataclass
class Budget:
    """With both limits, whichever comes first ends the training.

    Attributes:
        started: on the monotonic clock, as if earlier calls had run just before this one.
        reserve: seconds kept back for the last scores and files.
    """

    max_steps: int | None
    max_minutes: float | None
    started: float
    reserve: float = 1.0

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.started

    @property
    def seconds(self) -> float:
        return 60 * self.max_minutes if self.max_minutes else math.inf

    def progress(self, step: int) -> float:
        """From 0 to 1. Without max_minutes it ignores the clock, so that runs repeat exactly."""
        by_time = self.elapsed / max(self.seconds - self.reserve, 1e-3)
        return min(1.0, max(by_time, step / (self.max_steps or math.inf)))
