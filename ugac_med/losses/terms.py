"""The losses that the shipped configs list, on (B, C, H, W) patches."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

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


def squared_error(translation: Tensor, target: Tensor, weight: Tensor) -> Tensor:
    return ((translation - target).square() * weight).mean()


def label_error(translation: Tensor, labels: Tensor, floor: float = 0.1) -> Tensor:
    """The distance in colour, to a power that falls to ½ as the translation beats one colour.

    The plain distance settles on a mix of the likely classes' colours. Its root picks one class,
    but from random weights that is the commonest, everywhere and for good.
    """
    distance = (translation - labels).norm(dim=1)
    one_colour = labels.movedim(1, 0).flatten(1).median(dim=1).values
    flat = (labels - one_colour[:, None, None]).norm(dim=1).mean() + 1e-6
    power = (distance.detach().mean() / flat).square().clamp(0.5, 1)
    return ((distance + floor) ** power - floor**power).mean() / power


def level(translation: Tensor, target: Tensor, weight: Tensor, block: int = 8) -> Tensor:
    """The squared mean over blocks. L1 alone learns the median, too dark for fluid and fat."""
    return functional.avg_pool2d((translation - target) * weight.sqrt(), block).square().mean()


def likelihood(
    translation: Tensor,
    target: Tensor,
    errors: GeneralizedGaussian,
    error_weight: Tensor,
    other_scanners: Sequence[float] = (),
    stride: int = 1,
) -> Tensor:
    """L_αβ. The residual is detached, or the image would give up wherever α is large.

    No input tells which scanner the real scan would come from. So with `other_scanners`, each
    target gets a power and a gain whose logarithms have these two σ.
    An odd `stride` saves time by taking one pixel in so many along each axis.
    """
    maps = (translation.detach(), target, errors.scale, errors.shape, error_weight)
    translation, target, scale, shape, error_weight = (m[..., ::stride, ::stride] for m in maps)
    if other_scanners:
        power, gain = torch.randn(2, len(target), 1, 1, 1, device=target.device)
        target = target.clamp_min(1e-3) ** (other_scanners[0] * power).exp()
        target = target * (other_scanners[1] * gain).exp()
    return mean_where(GeneralizedGaussian(scale, shape).loss(translation - target), error_weight)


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
        x, y, xx, yy, xy = _local_means(products, self.sigma)
        variances = (xx - x**2 + self.floor) * (yy - y**2 + self.floor)
        return 1 - ((xy - x * y) ** 2 / variances).mean()


@dataclass(frozen=True)
class SimilarityLoss:
    """1 − the contrast and structure terms of SSIM. MONAI's takes no weight for each pixel."""

    sigma: float = 1.5
    floor: float = 0.01

    def __call__(self, translation: Tensor, target: Tensor, weight: Tensor) -> Tensor:
        products = [translation, target, translation**2 + target**2, translation * target]
        x, y, squares, xy = _local_means(products, self.sigma, stride=2)
        weight = weight[..., ::2, ::2]
        similarity = (2 * (xy - x * y) + self.floor) / (squares - x**2 - y**2 + self.floor)
        return mean_where((1 - similarity) * weight, weight > 0)


def _local_means(images: list[Tensor], sigma: float, stride: int = 1) -> Tensor:
    """As two matrix products, the blur is several times faster than a convolution on a CPU."""
    rows, columns = (_window(size, sigma, images[0].device) for size in images[0].shape[-2:])
    return rows[::stride] @ (torch.stack(images) @ columns[::stride].T)


@cache
def _window(size: int, sigma: float, device: torch.device) -> Tensor:
    positions = torch.arange(size, device=device)
    distance = (positions[:, None] - positions) / sigma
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
