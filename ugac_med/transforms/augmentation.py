"""What is done to a generator's input in training, on (B, C, H, W) batches.

MONAI's random transforms draw once for a whole batch, on the CPU. These draw for each patch, on its
device, from PyTorch's generator. Intensities are in multiples of the head's mean.
"""

from dataclasses import dataclass

import torch
from monai.transforms import Transform
from torch import Tensor


@dataclass
class RandomContrast(Transform):
    """A power and a gain, whose logarithms lie within ± these."""

    gamma: float
    gain: float

    def __call__(self, patches: Tensor) -> Tensor:
        gamma, gain = (
            torch.exp(most * (2 * _draw(patches) - 1)) for most in (self.gamma, self.gain)
        )
        return gain * patches.clamp_min(0) ** gamma


@dataclass
class RandomRicianNoise(Transform):
    """The noise of a magnitude image, with a σ of up to `most`, in a share of the patches."""

    most: float
    share: float = 1.0

    def __call__(self, patches: Tensor) -> Tensor:
        sigma = self.most * _draw(patches, self.share)
        real, imaginary = sigma * torch.randn(2, *patches.shape, device=patches.device)
        return torch.hypot(patches + real, imaginary)


@dataclass
class RandomImpulses(Transform):
    """Up to `most` of the pixels take any value up to `brightest`, in a share of the patches."""

    most: float
    brightest: float
    share: float = 1.0

    def __call__(self, patches: Tensor) -> Tensor:
        hit = torch.rand_like(patches) < self.most * _draw(patches, self.share)
        return torch.where(hit, self.brightest * torch.rand_like(patches), patches)


def _draw(patches: Tensor, share: float = 1.0) -> Tensor:
    """For each patch a uniform number from 0 to 1, or 0 if it is not among the share."""
    strength, lot = torch.rand(2, len(patches), 1, 1, 1, device=patches.device)
    return strength * (lot < share)
