"""Where the head is in a volume."""

from functools import reduce

import numpy as np
from scipy import ndimage

from ugac_med.errors import ScanError
from ugac_med.masks import filled

BLOCK = 4  # the outline is found on blocks of pixels, which averages noise away
SCALP_PIXELS = 16
TISSUE_LEVEL = 0.25  # of the way from air to typical tissue


def head_mask(voxels: np.ndarray) -> np.ndarray:
    """The filled outline of the head in each axial slice of an (X, Y, Z) volume."""
    width, height, _ = voxels.shape
    blocks = _block_means(voxels.T)  # scans are stored slice by slice
    # Clipped, so that a few very bright voxels cannot pass for the typical tissue.
    air, bright = np.quantile(blocks, [0.05, 0.995])
    if bright <= air:
        raise ScanError("It shows no head: nearly all of its voxels have the same value.")
    blocks = blocks.clip(air, bright)
    tissue = blocks[blocks > blocks.mean()].mean()
    labels, _ = ndimage.label(blocks > air + TISSUE_LEVEL * (tissue - air))
    sizes = np.bincount(labels.ravel())
    sizes[0] = 0
    # The skull can part the scalp from the brain, so more than the largest piece counts.
    solid = (sizes >= 0.02 * sizes.max())[labels]
    return filled(solid).repeat(BLOCK, axis=2).repeat(BLOCK, axis=1).T[:width, :height]


def inner_head(mask: np.ndarray) -> np.ndarray:
    """A (Z, Y, X) mask less the scalp and skull, which look alike in every contrast."""
    inner = ndimage.minimum_filter(mask, 2 * SCALP_PIXELS, mode="constant", axes=(1, 2))
    return inner if inner.any() else mask


def _block_means(slices: np.ndarray) -> np.ndarray:
    """Of a (Z, Y, X) stack. Adding strided views is much faster than a mean over short axes."""
    _, height, width = slices.shape
    if height % BLOCK or width % BLOCK:
        slices = np.pad(slices, ((0, 0), (0, -height % BLOCK), (0, -width % BLOCK)), mode="edge")
    rows = np.add.reduce(slices.reshape(len(slices), -1, BLOCK, slices.shape[2]), 2, np.float32)
    return reduce(np.add, (rows[..., start::BLOCK] for start in range(BLOCK))) / BLOCK**2
