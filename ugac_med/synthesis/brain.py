"""Roughly where the brain and its white matter lie, to strip a patch or to paint a lesion in it."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from ugac_med.masks import filled
from ugac_med.simulation.tissues import GREY, T

# In multiples of white matter: the darkest and the brightest brain, and grey matter.
LEVELS = {"t1": (0.5, 1.45, 0.74), "t2": (0.6, 2.1, 1.35), "flair": (0.6, 2.4, 1.2)}
BRIDGE_MM = 3.5  # an erosion by this parts the brain from the scalp
SULCUS_MM = 9.0  # a closing by this takes in the fluid between the gyri
SURFACE, STEPS_PER_MM = 64, 8  # how `depth` is stored
GREY_SHARE = 0.35


class Brain(NamedTuple):
    """Both are (Z, Y, X) bytes.

    Attributes:
        depth: below the brain's surface, which lies at SURFACE.
        tissue: 255 for white matter, GREY_SHARE of that for grey, and 0 for all else.
    """

    depth: np.ndarray
    tissue: np.ndarray

    @property
    def cortex(self) -> Tensor:
        """With its fluid. What looks grey in the midst of white matter is a lesion instead."""
        tissue = self.tissue[::2, ::2, ::2]
        white, grey = (
            ndimage.gaussian_filter(mask.astype(np.float32), 1.5)
            for mask in (tissue > 170, (tissue > 60) & (tissue <= 170))
        )
        amid_white = _fine(255.0 * (white > 1.5 * grey + 0.1), self.tissue.shape) > 127
        return torch.from_numpy((self.depth > SURFACE) & (self.tissue < 170) & ~amid_white)

    @classmethod
    def of_tissues(cls, kinds: np.ndarray) -> "Brain":
        shares = np.zeros(len(T), np.uint8)
        shares[[T.WHITE, T.PLAQUE, T.STEM]], shares[list(GREY)] = 255, 255 * GREY_SHARE
        coarse = kinds[::2, ::2, ::2]
        depth = _depth((coarse > T.AIR) & (coarse <= T.SULCUS), np.full(3, 2.0))
        return cls(_fine(depth, kinds.shape), shares[kinds])


def find_brain(scans: Mapping[str, np.ndarray], spacing: tuple[float, ...]) -> Brain | None:
    """None if no contrast is a known one, or nothing looks like a brain."""
    known = {name: _coarse(scan) for name, scan in scans.items() if name in LEVELS}
    mm, shape = 2 * np.array(spacing[::-1]), next(iter(scans.values())).shape
    if not known:
        return None
    solid = np.all([(v > LEVELS[n][0]) & (v < LEVELS[n][1]) for n, v in known.items()], axis=0)
    pieces, count = ndimage.label(ndimage.distance_transform_edt(solid, mm) > BRIDGE_MM)
    if not count:
        return None
    core = pieces == np.bincount(pieces[pieces > 0]).argmax()
    swollen = ndimage.distance_transform_edt(~core, mm) <= BRIDGE_MM + SULCUS_MM
    hull = filled(ndimage.distance_transform_edt(swollen, mm) > SULCUS_MM)
    solid &= hull
    greyness = np.mean([_greyness(v, solid, LEVELS[n][2], mm) for n, v in known.items()], axis=0)
    tissue = solid * (1 - (1 - GREY_SHARE) * (2 * greyness - 0.5).clip(0, 1))
    return Brain(_fine(_depth(hull, mm), shape), _fine(255 * tissue, shape))


def _greyness(values: np.ndarray, solid: np.ndarray, grey: float, mm: np.ndarray) -> np.ndarray:
    """About 0 in white matter and 1 in grey, whatever the shading: a brain is half of each."""
    logarithm = np.log(np.where(solid, values, 1))
    weights = ndimage.gaussian_filter(solid.astype(np.float32), 20 / mm, truncate=2) + 1e-6
    around = ndimage.gaussian_filter(logarithm, 20 / mm, truncate=2) / weights
    return 0.55 + (logarithm - around) / np.log(grey)


def _depth(hull: np.ndarray, mm: np.ndarray) -> np.ndarray:
    inward, outward = (ndimage.distance_transform_edt(side, mm) for side in (hull, ~hull))
    return (SURFACE + STEPS_PER_MM * (inward - outward)).clip(0, 255)


def _coarse(scan: np.ndarray) -> np.ndarray:
    voxels = torch.from_numpy(scan.astype(np.float32)).nan_to_num_()
    return functional.avg_pool3d(voxels[None], 2, ceil_mode=True)[0].numpy()


def _fine(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    coarse = torch.from_numpy(values).float()[None, None]
    fine = functional.interpolate(coarse, scale_factor=2, mode="trilinear")[0, 0]
    return fine[tuple(map(slice, shape))].round().byte().numpy()
