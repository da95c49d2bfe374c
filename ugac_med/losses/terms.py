"""Losses that compare neighbourhoods of pixels, on (B, 1, H, W) patches."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional


def mean_where(values: Tensor, weight: Tensor) -> Tensor:
    return (values * weight).sum() / weight.sum().clamp_min(1)


def level_loss(residual: Tensor, block: int = 8) -> Tensor:
    """The squared mean over blocks. L1 alone learns the median, too dark for fluid and fat."""
    return functional.avg_pool2d(residual, block).square().mean()


@dataclass(frozen=True)
class StructureLoss:
    """1 − the squared local correlation: edges must stay in place, whichever way they run.

    Attributes:
        sigma: of the Gaussian window, in pixels.
        floor: a local variance below this is noise, not structure.
    """

    sigma: float = 1.5
    floor: float = 1e-3

    def __call__(self, translation: Tensor, source: Tensor) -> Tensor:
        products = [translation, source, translation**2, source**2, translation * source]
        rows, columns = (self._window(size, source.device) for size in source.shape[-2:])
        # As two matrix products, the blur is several times faster than a convolution on a CPU.
        x, y, xx, yy, xy = rows @ torch.stack(products) @ columns.T
        variances = (xx - x**2 + self.floor) * (yy - y**2 + self.floor)
        return 1 - ((xy - x * y) ** 2 / variances).mean()

    def _window(self, size: int, device: torch.device) -> Tensor:
        positions = torch.arange(size, device=device)
        distance = (positions[:, None] - positions) / self.sigma
        weights = torch.exp(-(distance**2) / 2) * (distance.abs() < 4)
        return weights / weights.sum(dim=1, keepdim=True)


@dataclass(frozen=True)
class SharpnessLoss:
    """The difference in mean edge strength over blocks of pixels.

    An anchor's edges lie a little off, so a loss on single pixels rewards a blur. This does not.
    """

    block: int = 8

    def __call__(self, translation: Tensor, anchor: Tensor, known: Tensor) -> Tensor:
        whole = functional.avg_pool2d(known[..., 1:, 1:], self.block) == 1
        return mean_where((self._edges(translation) - self._edges(anchor)).abs(), whole)

    def _edges(self, image: Tensor) -> Tensor:
        down, across = image.diff(dim=2)[..., 1:], image.diff(dim=3)[..., 1:, :]
        return functional.avg_pool2d((down**2 + across**2 + 1e-4).sqrt(), self.block)
