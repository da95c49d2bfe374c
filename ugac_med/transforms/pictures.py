"""How a picture comes to the model's scale."""

from collections.abc import Sequence

import numpy as np
from monai.data import MetaTensor

from ugac_med.io.pictures.picture import to_grey
from ugac_med.networks.generator import CENTRE
from ugac_med.transforms.intensity import ScaleIntensity
from ugac_med.volume import Volume

SPREAD = 0.6  # on the model's scale: about that of a head


class ScalePicture(ScaleIntensity):
    """From shares of a file's range to the model's scale, on which both domains look alike.

    Networks without normalisation would otherwise spend most of a short training on the mean.

    Args:
        bits: 8 or 16, in which the domain's pictures are written.
        white: its brightest level. A 12-bit camera fills little of a 16-bit file.
        grey: whether the domain has no colour.
        mean: its mean level, for each colour.
        spread: the standard deviation about that.
    """

    def __init__(
        self,
        bits: int = 8,
        white: int = 255,
        grey: bool = False,
        mean: Sequence[float] = (128, 128, 128),
        spread: float = 64,
    ) -> None:
        if bits not in (8, 16) or not 0 < white < 2**bits or spread <= 0:
            raise ValueError("bits is 8 or 16, white one of their levels, and spread positive")
        super().__init__("window", (0, white))
        self.bits, self.white, self.grey = bits, white, grey
        self.mean, self.unit = np.array(mean, np.float32), spread / SPREAD

    @property
    def units(self) -> str:
        return f"levels of a picture of {self.bits} bits, from 0 to {self.white}"

    @property
    def brightest(self) -> float:
        """`white`, as a share of a file's range."""
        return self.white / (2**self.bits - 1)

    def cleaned(self, volume: Volume) -> Volume:
        return volume

    def in_own_units(self, values: np.ndarray) -> np.ndarray:
        """The colours lie along the last axis."""
        return (self.mean + self.unit * (values - CENTRE)).clip(0, self.white)

    def __call__(self, image: MetaTensor) -> MetaTensor:
        """A file's (1, W, H, 3) to (3, W, H, 1): one slice, whose channels are its colours."""
        shares = to_grey(image.numpy()) if self.grey else image.numpy()
        levels = (shares * (2**self.bits - 1)).clip(0, self.white)
        scaled = (levels - self.mean) / self.unit + CENTRE
        return MetaTensor(scaled.swapaxes(0, 3), affine=image.affine)
