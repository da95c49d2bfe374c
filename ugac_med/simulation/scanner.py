"""What a scanner does to an image. Patches are (contrasts, B, planes, H, W)."""

import torch
from torch import Tensor
from torch.nn import functional

from ugac_med.simulation.fields import chance, pixel_positions, smooth_planes, uniform

SHADING_LENGTH_MM = 60.0
TARGET_BLUR = 0.12  # the weight of each neighbour, which hides the label map's voxels
INPUT_BLUR = (0.0, 0.3)


def blurred(patches: Tensor, weights: Tensor) -> Tensor:
    """Less one pixel all round. `weights` is (contrasts, B, 2): a neighbour's, in y and in x."""
    contrasts, count, planes = patches.shape[:3]
    taps = torch.stack([weights, 1 - 2 * weights, weights], -1)
    kernels = taps[:, :, None, 0, :, None] * taps[:, :, None, 1, None, :]
    kernels = kernels.expand(contrasts, count, planes, 3, 3).reshape(-1, 1, 3, 3)
    flat = functional.conv2d(patches.flatten(0, 2)[None], kernels, groups=len(kernels))
    return flat[0].unflatten(0, (contrasts, count, planes))


def shade_(patches: Tensor, most: float, spacing_mm: float) -> Tensor:
    """A smooth gain, whose logarithm has a σ of up to `most`."""
    contrasts, count, _, height, width = patches.shape
    device = patches.device
    field = smooth_planes(count * contrasts, (height, width), spacing_mm, SHADING_LENGTH_MM, device)
    field *= uniform(0, most, len(field), 1, 1, device=device)
    return patches.mul_(field.exp_().view(contrasts, count, 1, height, width))


def before_a_cut(count: int, planes: Tensor, size: int, share: float) -> Tensor:
    """(B, planes, H, W): False beyond a flat cut, as defacing makes, in a share of the patches.

    `planes` has the place of each along the slice axis, in pixels.
    """
    device = planes.device
    normal = functional.normalize(torch.randn(3, count, 1, 1, 1, device=device), dim=0)
    across = pixel_positions(size, 1.0, device)
    beyond = normal[0] * planes[:, None, None] + normal[1] * across[:, None] + normal[2] * across
    whole = ~chance(share, count, 1, 1, 1, device=device)
    return whole | (beyond < uniform(0, size / 4, count, 1, 1, 1, device=device))


def add_noise_(patches: Tensor, most: float) -> Tensor:
    """Rician noise with a σ of up to `most`, and mostly far less."""
    sigma = most * uniform(0.2, 1, *patches.shape[:2], 1, 1, 1, device=patches.device) ** 2
    # The patches share one pattern, since drawing normal numbers would be the dearest step.
    real, imaginary = torch.randn(2, len(patches), 1, *patches.shape[2:], device=patches.device)
    return patches.addcmul_(sigma, real).square_().addcmul_(sigma**2, imaginary**2).sqrt_()
