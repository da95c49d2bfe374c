"""A scan or a picture, as a training keeps it."""

from dataclasses import dataclass

import numpy as np
from nibabel.affines import from_matvec

from ugac_med.transforms.head import head_mask
from ugac_med.transforms.preprocessing import Prepared
from ugac_med.volume import Volume

AIR_MARGINS = (2, 12, 12)  # voxels kept around the head
CENTRE_STRIDE = 4


@dataclass(frozen=True, eq=False)
class Sample:
    """On the model's grid and scale. A picture is one slice, with a channel for each colour.

    Attributes:
        voxels: (C, Z, Y, X), float16.
        mask: (Z, Y, X), true where there is something to learn from.
        affine: from X, Y and Z to millimetres in the world.
        centres: (N, 3), a lattice of Z, Y and X in the mask, around which patches are drawn.
    """

    name: str
    voxels: np.ndarray
    mask: np.ndarray
    affine: np.ndarray
    centres: np.ndarray

    @classmethod
    def of_head(cls, name: str, prepared: Prepared) -> "Sample":
        mask = head_mask(prepared.slices.numpy().T).T
        box = tuple(
            slice(max(indices.min() - margin, 0), indices.max() + 1 + margin)
            for indices, margin in zip(mask.nonzero(), AIR_MARGINS, strict=True)
        )
        mask = np.ascontiguousarray(mask[box])
        lattice = np.argwhere(mask[:, ::CENTRE_STRIDE, ::CENTRE_STRIDE])
        centres = (lattice * (1, CENTRE_STRIDE, CENTRE_STRIDE)).astype(np.int32)
        corner = from_matvec(np.eye(3), [side.start for side in reversed(box)])
        voxels = prepared.voxels.numpy()[:, *box].astype(np.float16)
        return cls(name, voxels, mask, prepared.affine @ corner, centres)

    @classmethod
    def of_picture(cls, name: str, prepared: Prepared) -> "Sample":
        """All of it counts, so its mask is one value."""
        voxels = prepared.voxels.numpy().astype(np.float16)
        centre = np.array([voxels.shape[1:]], np.int32) // 2
        return cls(name, voxels, np.ones((1, 1, 1), bool), np.eye(4), centre)

    @property
    def spacing(self) -> tuple[float, ...]:
        """Millimetres along X, Y and Z."""
        return tuple(np.linalg.norm(self.affine[:3, :3], axis=0).tolist())

    @property
    def slices(self) -> np.ndarray:
        """(Z, Y, X), of a scan's one channel."""
        return self.voxels[0]

    @property
    def volume(self) -> Volume:
        return Volume(self.slices.T.astype(np.float32), self.affine)
