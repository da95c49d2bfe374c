"""The generator that reads every contrast of an exam, and writes every contrast."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from ugac_med.networks.generator import CENTRE, LEAK, UNet

CONTEXT_MM = (-4.9, -2.2, 0.0, 2.2, 4.9)
MIDDLE, REACH = 2, 5  # among an input's planes
PLANES = 8  # the slices at CONTEXT_MM less CENTRE, 1 where the scan reaches, and `Slicing.wave`
OWN_OUTPUTS = 9  # of each target, for 2 × 2 pixels: four of the image, four of α, and one β
SHARPENER_WIDTHS = (32, 64)
LEAST_SCALE, SHAPES = 0.005, (0.6, 2.5)  # of α, and the range of β


def context_steps(thickness_mm: float) -> list[int]:
    return [round(distance / thickness_mm) for distance in CONTEXT_MM]


class SliceNetwork(nn.Module):
    """(B, sources × PLANES, H, W) to (B, targets × 3, H, W): each target's image, α and β.

    An absent input is all zero. The U-Net runs at half resolution, and detail passes it by: it
    weighs each input's own fine detail. With `corrects`, the image is added to the first input.
    """

    def __init__(
        self, sources: int, targets: int, widths: Sequence[int], dropout: float, corrects: bool
    ) -> None:
        super().__init__()
        self.corrects, self.deepest_stride = corrects, 2 ** len(widths)
        # TorchScript reads no globals.
        self.planes, self.middle, self.centre = PLANES, MIDDLE, CENTRE
        self.min_scale, (self.min_shape, self.max_shape) = LEAST_SCALE, SHAPES
        self.outputs = [4, 4, 1, sources]
        stem = nn.Conv2d(sources * PLANES, widths[0], 4, stride=2, padding=1)
        head = nn.Conv2d(widths[0], targets * (OWN_OUTPUTS + sources), 3, padding=1)
        nn.init.normal_(stem.weight, std=1.1 / (16 * PLANES) ** 0.5)
        for parameter in head.parameters():
            nn.init.zeros_(parameter)
        self.stem = nn.Sequential(stem, nn.LeakyReLU(LEAK, inplace=True))
        self.backbone, self.head = UNet(widths, dropout), nn.Sequential(head)

    def forward(self, planes: Tensor) -> Tensor:
        height, width = planes.shape[-2], planes.shape[-1]
        if height % 2 or width % 2:
            planes = functional.pad(planes, [0, width % 2, 0, height % 2], mode="replicate")
        features = self.stem(planes.contiguous(memory_format=torch.channels_last))
        made = self.head(self.backbone(features)).contiguous().float()
        made = made.unflatten(1, (-1, sum(self.outputs)))
        image, scale, shape, gains = made.split(self.outputs, dim=2)

        middle = planes[:, self.middle :: self.planes].contiguous().float()
        details = _in_blocks(middle - _local_mean(middle))
        for source in range(self.outputs[-1]):
            image = image.addcmul(gains[:, :, source, None], details[:, None, source])
        if self.corrects:
            image = image + _in_blocks(middle)
        scale = functional.softplus(scale - 2) + self.min_scale
        shape = self.min_shape + (self.max_shape - self.min_shape) * torch.sigmoid(shape - 0.5)
        maps = torch.stack([image + self.centre, scale, shape.expand(-1, -1, 4, -1, -1)], dim=2)
        return _in_pixels(maps.flatten(1, 2))[..., :height, :width]


class ExamGenerator(SliceNetwork):
    """It makes each contrast of the others. Its `sharpener` makes thin slices of any one stack.

    That has layers of its own: in shared ones, a translation's larger errors drown what it learns.

    Args:
        sources: the contrasts that it reads.
        targets: those that it writes. By default the same.
        widths: channels at each level of the U-Net.
    """

    def __init__(
        self,
        sources: Sequence[str],
        targets: Sequence[str] | None = None,
        widths: Sequence[int] = (48, 64, 96, 128),
        dropout: float = 0.02,
    ) -> None:
        super().__init__(len(sources), len(targets or sources), widths, dropout, corrects=False)
        self.sources, self.targets = list(sources), list(targets or sources)
        narrower = list(map(min, SHARPENER_WIDTHS, widths))
        self.sharpener = SliceNetwork(1, 1, narrower, dropout, corrects=True)


def _in_blocks(images: Tensor) -> Tensor:
    """(B, C, 2 H, 2 W) to (B, C, 4, H, W)."""
    return torch.stack([images[..., n // 2 :: 2, n % 2 :: 2] for n in range(4)], dim=2)


def _in_pixels(blocks: Tensor) -> Tensor:
    """And back."""
    pairs = blocks.unflatten(2, (2, 2)).permute(3, 0, 1, 4, 2, 5).unbind(0)  # (B, C, H, 2, W)
    return torch.stack(pairs, dim=5).flatten(4, 5).flatten(2, 3)


def _local_mean(images: Tensor) -> Tensor:
    padded = functional.pad(images, [2, 2, 2, 2], mode="replicate")
    rows = padded[..., :-4, :] + padded[..., 1:-3, :] + padded[..., 2:-2, :]
    rows = rows + padded[..., 3:-1, :] + padded[..., 4:, :]
    sums = rows[..., :-4] + rows[..., 1:-3] + rows[..., 2:-2] + rows[..., 3:-1] + rows[..., 4:]
    return sums / 25


def weights_for(
    weights: Mapping[str, Tensor],
    contrasts: Sequence[str],
    sources: Sequence[str],
    targets: Sequence[str],
) -> dict[str, Tensor]:
    """From a generator of all `contrasts`, the weights of one with these sources and targets.

    It gives what the whole one would with the others absent. A name may repeat, so that a new
    contrast starts as a copy of a known one.
    """
    read, written = ([contrasts.index(name) for name in names] for names in (sources, targets))
    planes = [source * PLANES + plane for source in read for plane in range(PLANES)]
    own = [*range(OWN_OUTPUTS), *(OWN_OUTPUTS + source for source in read)]
    outputs = [target * (OWN_OUTPUTS + len(contrasts)) + row for target in written for row in own]
    return dict(weights) | {
        "stem.0.weight": weights["stem.0.weight"][:, planes],
        "head.0.weight": weights["head.0.weight"][outputs],
        "head.0.bias": weights["head.0.bias"][outputs],
    }
