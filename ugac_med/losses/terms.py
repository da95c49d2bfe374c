"""The losses that the shipped configs list, on (B, C, H, W) patches."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from ugac_med.losses.distribution import GeneralizedGaussian

# Air has a tiny α, which would give its residuals most of the gradient.
LEAST_RELATIVE_SCALE = 0.5


def mean_where(values: Tensor, weight: Tensor) -> Tensor:
    return (values * weight).sum() / weight.sum().clamp_min(1)


def absolute_error(translation: Tensor, target: Tensor, weight: Tensor) -> Tensor:
    """Over the pixels that have a target, so that a lower weight makes a lower loss."""
    return mean_where((translation - target).abs() * weight, weight > 0)


def level(translation: Tensor, target: Tensor, weight: Tensor, block: int = 8) -> Tensor:
    """The squared mean over blocks. L1 alone learns the median, too dark for fluid and fat."""
    return functional.avg_pool2d((translation - target) * weight.sqrt(), block).square().mean()


def likelihood(
    translation: Tensor, target: Tensor, errors: GeneralizedGaussian, error_weight: Tensor
) -> Tensor:
    """L_αβ. The residual is detached, or the image would give up wherever α is large."""
    return mean_where(errors.loss((translation - target).detach()), error_weight)


def cycle(
    returned: Tensor, source: Tensor, errors: GeneralizedGaussian | None, has_targets: bool
) -> Tensor:
    """L_αβ of the round trip, which without α and β is CycleGAN's L1."""
    residual = returned - source
    if errors is None:
        return residual.abs().mean()
    if not has_targets:
        return errors.loss(residual).mean()
    # Here α and β belong to the translation. The round trip borrows their pattern, at the size
    # of its own residual, and is multiplied by that size to keep the gradient of an L1 loss.
    size, scale = residual.detach().abs().mean(), errors.scale.detach()
    pattern = (scale / scale.mean()).clamp_min(LEAST_RELATIVE_SCALE)
    return size * GeneralizedGaussian(size * pattern, errors.shape.detach()).loss(residual).mean()


def least_squares(scores: Tensor, real: bool = True) -> Tensor:
    return (scores.float() - float(real)).square().mean()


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
        whole = functional.avg_pool2d((known[..., 1:, 1:] > 0).float(), self.block) == 1
        return mean_where((self._edges(translation) - self._edges(anchor)).abs(), whole)

    def _edges(self, image: Tensor) -> Tensor:
        down, across = image.diff(dim=2)[..., 1:], image.diff(dim=3)[..., 1:, :]
        return functional.avg_pool2d((down**2 + across**2 + 1e-4).sqrt(), self.block)
