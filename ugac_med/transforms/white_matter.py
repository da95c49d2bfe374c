"""The intensity of white matter, in any contrast and without a segmentation."""

import numpy as np
import torch
from scipy import ndimage
from torch.nn import functional

BLOCK_MM = 2.8  # averaging over blocks keeps noise from deciding what is even
LEAST_DEPTH_MM = 20  # below the head's surface: scalp, skull and most cortex lie above
EVENEST_SHARE = 0.12
DARKEST = 0.55  # of the median there. Air and bone are even too, as is the fluid in a T1
FEWEST_BLOCKS = 30
TALLEST_WITHOUT_NECK_MM, BRAIN_MM = 170, 120  # a neck's muscles are as even as white matter


def white_matter_level(voxels: np.ndarray, head: np.ndarray, affine: np.ndarray) -> float | None:
    """The median of the most even tissue deep in an (X, Y, Z) head, or None if there is none.

    Unlike the head's mean, it hardly changes with the neck, the fat, or skull stripping.
    """
    spacing = np.linalg.norm(affine[:3, :3], axis=0)
    block = np.minimum(np.ceil(BLOCK_MM / spacing - 0.5).clip(1), voxels.shape).astype(int)
    values, inside = (
        functional.avg_pool3d(torch.from_numpy(each)[None], block[::-1].tolist())[0].numpy()
        for each in (np.ascontiguousarray(array.T, np.float32) for array in (voxels, head))
    )
    # Where the scan ends, the head does not, so a cut changes no depth.
    deep = ndimage.distance_transform_edt(inside > 0.5, (block * spacing)[::-1]) > LEAST_DEPTH_MM
    if deep.sum() < FEWEST_BLOCKS:
        return None
    heights = np.tensordot((affine[2, :3] * block)[::-1], np.indices(deep.shape), 1)
    if np.ptp(of_head := heights[inside > 0.5]) > TALLEST_WITHOUT_NECK_MM:
        deep &= heights > of_head.max() - BRAIN_MM
    if deep.sum() < FEWEST_BLOCKS:
        return None
    spread = ndimage.morphological_gradient(values, size=(1, 3, 3))[deep]
    values = values[deep]
    bright = values > DARKEST * max(np.median(values), 0)
    if bright.sum() < FEWEST_BLOCKS:
        return None
    spread = spread[bright]
    return float(np.median(values[bright][spread <= np.quantile(spread, EVENEST_SHARE)]))
