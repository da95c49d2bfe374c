"""MONAI transforms that bring a volume to the model's grid and scale.

Each works on a (C, X, Y, Z) MetaTensor whose affine is in millimetres.
"""

import math
from typing import Literal

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import InvertibleTransform, Transform
from torch.nn import functional

from ugac_med.data.head import head_mask
from ugac_med.errors import ScanError
from ugac_med.volume import Volume

FIELD_OF_VIEW_MM = (16.0, 1000.0)
WINDOW_TOP = 2.0  # a window maps to 0 … 2, about the range of a head whose mean is 1
BRIGHTEST = 10.0  # times the head's mean; beyond it lie only spikes
SAMPLE_STRIDE = 7


class LoadVolume(Transform):
    """A checked volume to a MetaTensor. MONAI's LoadImage can misread the geometry in silence."""

    def __call__(self, volume: Volume) -> MetaTensor:
        voxels = torch.from_numpy(np.array(volume.voxels, dtype=np.float32))
        return MetaTensor(voxels[None], affine=torch.from_numpy(volume.affine.copy()))


class InPlaneSpacing(InvertibleTransform):
    """Resample each slice to about `spacing` mm, and leave the slices where they are.

    Unlike MONAI's Spacing it filters before it shrinks, and keeps the field of view exactly.
    """

    def __init__(self, spacing: float) -> None:
        if spacing <= 0:
            raise ValueError("spacing must be positive")
        self.spacing = spacing

    def __call__(self, image: MetaTensor) -> MetaTensor:
        extent = [image.shape[axis + 1] * float(image.pixdim[axis]) for axis in (0, 1)]
        least, most = FIELD_OF_VIEW_MM
        # The other side may be thin: a few sagittal slices are a scan too.
        if not least <= max(extent) <= most:
            raise ScanError(
                f"Its axial field of view is {extent[0]:.4g} × {extent[1]:.4g} mm, outside the "
                f"limits of {least:g} to {most:g} mm. Check its voxel size and units."
            )
        # The margin keeps a size that ends in .5 from rounding two ways.
        resized = _resize(
            image, [max(1, math.floor(side / self.spacing + 0.501)) for side in extent]
        )
        self.push_transform(resized, orig_size=image.shape[1:])
        return resized

    def inverse(self, image: MetaTensor) -> MetaTensor:
        return _resize(image, list(self.pop_transform(image)["orig_size"][:2]))


def _resize(image: MetaTensor, size: list[int]) -> MetaTensor:
    if list(image.shape[1:3]) == size:
        return image
    slices = image.as_tensor().permute(3, 0, 1, 2)
    slices = functional.interpolate(slices, size, mode="bilinear", antialias=True)
    to_old_indices = torch.eye(4, dtype=torch.float64)
    for axis in (0, 1):
        step = image.shape[axis + 1] / size[axis]
        to_old_indices[axis, axis], to_old_indices[axis, 3] = step, (step - 1) / 2
    return MetaTensor(
        slices.permute(1, 2, 3, 0),
        affine=image.affine @ to_old_indices,
        applied_operations=list(image.applied_operations),
    )


class ScaleIntensity(Transform):
    """Divide by the mean inside the head, or map a fixed window for calibrated units."""

    def __init__(
        self,
        method: Literal["head_mean", "window"] = "head_mean",
        window: tuple[float, float] | None = None,
    ) -> None:
        if (method, window is None) not in (("head_mean", True), ("window", False)):
            raise ValueError("method is head_mean without a window, or window with one")
        if window is not None and (len(window) != 2 or window[0] >= window[1]):
            raise ValueError("window is two numbers, the lower one first")
        self.window = (window[0], window[1]) if window else None  # JSON gives a list
        # A value v on the model's scale is `zero + unit * v` in the domain's own units.
        self.zero = window[0] if window else 0.0
        self.unit = (window[1] - window[0]) / WINDOW_TOP if window else 1.0

    @property
    def units(self) -> str:
        if self.window:
            return "those of the training scans, within {:g} to {:g}".format(*self.window)
        return "multiples of the mean intensity inside the head"

    def in_own_units(self, values: np.ndarray) -> np.ndarray:
        """From the model's scale to the range that `units` states."""
        if self.window:
            return self.zero + self.unit * values.clip(0, WINDOW_TOP)
        return values.clip(0)

    def __call__(self, image: MetaTensor) -> MetaTensor:
        if self.window:
            return ((image - self.zero) / self.unit).clamp(0, WINDOW_TOP)  # type: ignore[return-value]
        voxels = image.as_tensor()[0].numpy()
        head = head_mask(voxels)
        # Air is below zero in scans that were normalised before, to z-scores or to −1 … 1.
        air = min(float(np.quantile(voxels[::2, ::2], 0.1)), 0.0) if voxels.min() < 0 else 0.0
        tissue = voxels.T[head.T] - air  # slice by slice, as they lie in memory
        # One corrupt voxel could outweigh all the others.
        brightest = BRIGHTEST * np.quantile(tissue[::SAMPLE_STRIDE], 0.99)
        mean = float(tissue.clip(max=brightest).mean(dtype=np.float64))
        return (image - air).div_(mean).clamp_(0, BRIGHTEST)  # type: ignore[return-value]
