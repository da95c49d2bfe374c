"""What the report says about a scan in numbers. All arrays are (Z, Y, X) stacks."""

import numpy as np
from scipy import ndimage

from ugac_med.masks import filled
from ugac_med.report.grid import Frame

TISSUE_LEVEL = 0.15  # of the way from the darkest to the brightest of the translation
REGION_MM = 10.0


def head_outline(translation: np.ndarray) -> np.ndarray:
    """The filled outline of the head, or everything if there is none.

    It comes from the translation, so that a report gives the same figures without the input.
    """
    air, bright = np.quantile(translation, [0.02, 0.99])
    head = filled(translation > air + TISSUE_LEVEL * (bright - air))
    return head if head.any() else ~head


def centre_of(head: np.ndarray) -> np.ndarray:
    return np.array(ndimage.center_of_mass(head))


def most_uncertain_region(sigma: np.ndarray, head: np.ndarray, frame: Frame) -> np.ndarray:
    """The index of the centre of the cube with the highest mean σ."""
    voxels = REGION_MM * np.array(sigma.shape) / frame.extent[::-1]
    # Odd sides keep the cube centred. Air counts as 0, so a sliver of scalp cannot win.
    sides = np.minimum(2 * (voxels // 2).astype(int) + 1, sigma.shape)
    means = ndimage.uniform_filter(sigma * head, sides, mode="constant")
    highest = np.argwhere(means >= means.max() * (1 - 1e-4))
    # A small spot gives a plateau of equal cubes, and lies at its middle.
    return highest[np.abs(highest - np.median(highest, axis=0)).sum(axis=1).argmin()]
