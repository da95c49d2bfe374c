"""A 3D image and its place in the world."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from nibabel.nifti1 import Nifti1Header

LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])  # from the world of DICOM and ITK, and back


class Grid(NamedTuple):
    """Where voxels lie. `affine` leads from their indices to RAS millimetres."""

    shape: tuple[int, ...]
    affine: np.ndarray

    @property
    def spacing(self) -> np.ndarray:
        """The length of a voxel along each axis, in millimetres."""
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    @property
    def extent(self) -> np.ndarray:
        return self.spacing * self.shape

    def in_cubes(self, spacing: float) -> Grid:
        """With the same axes, centre and field of view.

        >>> cubes = Grid((4, 4, 2), np.diag([1, 1, 3, 1])).in_cubes(1)
        >>> cubes.shape, cubes.affine[2].round(6).tolist()
        ((4, 4, 6), [0.0, 0.0, 1.0, -1.0])
        """
        shape, steps = np.maximum(np.round(self.extent / spacing), 1), spacing / self.spacing
        to_old = np.diag([*steps, 1])
        to_old[:3, 3] = (np.subtract(self.shape, 1) - steps * (shape - 1)) / 2
        return Grid(tuple(map(int, shape)), self.affine @ to_old)


@dataclass(frozen=True, eq=False)
class Volume:
    """Voxels with their geometry.

    Attributes:
        voxels: (I, J, K), finite float32, in the order in which the input stores them.
        affine: (4, 4), from voxel indices to RAS millimetres.
        warnings: sentences about what was odd in the input.
        geometry: the input's own shape, qform, sform, codes and units, and nothing else of its
            header. Outputs are written with it. None where the affine says it all.
    """

    voxels: np.ndarray = field(repr=False)
    affine: np.ndarray
    warnings: tuple[str, ...] = ()
    geometry: Nifti1Header | None = field(default=None, repr=False)

    @property
    def grid(self) -> Grid:
        return Grid(self.voxels.shape, self.affine)

    @property
    def spacing(self) -> np.ndarray:
        return self.grid.spacing

    def with_voxels(self, voxels: np.ndarray) -> Volume:
        """Other values on the very same grid."""
        if voxels.shape != self.voxels.shape:
            raise ValueError(f"voxels of shape {voxels.shape} on a grid of {self.voxels.shape}")
        return replace(self, voxels=np.asarray(voxels, dtype=np.float32))
