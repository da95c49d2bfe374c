"""A CT's tilted gantry shifts each slice within its plane. This puts them on one upright grid."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Tilt:
    """`shifts` is (slices, 2): the column and row of the upright grid at which each one starts."""

    shifts: np.ndarray

    @property
    def margin(self) -> list[int]:
        """The columns and rows that the upright grid has more, so that nothing is cut off."""
        return np.ceil(self.shifts.max(axis=0).round(3)).astype(int).tolist()

    def undo(self, voxels: np.ndarray) -> np.ndarray:
        """(columns, rows, slices), interpolated linearly. What no slice covers is air."""
        from scipy import ndimage  # slow to import, and most searches need none of it

        air = voxels.min()
        shape = np.add(voxels.shape, (*self.margin, 0))
        upright = np.empty(shape, np.float32, order="F")
        for depth, shift in enumerate(self.shifts):
            plane = np.pad(voxels[..., depth], [(0, n) for n in self.margin], constant_values=air)
            upright[..., depth] = ndimage.shift(
                plane, shift, order=1, mode="grid-constant", cval=air
            )
        return upright
