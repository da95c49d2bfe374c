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


def context_steps(thickness_mm: float) -> list[int]:
    return [round(distance / thickness_mm) for distance in CONTEXT_MM]


class ExamGenerator(nn.Module):
    """(B, sources × PLANES, H, W) to (B, targets × 3, H, W): each target's image, α and β.

    An absent input is all zero. The U-Net runs at half resolution, and detail passes it by: it
    weighs each input's own fine detail, and a target that is also an input is only corrected.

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
        min_scale: float = 0.005,
        shape_range: Sequence[float] = (0.6, 2.5),
    ) -> None:
        super().__init__()
        self.sources, self.targets = list(sources), list(targets or sources)
        self.own = [self.sources.index(t) if t in self.sources else -1 for t in self.targets]
        self.min_scale, self.centre, self.deepest_stride = min_scale, CENTRE, 2 ** len(widths)
        self.min_shape, self.max_shape = map(float, shape_range)
        self.planes, self.middle = PLANES, MIDDLE  # TorchScript reads no globals
        stem = nn.Conv2d(len(sources) * PLANES, widths[0], 4, stride=2, padding=1)
        head = nn.Conv2d(widths[0], len(self.targets) * (OWN_OUTPUTS + len(sources)), 3, padding=1)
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
        made = self.head(self.backbone(features)).float().contiguous()
        image, scale, shape, gains = made.unflatten(1, (len(self.targets), -1)).split(
            [4, 4, 1, len(self.sources)], dim=2
        )

        middle = planes[:, self.middle :: self.planes].float().contiguous()
        details = functional.pixel_unshuffle(middle - _local_mean(middle), 2).unflatten(1, (-1, 4))
        for source in range(len(self.sources)):
            image = image + gains[:, :, source, None] * details[:, None, source]
        given = [middle[:, own] if own >= 0 else torch.zeros_like(middle[:, 0]) for own in self.own]
        scale = functional.softplus(scale - 2) + self.min_scale
        shape = self.min_shape + (self.max_shape - self.min_shape) * torch.sigmoid(shape - 0.5)
        maps = [
            _shuffled(image) + torch.stack(given, dim=1) + self.centre,
            _shuffled(scale),
            _shuffled(shape.expand(-1, -1, 4, -1, -1)),
        ]
        return torch.stack(maps, dim=2).flatten(1, 2)[..., :height, :width]


def _shuffled(blocks: Tensor) -> Tensor:
    """(B, T, 4, H, W) to (B, T, 2 H, 2 W). ONNX shuffles four dimensions alone."""
    return functional.pixel_shuffle(blocks.flatten(1, 2), 2)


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
