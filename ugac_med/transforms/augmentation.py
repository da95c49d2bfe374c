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
class RandomLight(Transform):
    """For pictures: each patch gets a brightness and a tint with these σ, and a contrast.

    The other domain cannot tell these, so a round trip would otherwise hide them in its shapes.
    """

    brightness: float
    tint: float
    contrast: float

    def __call__(self, patches: Tensor) -> Tensor:
        normal = torch.randn(2, *patches.shape[:2], 1, 1, device=patches.device)
        mean = patches.mean(dim=(2, 3), keepdim=True)
        gain = torch.exp(self.contrast * _draw(patches, least=-1))
        light = self.brightness * normal[0, :, :1] + self.tint * normal[1]
        return (patches - mean) * gain + mean + light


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
        chosen = _some(patches, self.share)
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
class RandomGaussianNoise(Transform):
    """Noise with a σ of up to `most`, in a share of the patches.

    Such a scan has values below zero. Preprocessing lifts it by up to about σ, and so does this.
    """

    most: float
    share: float = 1.0

    def __call__(self, patches: Tensor) -> Tensor:
        sigma = self.most * _draw(patches, self.share)
        lift = 1.2 * sigma * _draw(patches)
        noise = torch.randn(patches.shape[1:], device=patches.device)  # for all patches
        return patches.addcmul(sigma, noise).add_(lift).div_(1 + lift).clamp_min_(0)


@dataclass
class RandomMotion(Transform):
    """The head jerks between lines of k-space, by a σ of up to `most` pixels, in a share of them.

    It is in its place at the centre of k-space, so the target still fits.
    """

    most: float
    share: float = 1.0
    jerks: float = 12.0

    def __call__(self, patches: Tensor) -> Tensor:
        chosen, device = _some(patches, self.share), patches.device
        planes, side = patches[chosen], patches.shape[-1]
        jerked = torch.rand(1, len(chosen), side, device=device) < self.jerks / side
        places = torch.randn(2, len(chosen), side + 1, device=device)
        shot = jerked.cumsum(2).expand(2, -1, -1)
        shifts = places.gather(2, shot) * (shot != shot[..., side // 2, None])
        along, across = torch.fft.ifftshift(shifts, 2)[:, :, None, :, None]
        frequency = torch.fft.fftfreq(side, device=device)
        turns = (along * frequency[:, None] + across * frequency) * self.most * _draw(planes)
        turns = torch.where(_draw(planes) < 0.5, turns, turns.mT)  # either axis may be the slow one
        spectrum = torch.fft.fft2(planes) * torch.exp(-2j * math.pi * turns)
        return patches.index_copy(0, chosen, torch.fft.ifft2(spectrum).abs())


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


def _some(patches: Tensor, share: float) -> Tensor:
    """The indices of a share of the patches, for work that is too dear to do on all."""
    order = torch.rand(len(patches), device=patches.device).argsort()
    return order[: math.ceil(share * len(patches))]


def _draw(patches: Tensor, share: float = 1.0, least: float = 0.0) -> Tensor:
    """For each patch a uniform number from `least` to 1, or 0 if it is not among the share."""
    strength, lot = torch.rand(2, len(patches), 1, 1, 1, device=patches.device)
    return ((1 - least) * strength + least) * (lot < share)
