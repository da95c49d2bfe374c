"""The generator: a stem, any backbone, and heads for the image, the scale α and the shape β."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

LEAK = 0.2
HEAD_WIDTH = 16
# Intensities are scaled to a mean of 1 in the head. Centring them speeds up the first steps.
CENTRE = 0.7


class Generator(nn.Module):
    """(B, planes, H, W) of any size to (B, channels + 2, H, W): the image, α and β.

    The planes are, for each input in turn, its slice between its context, or a picture's colours.
    There are no normalisation layers, so a patch and a whole slice are treated alike.

    Args:
        widths: channels at each level of the U-Net, from half resolution down.
        neighbours: slices of context on each side, however far apart they lie.
        cascade: U-Nets in a row. Each later one refines the features of the one before.
        dropout: share of the deepest channels that is dropped in training.
        min_scale: the least α.
        shape_range: the least and the greatest β.
        channels: of a picture, such as 3 for colour. They share α and β.
        context_mm: the distances of the slices of context on each side, instead of `neighbours`.
        backbone: instead of the U-Net. It takes and gives widths[0] channels, at half resolution.
        multiple: the backbone gets sides that divide by this.
        inputs: the number of scans that it reads.
    """

    def __init__(
        self,
        widths: Sequence[int],
        neighbours: int = 0,
        cascade: int = 1,
        dropout: float = 0.0,
        min_scale: float = 0.005,
        shape_range: Sequence[float] = (0.6, 2.5),
        channels: int = 1,
        context_mm: Sequence[float] = (),
        backbone: nn.Module | None = None,
        multiple: int = 1,
        inputs: int = 1,
    ) -> None:
        super().__init__()
        if min(*widths, cascade, channels, multiple, inputs, neighbours + 1) < 1:
            raise ValueError("it needs neighbours ≥ 0, and widths, cascade, channels, multiple ≥ 1")
        if backbone is None and len(widths) < 2:
            raise ValueError("its U-Net needs two or more widths")
        if backbone is not None and (len(widths), cascade, dropout) != (1, 1, 0):
            raise ValueError("with another backbone, give one width, no cascade and no dropout")
        if sum((neighbours > 0, len(context_mm) > 0, channels > 1)) > 1:
            raise ValueError("give one of neighbours, context_mm and channels")
        if min(context_mm, default=1) <= 0:
            raise ValueError("context_mm are positive distances, each taken on both sides")
        self.neighbours, self.context_mm = neighbours, sorted(map(float, context_mm))
        self.channels, self.centre, self.min_scale = channels, CENTRE, float(min_scale)
        self.min_shape, self.max_shape = map(float, shape_range)
        self.multiple = 2 * multiple
        self.deepest_stride = max(2 ** len(widths), self.multiple)
        planes = channels + 2 * (neighbours + len(context_mm))
        self.stem = _layer(inputs * planes, widths[0], kernel=4, stride=2)
        if backbone is None:
            backbone = nn.Sequential(*(UNet(widths, dropout) for _ in range(cascade)))
        self.backbone = backbone
        self.image_head = _subpixels(widths[0], channels)
        self.scale_head, self.shape_head = (
            nn.Sequential(_layer(widths[0], HEAD_WIDTH, kernel=1), _subpixels(HEAD_WIDTH))
            for _ in range(2)
        )

    def forward(self, planes: Tensor) -> Tensor:
        outputs = self.heads(self.backbone(self.features(planes)))
        return outputs[..., : planes.shape[-2], : planes.shape[-1]]

    def features(self, planes: Tensor) -> Tensor:
        right = (self.multiple - planes.shape[-1] % self.multiple) % self.multiple
        bottom = (self.multiple - planes.shape[-2] % self.multiple) % self.multiple
        padded = functional.pad(planes, [0, right, 0, bottom]) - self.centre
        return self.stem(padded.contiguous(memory_format=torch.channels_last))

    def heads(self, features: Tensor) -> Tensor:
        made = [self.image_head(features), self.scale_head(features), self.shape_head(features)]
        outputs = _without_checkerboard(_to_full_resolution(made), self.training)
        image, scale, shape = outputs.split([self.channels, 1, 1], dim=1)
        scale = functional.softplus(scale - 1) + self.min_scale
        shape = self.min_shape + (self.max_shape - self.min_shape) * torch.sigmoid(shape - 0.5)
        return torch.cat([image + self.centre, scale, shape], dim=1)


class UNet(nn.Module):
    """Features to features of the same size, which may be odd. Its skips add, which is cheap."""

    def __init__(self, widths: Sequence[int], dropout: float) -> None:
        super().__init__()
        levels = list(pairwise(widths))
        self.entry = _layer(widths[0], widths[0])
        self.down = nn.ModuleList(
            nn.Sequential(_layer(fine, coarse, stride=2), _layer(coarse, coarse))
            for fine, coarse in levels
        )
        self.bottom = nn.Sequential(nn.Dropout2d(dropout), _layer(widths[-1], widths[-1]))
        self.narrow = nn.ModuleList(nn.Conv2d(coarse, fine, 1) for fine, coarse in levels[::-1])
        self.up = nn.ModuleList(_layer(fine, fine) for fine, _ in levels[::-1])

    def forward(self, features: Tensor) -> Tensor:
        features = self.entry(features)
        skips = []
        for down in self.down:
            skips.append(features)
            features = down(features)
        features = features + self.bottom(features)
        for narrow, up in zip(self.narrow, self.up):  # noqa: B905  TorchScript lacks `strict`
            skip = skips.pop()
            # By exactly 2, then cropped: stretching to an odd size would shift the anatomy.
            doubled = functional.interpolate(narrow(features), scale_factor=2.0, mode="bilinear")
            features = up(skip + doubled[..., : skip.shape[-2], : skip.shape[-1]])
        return features


def _layer(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, padding=(kernel - 1) // 2)
    nn.init.normal_(convolution.weight, std=1.1 / (inputs * kernel**2) ** 0.5)
    return nn.Sequential(convolution, nn.LeakyReLU(LEAK, inplace=True))


def _subpixels(inputs: int, outputs: int = 1) -> nn.Sequential:
    """Four channels for each output: its 2 × 2 pixels."""
    convolution = nn.Conv2d(inputs, 4 * outputs, 3, padding=1)
    with torch.no_grad():
        # The four sub-pixels start out equal, so that there is no checkerboard to unlearn.
        for parameter in convolution.parameters():
            parameter.copy_(0.1 * parameter[::4].repeat_interleave(4, dim=0))
    return nn.Sequential(convolution)  # stored weights are named after this nesting


def _to_full_resolution(heads: list[Tensor]) -> Tensor:
    """The pixel shuffle of each head, joined, in float32. PyTorch's own takes 4 times as long."""
    # To (B, C, H, 2, W, 2).
    pixels = [head.float().unflatten(1, (-1, 2, 2)).permute(0, 1, 4, 2, 5, 3) for head in heads]
    return torch.cat(pixels, dim=1).flatten(4, 5).flatten(2, 3)


