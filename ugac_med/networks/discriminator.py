"""The patch discriminators."""

from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional

from ugac_med.networks.generator import CENTRE, LEAK


class PatchDiscriminator(nn.Sequential):
    """(B, channels, H, W) slices to a map of scores: 1 for real, 0 for translated.

    MONAI's has a wide layer at stride 1, which on a CPU would cost as much as the generator.
    """

    def __init__(self, widths: tuple[int, ...] = (24, 48, 48), channels: int = 1) -> None:
        super().__init__()
        for inputs, outputs in pairwise((channels, *widths)):
            self.append(nn.Conv2d(inputs, outputs, 4, stride=2, padding=1))
            self.append(nn.LeakyReLU(LEAK, inplace=True))
        self.append(nn.Conv2d(widths[-1], 1, 3, padding=1))


class PictureDiscriminator(PatchDiscriminator):
    """For pictures, where no anchors help and it alone must say what the other domain is like.

    Args:
        blur: the side of a box filter on its input. No generator can draw a pixel-sharp edge,
            so that alone would give each translation away, whatever its colours and shapes.
    """

    def __init__(
        self, widths: tuple[int, ...] = (24, 48, 48), channels: int = 3, blur: int = 3
    ) -> None:
        super().__init__(widths, channels)
        if blur < 1:
            raise ValueError("blur must be at least 1")
        self.blur = blur
        # With PyTorch's smaller weights, the colours have settled by the time it has a say.
        for layer in list(self)[:-1]:
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight, LEAK)

    def forward(self, pictures: Tensor) -> Tensor:
        return super().forward(functional.avg_pool2d(pictures - CENTRE, self.blur, stride=1))
