"""What the report says about a scan in numbers. All arrays are (Z, Y, X) stacks."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from ugac_med.masks import filled

TISSUE_LEVEL = 0.15  # of the way from the darkest to the brightest
REGION_MM = 10.0
SAMPLED_VOXELS, SAMPLED_SIDE = 100_000, 80


def thinned(stack: np.ndarray) -> np.ndarray:
    """Enough of each slice's pixels for a mean."""
    step = max(min(stack.shape[1:]) // SAMPLED_SIDE, 1)
    return stack[:, ::step, ::step]


def sample_of(values: np.ndarray) -> np.ndarray:
    """Enough of them for a quantile, without the NaN."""
    step = math.ceil((values.size / SAMPLED_VOXELS) ** (1 / values.ndim)) or 1
    sample = values[(slice(None, None, step),) * values.ndim]
    return sample[~np.isnan(sample)]


def head_outline(stack: np.ndarray) -> np.ndarray:
    """The filled outline of the head, or everything if there is none."""
    air, bright = np.quantile(sample_of(stack), [0.02, 0.99])
    head = filled(stack > air + TISSUE_LEVEL * (bright - air))
    return head if head.any() else ~head


def centre_of(head: np.ndarray) -> list[int]:
    """As x, y, z."""
    plan = head.sum(axis=0, dtype=np.uint16)
    profiles = plan.sum(axis=0), plan.sum(axis=1), [np.count_nonzero(each) for each in head]
    return [round(np.average(np.arange(len(each)), weights=each)) for each in profiles]


def most_uncertain_region(
    sigma: np.ndarray, head: np.ndarray, spacing: Sequence[float]
) -> list[int]:
    """The centre of the cube of REGION_MM with the highest mean σ. It and `spacing` are x, y, z."""
    (box,) = ndimage.find_objects(head.view(np.uint8))
    sums = sigma[box] * head[box]  # air counts as 0, so a sliver of scalp cannot win
    for axis, millimetres in enumerate(spacing[::-1]):
        half = REGION_MM / millimetres / 2
        # A voxel counts by its share in the cube, which matters on thick slices.
        offsets = np.arange(-round(half), round(half) + 1)
        shares = np.clip(half + 0.5 - np.abs(offsets), 0, 1)
        sums = ndimage.correlate1d(sums, shares, axis, mode="constant")
    highest = np.argwhere(sums >= sums.max() * (1 - 1e-4)) + [side.start for side in box]
    # A small spot gives a plateau of equal cubes, and lies at its middle.
    middle = np.abs(highest - np.median(highest, axis=0)).sum(axis=1).argmin()
    return [int(index) for index in highest[middle, ::-1]]
