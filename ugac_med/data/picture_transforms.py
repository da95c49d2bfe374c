"""How a picture comes to the model's scale, and how patches are drawn from it."""

import numpy as np
import torch
from monai.data import MetaTensor
from torch import Tensor

from ugac_med.data.patches import Example, RandomPatches
from ugac_med.data.transforms import ScaleIntensity
from ugac_med.io.picture import to_grey


class ScalePicture(ScaleIntensity):
    """From shares of a file's range to the model's scale, by way of the domain's own levels.

    Args:
        bits: 8 or 16, in which the domain's pictures are written.
        white: its brightest level. A 12-bit camera fills little of a 16-bit file.
        grey: whether the domain has no colour.
    """

    def __init__(self, bits: int = 8, white: int = 255, grey: bool = False) -> None:
        if bits not in (8, 16) or not 0 < white < 2**bits:
            raise ValueError("bits is 8 or 16, and white one of their levels above 0")
        super().__init__("window", (0, white))
        self.bits, self.white, self.grey = bits, white, grey

    @property
    def units(self) -> str:
        return f"levels of a {self.bits}-bit picture, from 0 to {self.white}"

    @property
    def brightest(self) -> float:
        """`white`, as a share of a file's range."""
        return self.white / (2**self.bits - 1)

    def __call__(self, image: MetaTensor) -> MetaTensor:
        if self.grey:
            image = MetaTensor(to_grey(image.numpy()), affine=image.affine)
        return super().__call__(image * (2**self.bits - 1))  # type: ignore[arg-type]


class RandomCrops(RandomPatches):
    """Patches from anywhere in a picture, with all its colours. A small one is mirrored to fit."""

    def _cut(self, example: Example, reach: int) -> Tensor:
        pixels, side = example.head.slices, self._draw_side()
        top, left = (self.R.randint(max(length - side, 0) + 1) for length in pixels.shape[1:])
        part = pixels[:, top : top + side, left : left + side]
        part = np.pad(part, [(0, 0), *((0, side - n) for n in part.shape[1:])], "symmetric")
        no_anchor = torch.full((1, side, side), torch.nan)
        return torch.cat([torch.from_numpy(part).float(), no_anchor])[None]
