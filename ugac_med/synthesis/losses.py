"""What the network minimises on a batch, by the names of the recipe's weights."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from ugac_med.losses.distribution import GeneralizedGaussian
from ugac_med.losses.terms import LEAST_RELATIVE_SCALE, SharpnessLoss, SimilarityLoss, mean_where
from ugac_med.synthesis.batch import Batch, Target, Thickened
from ugac_med.synthesis.examples import Mix, RoundTrip

# No input tells how another scanner would show the target: the σ of the logarithm of its gamma.
OTHER_GAMMA, OTHER_GAIN = 0.1, 0.08
STRIDE = 3  # among the pixels that teach α and β
FAINT = SimilarityLoss(sigma=2.0, floor=0.002)  # at half resolution, for the deep nuclei
FALSE_MARGIN, FALSE_WEIGHT = 0.12, 3.5


class Made(NamedTuple):
    """The outputs that have targets, each (N, 1, H, W). Where a target is unknown, they meet it."""

    image: Tensor
    scale: Tensor
    shape: Tensor

    @classmethod
    def of(cls, outputs: Tensor, batch: Batch) -> "Made":
        rows = outputs.unflatten(1, (-1, 3)).flatten(0, 1).index_select(0, batch.rows)
        (image, scale, shape), target = rows.split(1, dim=1), batch.targets
        return cls(image.where(target.weight > 0, target.image), scale, shape)


def losses(made: Made, target: Target, mix: Mix) -> dict[str, Tensor]:
    image, residual = made.image, made.image - target.image
    direct = target.weight * ~target.is_returning
    # A lesion's pixels count more. So must a false one's, or doubt would always paint one.
    false = FALSE_WEIGHT * (residual - FALSE_MARGIN).relu() * target.healthy
    count = max(residual.numel(), 1)
    textured, soft = target.weight * target.is_textured, target.weight * ~target.is_sharp
    halves = (functional.avg_pool2d(each, 2) for each in (image, target.image, soft))
    return {
        "anchor": ((residual.abs() + false) * direct).sum() / count,
        "squared": (residual.square() * direct).sum() / count,
        "similarity": SimilarityLoss()(image, target.image, textured) + FAINT(*halves),
        "sharpness": SharpnessLoss()(image, target.image, target.weight * target.is_sharp),
        "cycle": _round_trip(residual, made, target, mix.round_trip) / count,
        "error": _likelihood(made, target, mix.other_scanners),
    }


def sharpening(outputs: Tensor, stacks: Thickened) -> Tensor:
    """The sharpener's whole loss. `outputs` are its own, for `stacks.planes`."""
    (image, scale, shape), weight = outputs.split(1, dim=1), stacks.weight
    residual = stacks.left_of(image)
    maps = (residual.detach(), scale, shape, weight)
    error, scale, shape, known = (m[..., ::STRIDE, ::STRIDE] for m in maps)
    # Each patch counts against its own error, or the T2s' bright fluid would be all that it learns.
    size = residual.detach().abs().mean(dim=(1, 2, 3), keepdim=True) + 0.02
    errors = (residual.abs() + 0.15 * residual.square() / size) * 0.06 / size
    likelihood = mean_where(GeneralizedGaussian(scale, shape).loss(error), known)
    return mean_where(errors, weight) + likelihood / 100


def _round_trip(residual: Tensor, made: Made, target: Target, kind: RoundTrip) -> Tensor:
    """Each kind is scaled by the size of the errors, so that all pull about as hard.

    A round trip's errors are smaller than a translation's. As `published`, α and β learn them.
    `borrowed` takes the pattern of the translation's α and its β, and leaves both as they are.
    """
    rows = target.is_returning.flatten()
    residual, weight, scale, shape = (m[rows] for m in (residual, target.weight, *made[1:]))
    size = 2 * mean_where(residual.detach().abs(), weight) + 2e-3
    if kind == "borrowed":
        pattern = scale.detach() / scale.detach().mean(dim=(1, 2, 3), keepdim=True)
        scale, shape = size * pattern.clamp_min(LEAST_RELATIVE_SCALE), shape.detach().clamp_min(1)
    elif kind != "published":
        scale, shape = size, torch.full_like(size, {"l1": 1, "l2": 2}[kind])
    # Where β is below 1, the gradient has no bound at zero.
    losses = GeneralizedGaussian(scale, shape).loss(residual.abs() + 1e-3)
    return size * (losses * weight).sum()


def _likelihood(made: Made, target: Target, other_scanners: float) -> Tensor:
    """L_αβ with the image held fixed, which would otherwise give up wherever α is large."""
    maps = (made.image.detach(), *made[1:], target.image, target.weight, target.doubt)
    image, scale, shape, real, weight, doubt = (m[..., ::STRIDE, ::STRIDE] for m in maps)
    gamma, gain, unknown = other_scanners * torch.randn(3, *real.shape, device=real.device)
    real = real.clamp_min(1e-3) ** (OTHER_GAMMA * gamma).exp() * (OTHER_GAIN * gain).exp()
    errors = GeneralizedGaussian(scale, shape).loss(image - real - unknown * doubt)
    return mean_where(errors, weight * target.realism)
