"""Laying a T1 on its T2, tissue on tissue.

The published IXI pairs fit at the scalp, and their brains lie 1 to 3 mm apart. A network that
learns from them blurs, and moves anatomy.
"""

from functools import cache

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from ugac_med import Translator
from ugac_med.volume import Volume

MODEL = "shipped-2"  # released, so that the corpus stays the same
ROUNDS = 6
BLOCK, WINDOW = 4, 2.8  # a shift is fitted to blocks of voxels, under a Gaussian of this σ
FAINT_EDGE = 0.4  # in standard deviations of the detail. Stronger edges all count alike
DAMPING = 0.01  # where there are no edges, nothing moves

_translator = cache(Translator.load)


def unwarped(t1: Volume, t2: Volume) -> dict[str, Volume]:
    """Two axial slabs on one grid, less the slices that the moved T1 does not reach.

    Each is compared with the other's translation, so that the model's own errors cancel.
    """
    made_t2, made_t1 = (
        _translator(MODEL, direction).translate_volume(scan).volumes["translation"]
        for direction, scan in (("t1_to_t2", t1), ("t2_to_t1", t2))
    )
    places = matching_places([t1.voxels, made_t2.voxels], [made_t1.voxels, t2.voxels])
    voxels = ndimage.map_coordinates(t1.voxels, places, mode="nearest").clip(0)
    depths = places[2, len(voxels) // 2, voxels.shape[1] // 2]
    first, last = np.flatnonzero((depths > -0.5) & (depths < len(depths) - 0.5))[[0, -1]]
    affine = t2.affine.copy()
    affine[:, 3] += first * affine[:, 2]
    kept = np.s_[..., first : last + 1]
    return {"t1": Volume(voxels[kept], affine), "t2": Volume(t2.voxels[kept], affine)}


def matching_places(moving: list[np.ndarray], fixed: list[np.ndarray]) -> np.ndarray:
    """(3, *shape): where each voxel of the `fixed` images lies in the `moving` ones."""
    start, goal = (torch.stack([_detail(image) for image in side]) for side in (moving, fixed))
    shape, shift = goal.shape[1:], torch.zeros(())
    own = places = torch.from_numpy(np.indices(shape, np.float32))
    for _ in range(ROUNDS):
        grid = (places.movedim(0, 3) * 2 / (torch.tensor(shape) - 1) - 1).flip(3)
        moved = functional.grid_sample(start[None], grid[None], "bilinear", "border", True)[0]
        slopes = torch.stack(torch.gradient((moved + goal) / 2, dim=(1, 2, 3)))
        pulls = slopes / (slopes.square().sum(0) + FAINT_EDGE**2)
        shift = shift + _nearby(pulls * (goal - moved)) / (_nearby(pulls * slopes) + DAMPING)
        places = own + functional.interpolate(shift[None], shape, mode="trilinear")[0]
    return places.numpy()


def _detail(image: np.ndarray) -> Tensor:
    band = ndimage.gaussian_filter(image, 1) - ndimage.gaussian_filter(image, 4, truncate=2)
    return torch.from_numpy(band / band.std())


def _nearby(values: Tensor) -> Tensor:
    """(3, images, *shape) to (3, *blocks)."""
    blocks = functional.avg_pool3d(values.sum(1), BLOCK, ceil_mode=True)
    return torch.from_numpy(ndimage.gaussian_filter(blocks.numpy(), WINDOW, axes=(1, 2, 3)))
