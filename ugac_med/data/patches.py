"""Random patches of the training heads."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from monai.transforms import Randomizable, Transform
from torch import Tensor
from torch.nn import functional

from ugac_med.data.cohort import Head

SMALLEST_PATCH = 16


class Example(NamedTuple):
    """A head, and maybe its anchor: the other contrast on its grid, NaN where it is unknown."""

    head: Head
    anchor: np.ndarray | None = None


class Patches(NamedTuple):
    """`source` is (B, 2·reach + 1, H, W); `anchor` is (B, 1, H, W), for the middle slice."""

    source: Tensor
    anchor: Tensor


class RandomPatches(Randomizable, Transform):
    """Axial patches centred inside the head, half of them mirrored left to right.

    Args:
        count: patches from each domain in a step.
        size: their width and height in pixels.
        zoom_share: the share that shows a wider field, shrunk to `size`. An anchor's error in
            position shrinks with it, so these patches teach sharp edges.
        zoom_range: how many times wider that field is.
        gain: a patch and its anchor get one gain, whose logarithm lies within ± this. Two scans of
            one person share the coil's uneven gain, which another person's anchor cannot teach.
    """

    def __init__(
        self,
        count: int,
        size: int,
        zoom_share: float,
        zoom_range: Sequence[float],
        gain: float = 0.0,
    ) -> None:
        if count < 1 or size < SMALLEST_PATCH:
            raise ValueError(f"count must be at least 1, and size at least {SMALLEST_PATCH}")
        self.count, self.size = count, size
        self.zoom_share, self.zoom_range = zoom_share, zoom_range
        self.gain = gain

    def __call__(self, examples: Sequence[Example], reach: int = 0) -> Patches:
        """`reach` is the number of slices to take on each side of the middle one."""
        chosen = self.R.randint(len(examples), size=self.count)
        batch = torch.cat([self._patch(examples[index], reach) for index in chosen])
        return Patches(batch[:, :-1].contiguous(), batch[:, -1:].contiguous())

    def _patch(self, example: Example, reach: int) -> Tensor:
        patch = self._cut(example, reach)
        if patch.shape[-1] != self.size:
            patch = functional.interpolate(patch, self.size, mode="bilinear")
        patch *= float(np.exp(self.R.uniform(-self.gain, self.gain)))
        return patch.flip(-1) if self.R.rand() < 0.5 else patch

    def _draw_side(self) -> int:
        least, most = self.zoom_range
        zoom = self.R.uniform(least, most) if self.R.rand() < self.zoom_share else 1
        return round(self.size * zoom)

    def _cut(self, example: Example, reach: int) -> Tensor:
        """(1, planes + 1, side, side): the source, and then the anchor."""
        head, anchor = example
        z, y, x = head.centres[self.R.randint(len(head.centres))]
        side = self._draw_side()
        top, left = (centre - side // 2 + self.R.randint(4) for centre in (y, x))
        depths = np.arange(z - reach, z + reach + 1).clip(0, len(head.slices) - 1)
        planes = [head.slices[depth] for depth in depths]
        patch = torch.zeros(1, len(planes) + 1, side, side)  # beyond the scan lies air
        if anchor is None:
            patch[:, -1] = torch.nan
        else:
            planes.append(anchor[z])
        for channel, plane in zip(patch[0], planes, strict=False):
            part = torch.from_numpy(plane[max(top, 0) : top + side, max(left, 0) : left + side])
            channel[max(-top, 0) :, max(-left, 0) :][: len(part), : part.shape[1]] = part
        return patch


class RandomCrops(RandomPatches):
    """Patches from anywhere in a picture, with all its colours. A small one is mirrored to fit."""

    def _cut(self, example: Example, reach: int) -> Tensor:
        pixels, side = example.head.slices, self._draw_side()
        top, left = (self.R.randint(max(length - side, 0) + 1) for length in pixels.shape[1:])
        part = pixels[:, top : top + side, left : left + side]
        part = np.pad(part, [(0, 0), *((0, side - n) for n in part.shape[1:])], "symmetric")
        no_anchor = torch.full((1, side, side), torch.nan)
        return torch.cat([torch.from_numpy(part).float(), no_anchor])[None]