def _without_checkerboard(maps: Tensor, training: bool) -> Tensor:
    """The filter [−1, 4, 10, 4, −1] / 16 along both axes, which removes a period of 2 pixels.

    Generators would otherwise hide the source in that pattern, to make the round trip easy.
    """
    maps = functional.pad(maps, [2, 2, 2, 2], mode="replicate")
    if training:  # as a convolution its gradient takes a quarter of the time
        square = (torch.arange(5, device=maps.device) - 2.0).square()
        line = (120 - 85 * square + 13 * square**2) / 192  # the taps, with no copy to the device
        planes = maps.flatten(0, 1)
        kernels = torch.outer(line, line).expand(planes.shape[0], 1, 5, 5)
        filtered = functional.conv2d(planes[None], kernels, groups=planes.shape[0])
        return filtered[0].unflatten(0, maps.shape[:2]).float()
    for axis in (2, 3):
        taps = [maps.narrow(axis, start, maps.shape[axis] - 4) for start in range(5)]
        maps = (10 / 16 * taps[2]).add_(taps[1] + taps[3], alpha=4 / 16)
        maps.sub_(taps[0] + taps[4], alpha=1 / 16)
    return maps


def context_steps(network: object, thickness_mm: float) -> list[int]:
    """How many slices away each of an input's planes lies. Endless thickness means no context."""
    steps = [round(distance / thickness_mm) for distance in getattr(network, "context_mm", ())]
    steps += [
        n * (thickness_mm < math.inf) for n in range(1, getattr(network, "neighbours", 0) + 1)
    ]
    return [-step for step in reversed(steps)] + [0, *steps]


def context_mm(network: object) -> list[float]:
    """Where each of an input's planes lies. `neighbours` count as a millimetre each."""
    distances = getattr(network, "context_mm", ()) or context_steps(network, thickness_mm=1)
    return sorted({0.0} | {sign * float(each) for each in distances for sign in (-1, 1)})
