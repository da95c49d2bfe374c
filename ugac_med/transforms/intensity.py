"""How a volume comes to the model's scale of intensities."""

from typing import Literal

import numpy as np

from ugac_med.transforms.head import head_mask
from ugac_med.transforms.magnitude import as_magnitude
from ugac_med.transforms.step import Step
from ugac_med.transforms.white_matter import white_matter_level
from ugac_med.volume import Volume

WINDOW_TOP = 2.0  # a window maps to 0 … 2, about the range of a head whose mean is 1
BRIGHTEST = 10.0  # times the head's mean; beyond it lie only spikes
SAMPLE_STRIDE = 7


class ScaleIntensity(Step):
    """Divide by the head's mean or by its white matter, or map a window for calibrated units."""

    def __init__(
        self,
        method: Literal["head_mean", "white_matter", "window"] = "head_mean",
        window: tuple[float, float] | None = None,
    ) -> None:
        if method not in (("head_mean", "white_matter") if window is None else ("window",)):
            raise ValueError("method is head_mean or white_matter, or window with a window")
        if window is not None and (len(window) != 2 or window[0] >= window[1]):
            raise ValueError("window is two numbers, the lower one first")
        self.by_white_matter = method == "white_matter"
        self.window = (window[0], window[1]) if window else None  # JSON gives a list
        # A value v on the model's scale is `zero + unit * v` in the domain's own units.
        self.zero = window[0] if window else 0.0
        self.unit = (window[1] - window[0]) / WINDOW_TOP if window else 1.0

    @property
    def units(self) -> str:
        if self.window:
            return "those of the training scans, within {:g} to {:g}".format(*self.window)
        if self.by_white_matter:
            return "multiples of the intensity of white matter"
        return "multiples of the mean intensity inside the head"

    def cleaned(self, volume: Volume) -> Volume:
        """What must be done before resampling mixes the voxels. A window has its own zero."""
        return volume if self.window else as_magnitude(volume)

    def findings(self, volume: Volume) -> tuple[str, ...]:
        """Where a volume that is to be translated does not suit this scale."""
        return ()

    def in_own_units(self, values: np.ndarray) -> np.ndarray:
        """From the model's scale to the range that `units` states."""
        if self.window:
            return self.zero + self.unit * values.clip(0, WINDOW_TOP)
        return values.clip(0)

    def __call__(self, volume: Volume) -> Volume:
        voxels = volume.voxels
        if self.window:
            return volume.with_voxels(((voxels - self.zero) / self.unit).clip(0, WINDOW_TOP))
        head = head_mask(voxels)
        # Where `cleaned` found no clear zero, as under heavy noise, air may still lie below it.
        air = min(float(np.quantile(voxels[::2, ::2], 0.1)), 0.0) if voxels.min() < 0 else 0.0
        tissue = voxels.T[head.T] - air  # slice by slice, as they lie in memory
        # One corrupt voxel could outweigh all the others.
        brightest = BRIGHTEST * np.quantile(tissue[::SAMPLE_STRIDE], 0.99)
        mean = float(tissue.clip(max=brightest).mean(dtype=np.float64))
        # A scan with nothing deep, such as the crown alone, has only its mean to go by.
        if self.by_white_matter and (white := white_matter_level(voxels, head, volume.affine)):
            mean = white - air
        return volume.with_voxels(((voxels - air) / np.float32(mean)).clip(0, BRIGHTEST))
