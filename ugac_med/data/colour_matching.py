"""The linear map of colours that makes one set of pictures most like another, without pairs.

A pixel counts with the mean colours around it, so a thin road is not taken for a wide lake.
Two clouds of such pixels are compared by their sliced Wasserstein distance.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

BOXES = (3, 9, 21)  # the sides of the neighbourhoods, in pixels
STRIDE = 4
PIXELS = 8192
# The search has many local minima. In each round: the maps that go on, their pixels, and the step.
ROUNDS = ((48, 256, 0.08), (8, 1024, 0.03))
STEPS_OF_A_ROUND = 40
LEAST_VARIANCE = 0.003  # of the greatest: below it, an axis of colour holds noise alone
PLAIN_MARGIN = 1.25  # another map must fit this much better than the one that keeps the hues
# Maps that help leave a distance of up to 0.004. Between facades and their labels, 0.008 is left.
WORST_FIT = 0.006


class ColourMap(NamedTuple):
    """A colour c, as a row, becomes (c − source_mean) · matrix + target_mean."""

    source_mean: Tensor
    matrix: Tensor
    target_mean: Tensor

    def __call__(self, pictures: Tensor) -> Tensor:
        """(B, C, H, W)."""
        colours = pictures.movedim(1, -1) - self.source_mean
        return (colours @ self.matrix + self.target_mean).movedim(-1, 1)


def neighbourhoods(pictures: Tensor) -> Tensor:
    """(B, C, H, W) to (N, boxes, C), for a lattice of pixels."""
    means = [
        functional.avg_pool2d(pictures, side, STRIDE, side // 2, count_include_pad=False)
        for side in BOXES
    ]
    return torch.stack(means, dim=-1).movedim(1, -1).flatten(0, 2)


def match_colours(first: Tensor, second: Tensor) -> tuple[ColourMap, ColourMap] | None:
    """There and back, from the `neighbourhoods` of each set, or None if no linear map fits.

    It draws on PyTorch's generator.
    """
    first, second = (cloud[torch.randint(len(cloud), (PIXELS,))] for cloud in (first, second))
    means = [cloud.mean(dim=(0, 1)) for cloud in (first, second)]
    first, second = first - means[0], second - means[1]
    whiten = [_whitening(cloud) for cloud in (first, second)]
    best, distance = _search(first @ whiten[0], second @ whiten[1])
    if distance > WORST_FIT:
        return None
    there = whiten[0] @ best @ whiten[1].inverse()
    # By regression, since a map to grey has no inverse.
    colours = first[:, 0]
    mapped = colours @ there
    back = _whitening(mapped[:, None]).matrix_power(2) @ (mapped.T @ colours) / PIXELS
    return ColourMap(means[0], there, means[1]), ColourMap(means[1], back, means[0])


def _whitening(cloud: Tensor) -> Tensor:
    variances, axes = torch.linalg.eigh(cloud[:, 0].T.cov())
    return axes * (variances + LEAST_VARIANCE * variances.max() + 1e-6).rsqrt() @ axes.T


def _search(source: Tensor, target: Tensor) -> tuple[Tensor, float]:
    """From random rotations and reflections. The first starts as no change, and always stays."""
    channels = source.shape[-1]
    maps = torch.stack(
        [torch.eye(channels)]
        + [torch.nn.init.orthogonal_(torch.empty(channels, channels)) for _ in range(ROUNDS[0][0])]
    )
    for kept, pixels, rate in ROUNDS:
        best = _distances(maps[1:], source, target, 2048, 48).argsort()[:kept]
        maps = torch.cat([maps[:1], maps[1:][best]]).requires_grad_()
        optimizer = torch.optim.Adam([maps], rate)
        for _ in range(STEPS_OF_A_ROUND):
            optimizer.zero_grad()
            _distances(maps, source, target, pixels, 16).sum().backward()
            optimizer.step()
        maps = maps.detach()
    distances = _distances(maps, source, target, PIXELS, 64)
    distances[0] /= PLAIN_MARGIN
    return maps[distances.argmin()], distances.min().item()


def _distances(maps: Tensor, source: Tensor, target: Tensor, pixels: int, views: int) -> Tensor:
    """For each map, the mean squared gap between the sorted projections of both clouds."""
    directions = torch.randn(*source.shape[1:], views)
    directions -= 0.8 * directions.mean(dim=0)  # favours the differences between boxes: the shapes
    directions /= directions.flatten(0, 1).norm(dim=0)
    picked = torch.randperm(len(source))[:pixels]
    ours = torch.einsum("nbc,kcd,bdv->kvn", source[picked], maps, directions)
    theirs = torch.einsum("nbd,bdv->vn", target[picked], directions)
    return (_sorted(ours) - _sorted(theirs)).square().mean(dim=(1, 2))


def _sorted(values: Tensor) -> Tensor:
    """NumPy sorts with vector instructions, several times as fast as PyTorch."""
    plain = values.detach().contiguous().numpy()
    if values.requires_grad:
        return values.gather(-1, torch.from_numpy(plain.argsort()))
    return torch.from_numpy(np.sort(plain))
