"""Keeping a stripped scan's background at zero, which later tools take for the brain's mask."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from ugac_med.volume import Volume

LEAST_BACKGROUND = 0.3  # of a stripped scan's voxels. A box around a brain is half empty.


def stripped_like(inputs: Sequence[Volume], made: Volume) -> Volume:
    """`made` with zeros where no stripped input shows anything, if the first is stripped."""
    if not _is_stripped(inputs[0]):
        return made
    masks = [_shown(volume, made) for volume in inputs if _is_stripped(volume)]
    # In one contrast alone, a zero inside the brain may be dark fluid.
    brain = np.any(masks, axis=0) if len(masks) > 1 else ndimage.binary_fill_holes(masks[0])
    return made.with_voxels(np.where(brain, made.voxels, 0))


def _is_stripped(volume: Volume) -> bool:
    """The background need not be zero: a z-score has shifted it."""
    return bool((volume.voxels == volume.voxels[0, 0, 0]).mean() >= LEAST_BACKGROUND)


def _shown(volume: Volume, grid: Volume) -> np.ndarray:
    mask, shape = volume.voxels != volume.voxels[0, 0, 0], grid.voxels.shape
    to_volume = np.linalg.solve(volume.affine, grid.affine)
    if mask.shape == shape and np.allclose(to_volume, np.eye(4), atol=1e-3):
        return mask
    onto = ndimage.affine_transform(
        mask, to_volume, output_shape=shape, output=np.float32, order=1, mode="grid-constant"
    )
    return onto >= 0.5
