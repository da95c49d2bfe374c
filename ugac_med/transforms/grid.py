"""MONAI transforms that bring a volume to the model's grid.

Each works on a (C, X, Y, Z) MetaTensor whose affine is in millimetres.
"""

import math
from functools import cache
from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import InvertibleTransform, Orientation, Transform
from torch.nn import functional

from ugac_med.errors import ScanError
from ugac_med.io.checks import check_resampled
from ugac_med.volume import Volume

FIELD_OF_VIEW_MM = (16.0, 1000.0)
THICK_MM, THICK_RATIO = 2.2, 1.8  # slices from this thick, and this many times their pixels' size
AXES = ("ASR", "RSA", "RAS")  # of sagittal, coronal and axial slices
LABELS = (("L", "R"), ("P", "A"), ("I", "S"))


class LoadVolume(Transform):
    """A checked volume to a MetaTensor. MONAI's LoadImage can misread the geometry in silence."""

    def __call__(self, volume: Volume) -> MetaTensor:
        voxels = torch.from_numpy(np.array(volume.voxels, dtype=np.float32))
        return MetaTensor(voxels[None], affine=torch.from_numpy(volume.affine.copy()))


class OwnPlane(InvertibleTransform):
    """Turn a scan so that its slices are axial or, in a stack of thick ones, stay its own."""

    def __call__(self, image: MetaTensor) -> MetaTensor:
        steps = image.affine[:3, :3].numpy()
        spacing = np.linalg.norm(steps, axis=0)
        _, middle, most = np.sort(spacing)
        is_stack = most >= max(THICK_MM, THICK_RATIO * middle)
        axes = AXES[np.abs(steps[:, spacing.argmax()]).argmax() if is_stack else 2]
        turned = _turn(axes)(image)
        self.push_transform(turned, extra_info={"axes": axes})
        return turned

    def inverse(self, image: MetaTensor) -> MetaTensor:
        return _turn(self.pop_transform(image)["extra_info"]["axes"]).inverse(image)


@cache  # MONAI inverts only with the very object that was applied
def _turn(axes: str) -> Any:
    return Orientation(axes, labels=LABELS)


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
        size = [max(1, math.floor(side / self.spacing + 0.501)) for side in extent]
        check_resampled([*size, image.shape[3]])  # headers are checked for the usual spacing
        resized = _resize(image, size)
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
