"""How a picture comes to the model's scale."""

from collections.abc import Sequence

import numpy as np

from ugac_med.findings import Kind
from ugac_med.io.pictures.picture import is_grey, to_grey
from ugac_med.networks.generator import CENTRE
from ugac_med.transforms.intensity import ScaleIntensity
from ugac_med.volume import Volume

SPREAD = 0.6  # on the model's scale: about that of a head

COLOUR_LOST = Kind(
    "colour_lost",
    "warning",
    "It has colour, but the model was trained on grey pictures, so it was made grey.",
)
NO_COLOUR = Kind(
    "no_colour", "warning", "It is grey, but the model was trained on colour pictures."
)
TOO_BRIGHT = Kind(
    "too_bright",
    "review",
    "It is brighter than the range of the training pictures, and was clipped to it.",
)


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

    def __call__(self, volume: Volume) -> Volume:
        """A picture is a volume of (W, H, 3), from 0 to 1."""
        shares = to_grey(volume.voxels) if self.grey else volume.voxels
        levels = (shares * (2**self.bits - 1)).clip(0, self.white)
        return volume.with_voxels((levels - self.mean) / self.unit + CENTRE)

    def findings(self, volume: Volume) -> tuple[str, ...]:
        found = []
        if is_grey(volume.voxels) != self.grey:
            found.append(COLOUR_LOST() if self.grey else NO_COLOUR())
        if volume.voxels.max() > 1.001 * self.brightest:
            found.append(TOO_BRIGHT())
        return tuple(found)
