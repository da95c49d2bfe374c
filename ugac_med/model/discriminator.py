"""The patch discriminator and its least-squares loss."""

from itertools import pairwise

from torch import Tensor, nn

from ugac_med.model.generator import LEAK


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


def least_squares(scores: Tensor, *, real: bool) -> Tensor:
    return (scores.float() - float(real)).square().mean()
