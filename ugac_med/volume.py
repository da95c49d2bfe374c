"""A 3D image and its place in the world."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from nibabel.nifti1 import Nifti1Header

LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])  # from the world of DICOM and ITK, and back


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
    def spacing(self) -> np.ndarray:
        """The length of a voxel along each axis, in millimetres."""
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    def with_voxels(self, voxels: np.ndarray) -> Volume:
        """Other values on the very same grid."""
        if voxels.shape != self.voxels.shape:
            raise ValueError(f"voxels of shape {voxels.shape} on a grid of {self.voxels.shape}")
        return replace(self, voxels=np.asarray(voxels, dtype=np.float32))
