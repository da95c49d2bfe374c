"""What is done to a generator's input in training, on (B, C, H, W) batches.

MONAI's random transforms draw once for a whole batch, on the CPU. These draw for each patch, on its
device, from PyTorch's generator. Intensities are in multiples of the head's mean.
"""

import math
from dataclasses import dataclass

import torch
from monai.transforms import Transform
from torch import Tensor
from torch.nn import functional

from ugac_med.simulation.fields import smooth_planes


@dataclass
class RandomContrast(Transform):
    """A power and a gain, whose logarithms lie within ± these, each in a share of the patches."""

    gamma: float
    gain: float
    share: float = 1.0

    def __call__(self, patches: Tensor) -> Tensor:
        gamma, gain = (
            torch.exp(_draw(patches, self.share, least=-1) * most)
            for most in (self.gamma, self.gain)
        )
        return patches.clamp_min(0).log_().mul_(gamma).exp_().mul_(gain)  # faster than a power


@dataclass
class RandomShading(Transform):
    """A coil's smooth gain, whose logarithm has a σ of up to `most`, in a share of the patches.

    `length` is in pixels. A short one teaches the generator to take a tumour for shading.
    """

    most: float
    share: float = 1.0
    length: float = 80.0

    def __call__(self, patches: Tensor) -> Tensor:
        count, _, height, width = patches.shape
        field = smooth_planes(count, (height, width), 1.0, self.length, patches.device)
        return patches * (field[:, None] * self.most * _draw(patches, self.share)).exp()


@dataclass
class RandomBlur(Transform):
    """A Gaussian with a σ of up to `most` pixels along each axis, in a share of the patches."""

    most: float
    share: float = 1.0

    def __call__(self, patches: Tensor) -> Tensor:
        reach, device = math.ceil(2 * self.most), patches.device
        chosen = torch.rand(len(patches), device=device).argsort()[
            : math.ceil(self.share * len(patches))
        ]
        sigma = self.most * torch.rand(2, len(chosen), 1, device=device) + 1e-3
        taps = (-((torch.arange(-reach, reach + 1, device=device) / sigma) ** 2) / 2).softmax(2)
        kernels = taps[0, :, None, :, None] * taps[1, :, None, None, :]
        planes = functional.pad(patches[chosen], [reach] * 4, mode="replicate").transpose(0, 1)
        blurred = functional.conv2d(planes.contiguous(), kernels, groups=len(kernels))
        return patches.index_copy(0, chosen, blurred.transpose(0, 1))


@dataclass
class RandomRicianNoise(Transform):
    """The noise of a magnitude image, with a σ of up to `most`, in a share of the patches."""

    most: float
    share: float = 1.0

    def __call__(self, patches: Tensor) -> Tensor:
        sigma = self.most * _draw(patches, self.share)
        # The patches share one pattern, since drawing normal numbers is dear.
        real, imaginary = torch.randn(2, *patches.shape[1:], device=patches.device)
        return patches.addcmul(sigma, real).square_().addcmul_(sigma**2, imaginary**2).sqrt_()


@dataclass
class RandomImpulses(Transform):
    """Up to `most` of the pixels take any value up to `brightest`, in a share of the patches."""

    most: float
    brightest: float
    share: float = 1.0

    def __call__(self, patches: Tensor) -> Tensor:
        lot, value = torch.rand(2, *patches.shape[1:], device=patches.device)  # for all patches
        hit = lot < self.most * _draw(patches, self.share)
        return torch.where(hit, self.brightest * value, patches)


def _draw(patches: Tensor, share: float = 1.0, least: float = 0.0) -> Tensor:
    """For each patch a uniform number from `least` to 1, or 0 if it is not among the share."""
    strength, lot = torch.rand(2, len(patches), 1, 1, 1, device=patches.device)
    return ((1 - least) * strength + least) * (lot < share)
