"""Textured heads in one tensor, with what a draw needs to know about each."""

from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ugac_med.masks import filled
from ugac_med.simulation.label_maps import BRAIN_TOP
from ugac_med.simulation.texture import CODES, GRADES, textured
from ugac_med.simulation.tissues import T

CENTRES = 4096
STRIDE = 3  # centres and counts come from every third voxel along each axis
# A scan is scaled by its mean, which depends on how much of the head it shows. These are the upper
# and lower ends of a whole head, a clinical stack and a slab, in millimetres below the brain's top.
COVERAGES = ((-30, 200), (-10, 140), (25, 120))


class Region(IntEnum):
    HEAD = 0
    BRAIN = 1
    WHITE = 2


class Bank(NamedTuple):
    codes: Tensor  # (heads, Z, Y, X)
    centres: Tensor  # (heads, regions, CENTRES, 3), as z, y and x
    counts: Tensor  # (heads, coverages, codes), within the head's outline
    is_bare: Tensor  # (heads,): the map shows a brain alone

    @classmethod
    def of(cls, maps: Iterable[np.ndarray], device: torch.device) -> "Bank":
        heads = [_head(tissues, seed) for seed, tissues in enumerate(maps)]
        return cls(*(torch.stack(parts).to(device) for parts in zip(*heads, strict=True)))


def _head(tissues: np.ndarray, seed: int) -> tuple[Tensor, ...]:
    codes = textured(tissues, seed)
    # What lies beyond the grid is read from its faces.
    codes[-1] = codes[:, 0] = codes[:, -1] = codes[:, :, 0] = codes[:, :, -1] = 0
    sample = codes.numpy()[::STRIDE, ::STRIDE, ::STRIDE]
    kind = sample // GRADES
    head = filled(kind > T.AIR)
    rng = np.random.default_rng(seed)
    regions = (head, (kind > T.AIR) & (kind <= T.SULCUS), kind == T.WHITE)
    centres = np.stack([STRIDE * rng.choice(np.argwhere(region), CENTRES) for region in regions])
    below_top = (BRAIN_TOP[0] - STRIDE * np.arange(len(sample)))[:, None, None]
    counts = [
        np.bincount(sample[head & (below_top > upper) & (below_top < lower)], minlength=CODES)
        for upper, lower in COVERAGES
    ]
    is_bare = torch.tensor(not (kind == T.MUSCLE).any())
    return codes, torch.tensor(centres).float(), torch.tensor(np.stack(counts)).float(), is_bare
