"""What the network minimises on a batch, by name."""

import torch
from torch import Tensor

from ugac_med.losses.distribution import GeneralizedGaussian
from ugac_med.losses.terms import LEAST_RELATIVE_SCALE, SharpnessLoss, SimilarityLoss, mean_where
from ugac_med.synthesis.examples import Batch

# No input tells how another scanner would show the target: the σ of the logarithm of its gamma.
OTHER_GAMMA, OTHER_GAIN = 0.1, 0.09
ERROR_STRIDE = 3


def losses(outputs: Tensor, batch: Batch) -> dict[str, Tensor]:
    """`outputs` are the network's, for `batch.planes`."""
    image, scale, shape = outputs.unflatten(1, (-1, 3)).flatten(0, 1)[batch.rows].split(1, dim=1)
    known, residual = batch.weight > 0, image - batch.target
    target = batch.target.where(known, image.detach())
    direct = batch.weight * ~batch.is_returning
    return {
        "absolute": (residual.abs() * direct).mean(),
        "squared": (residual.square() * direct).mean(),
        "similarity": SimilarityLoss()(image, target, batch.weight),
        "sharpness": SharpnessLoss()(image, target, batch.weight * ~batch.is_made),
        "cycle": _round_trip(residual, scale, shape, batch),
        "error": _likelihood(image, scale, shape, batch),
    }


def _round_trip(residual: Tensor, scale: Tensor, shape: Tensor, batch: Batch) -> Tensor:
    """L_αβ. A round trip's errors are smaller than a translation's, so it borrows the pattern of α.

    Multiplied by the size of those errors, it pulls about as hard as an L1 loss.
    """
    rows = batch.is_returning.flatten()
    residual, weight = residual[rows], batch.weight[rows]
    scale, shape = scale[rows].detach(), shape[rows].detach().clamp_min(1)
    size = mean_where(residual.detach().abs(), weight) + 1e-3
    pattern = (scale / scale.mean(dim=(1, 2, 3), keepdim=True)).clamp_min(LEAST_RELATIVE_SCALE)
    losses = GeneralizedGaussian(2 * size * pattern, shape).loss(residual)
    return 2 * size * (losses * weight).sum() / batch.weight.numel()


def _likelihood(image: Tensor, scale: Tensor, shape: Tensor, batch: Batch) -> Tensor:
    """L_αβ with the image held fixed, which would otherwise give up wherever α is large."""
    maps = (image.detach(), scale, shape, batch.target, batch.weight)
    image, scale, shape, target, weight = (m[..., ::ERROR_STRIDE, ::ERROR_STRIDE] for m in maps)
    gamma, gain = torch.randn(2, len(target), 1, 1, 1, device=target.device) * ~batch.is_own
    target = target.clamp_min(1e-3) ** (OTHER_GAMMA * gamma).exp() * (OTHER_GAIN * gain).exp()
    errors = GeneralizedGaussian(scale, shape).loss(image - target)
    return mean_where(errors, weight * batch.realism)
