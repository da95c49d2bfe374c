"""The generator: one backbone, and heads for the image, the scale α and the shape β."""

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
    """(B, 2·neighbours + 1, H, W) slices of any size to (B, 3, H, W): image, α and β.

    A colour picture is (B, channels, H, W), and gives (B, channels + 2, H, W): its colours share
    α and β. There are no normalisation layers, so a patch and a whole slice are treated alike.

    Args:
        widths: channels at each level of the U-Net, from half resolution down. Their number is
            the depth.
        neighbours: slices on each side that it sees beside the one it translates.
        cascade: U-Nets in a row. Each later one refines the features of the one before.
        dropout: share of the deepest channels that is dropped in training.
        min_scale: the least α.
        shape_range: the least and the greatest β.
        channels: of a picture, such as 3 for colour.
    """

    def __init__(
        self,
        widths: Sequence[int],
        neighbours: int,
        cascade: int,
        dropout: float,
        min_scale: float = 0.005,
        shape_range: Sequence[float] = (0.6, 2.5),
        channels: int = 1,
    ) -> None:
        super().__init__()
        if len(widths) < 2 or min(widths) < 1 or neighbours < 0 or cascade < 1:
            raise ValueError("it needs two or more positive widths, neighbours ≥ 0 and cascade ≥ 1")
        if channels < 1 or (channels > 1 and neighbours):
            raise ValueError("channels must be positive, and only single channels have neighbours")
        self.neighbours, self.channels = neighbours, channels
        self.min_scale = min_scale
        self.min_shape, self.max_shape = shape_range
        self.stem = _layer(2 * neighbours + channels, widths[0], kernel=4, stride=2)
        self.backbone = nn.Sequential(*(UNet(widths, dropout) for _ in range(cascade)))
        self.image_head = _subpixels(widths[0], channels)
        self.scale_head, self.shape_head = (
            nn.Sequential(_layer(widths[0], HEAD_WIDTH, kernel=1), _subpixels(HEAD_WIDTH))
            for _ in range(2)
        )

    def forward(self, slices: Tensor) -> Tensor:
        height, width = slices.shape[-2:]
        even = functional.pad(slices, (0, width % 2, 0, height % 2)) - CENTRE
        features = self.backbone(self.stem(even.contiguous(memory_format=torch.channels_last)))
        heads = (self.image_head, self.scale_head, self.shape_head)
        outputs = _to_full_resolution([head(features) for head in heads])
        image, scale, shape = _without_checkerboard(outputs).split((self.channels, 1, 1), dim=1)
        image = image + CENTRE
        scale = functional.softplus(scale - 1) + self.min_scale
        share = torch.sigmoid(shape - 0.5)
        shape = self.min_shape + (self.max_shape - self.min_shape) * share
        return torch.cat([image, scale, shape], dim=1)[..., :height, :width]


class UNet(nn.Module):
    """Features to features of the same size. MONAI's U-Nets need sizes that divide evenly."""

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
        for narrow, up, skip in zip(self.narrow, self.up, reversed(skips), strict=True):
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


def _without_checkerboard(maps: Tensor) -> Tensor:
    """The filter [−1, 4, 10, 4, −1] / 16 along both axes, which removes a period of 2 pixels.

    Generators would otherwise hide the source in that pattern, to make the round trip easy.
    """
    maps = functional.pad(maps, (2, 2, 2, 2), mode="replicate")
    for axis in (2, 3):
        taps = [maps.narrow(axis, start, maps.shape[axis] - 4) for start in range(5)]
        maps = (10 / 16 * taps[2]).add_(taps[1] + taps[3], alpha=4 / 16)
        maps.sub_(taps[0] + taps[4], alpha=1 / 16)
    return maps
