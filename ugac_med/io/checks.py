"""What every volume must satisfy, whatever format it came in."""

import math
from collections.abc import Sequence
from typing import Any

import nibabel as nib
import numpy as np

from ugac_med.errors import ScanError
from ugac_med.findings import Kind
from ugac_med.volume import Volume

MAX_VOXELS = 100_000_000  # benchmarks/largest_scan.py: then every command fits in 16 GB
USUAL_SPACING_MM = 0.9375  # of the shipped model's axial slices
MIN_SLICES = 3
# Beyond these the units are wrong.
MIN_EXTENT_MM = 1.0
MAX_EXTENT_MM = 3000.0
# The volume of the box spanned by the three unit axes: 1 if orthogonal, 0 if they share a plane.
MIN_AXES_VOLUME = 1e-3
NOT_FINITE = Kind(
    "not_finite", "warning", "{count} voxels are NaN or infinite, and were read as 0."
)


class NotAVolumeError(ScanError):
    """Sound data that is no 3D scan, such as a localizer. It is skipped, and does not fail."""


def check_shape(shape: tuple[int, ...]) -> None:
    """Refuse, from a header alone, what is no single 3D volume of a size that can be held."""
    size = format_shape(shape)
    if not shape or min(shape) < 1:
        raise ScanError(f"The header is damaged: it gives a size of {size or 'no'} voxels.")
    if math.prod(shape[3:]) > 1:
        raise ScanError(
            f"It is 4D ({size}): a time series or several volumes. Extract the one to translate."
        )
    if math.prod(shape) > MAX_VOXELS:
        raise _too_large(f"the header claims {size} voxels")
    if len(shape) < 3 or min(shape[:3]) < MIN_SLICES:
        raise NotAVolumeError(f"It has fewer than {MIN_SLICES} slices ({size} voxels).")


def check_affine(affine: np.ndarray, shape: tuple[int, ...]) -> None:
    """Refuse an affine, in millimetres, that cannot be that of a scan."""
    if not np.isfinite(affine).all():
        raise ScanError("Its affine holds values that are not finite.")
    spacing = np.linalg.norm(affine[:3, :3], axis=0)
    if abs(np.linalg.det(affine[:3, :3])) <= MIN_AXES_VOLUME * spacing.prod():
        raise ScanError("Its affine is singular: the voxels have no volume.")
    extent = float((spacing * shape[:3]).max())
    if not MIN_EXTENT_MM <= extent <= MAX_EXTENT_MM:
        raise ScanError(
            f"Its header makes it {extent:.4g} mm across, outside the limits of "
            f"{MIN_EXTENT_MM:g} to {MAX_EXTENT_MM:g} mm. Check its voxel size and units."
        )
    upward = int(np.argmax(nib.io_orientation(affine)[:, 0]))
    sides = np.maximum((spacing * shape[:3] / USUAL_SPACING_MM).round(), 1)
    check_resampled([shape[axis] if axis == upward else int(sides[axis]) for axis in range(3)])


def check_resampled(shape: Sequence[int]) -> None:
    """Refuse what would grow too large on a model's grid."""
    if math.prod(shape) > MAX_VOXELS:
        raise _too_large(f"on a model's grid it would have {format_shape(tuple(shape))} voxels")


def check_voxel_type(dtype: np.dtype) -> None:
    if dtype.names:
        raise ScanError("It is a colour (RGB) image; a scan has one value in each voxel.")
    if dtype.kind == "c":
        raise ScanError("Its voxels are complex numbers. Save their magnitude.")
    if dtype.kind not in "biuf":
        raise ScanError("Its voxels are not numbers of a known type.")


def checked_volume(data: Any, affine: np.ndarray) -> Volume:
    """From an array, or a proxy that is read only once all else is known to be sound."""
    shape = tuple(map(int, data.shape))
    check_shape(shape)
    check_voxel_type(data.dtype)
    check_affine(affine, shape)
    with np.errstate(over="ignore"):
        voxels, warnings = finite_voxels(np.asarray(data, dtype=np.float32).reshape(shape[:3]))
    return Volume(voxels, np.array(affine, dtype=np.float64), warnings)


def finite_voxels(voxels: np.ndarray) -> tuple[np.ndarray, tuple[str, ...]]:
    """The voxels with 0 for NaN and infinity, and a warning if there were any. Refuses a blank."""
    finite = np.isfinite(voxels)
    lost = voxels.size - np.count_nonzero(finite)
    if lost == voxels.size:
        raise ScanError("It is blank: every voxel is NaN or infinite.")
    lowest = voxels.min(where=finite, initial=np.inf)
    if lowest == voxels.max(where=finite, initial=-np.inf):
        raise ScanError(f"It is blank: every voxel has the constant value {lowest:g}.")
    if not lost:
        return voxels, ()
    return np.where(finite, voxels, np.float32(0)), (NOT_FINITE(count=int(lost)),)


def format_shape(shape: tuple[int, ...]) -> str:
    return "×".join(map(str, shape))


def _too_large(claim: str) -> ScanError:
    return ScanError(
        f"It is too large: {claim}, and the limit is {MAX_VOXELS // 10**6} million. "
        "Check its voxel size, or crop or downsample it."
    )
