"""What a model's preprocessing is made of."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ugac_med.volume import Grid, Volume

Undo = Callable[[np.ndarray], np.ndarray]


class Step:
    """From a volume to a volume. One that changes the grid also knows the way back."""

    def __call__(self, volume: Volume) -> Volume:
        raise NotImplementedError

    def undo(self, values: np.ndarray, before: Grid) -> np.ndarray:
        """From the grid that it gave to the one that it got."""
        return values

    def apply(self, volume: Volume) -> tuple[Volume, Undo]:
        return self(volume), partial(self.undo, before=volume.grid)
