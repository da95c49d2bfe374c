"""The steps that bring a volume to the model's grid, and its maps to a grid of cubes."""

import math

import numpy as np
import torch
from nibabel import orientations
from nibabel.affines import from_matvec
from torch.nn import functional

from ugac_med.errors import ScanError
from ugac_med.io.checks import check_resampled
from ugac_med.transforms.step import Step
from ugac_med.volume import Grid, Volume

FIELD_OF_VIEW_MM = (16.0, 1000.0)
THICK_MM, THICK_RATIO = 2.2, 1.8  # slices from this thick, and this many times their pixels' size
AXES = ("ASR", "RSA", "RAS")  # of sagittal, coronal and axial slices


class LoadVolume(Step):
    """The voxels as float32. MONAI's LoadImage can misread the geometry in silence."""

    def __call__(self, volume: Volume) -> Volume:
        return Volume(np.array(volume.voxels, np.float32), volume.affine, volume.warnings)


class OwnPlane(Step):
    """Turn a scan so that its slices are axial or, in a stack of thick ones, stay its own."""

    def __call__(self, volume: Volume) -> Volume:
        turn = orientations.ornt_transform(*_stored_and_wanted(volume.grid))
        affine = volume.affine @ orientations.inv_ornt_aff(turn, volume.voxels.shape)
        return Volume(_turned(volume.voxels, turn), affine, volume.warnings)

    def undo(self, values: np.ndarray, before: Grid) -> np.ndarray:
        stored, wanted = _stored_and_wanted(before)
        return _turned(values, orientations.ornt_transform(wanted, stored))


class InPlaneSpacing(Step):
    """Resample each slice to about `spacing` mm, and leave the slices where they are.

    Unlike MONAI's Spacing it filters before it shrinks, and keeps the field of view exactly.
    """

    def __init__(self, spacing: float) -> None:
        if spacing <= 0:
            raise ValueError("spacing must be positive")
        self.spacing = spacing

    def __call__(self, volume: Volume) -> Volume:
        extent = volume.grid.extent[:2]
        least, most = FIELD_OF_VIEW_MM
        # The other side may be thin: a few sagittal slices are a scan too.
        if not least <= max(extent) <= most:
            raise ScanError(
                f"Its axial field of view is {extent[0]:.4g} × {extent[1]:.4g} mm, outside the "
                f"limits of {least:g} to {most:g} mm. Check its voxel size and units."
            )
        # The margin keeps a size that ends in .5 from rounding two ways.
        size = [max(1, math.floor(side / self.spacing + 0.501)) for side in extent]
        shape = [*size, volume.voxels.shape[2]]
        check_resampled(shape)  # headers are checked for the usual spacing
        steps = np.divide(volume.voxels.shape, shape)
        affine = volume.affine @ from_matvec(np.diag(steps), (steps - 1) / 2)
        return Volume(_resized(volume.voxels, size), affine, volume.warnings)

    def undo(self, values: np.ndarray, before: Grid) -> np.ndarray:
        return _resized(values, list(before.shape[:2]))


def _stored_and_wanted(grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    _, middle, most = np.sort(grid.spacing)
    is_stack = most >= max(THICK_MM, THICK_RATIO * middle)
    axes = AXES[np.abs(grid.affine[:3, grid.spacing.argmax()]).argmax() if is_stack else 2]
    return orientations.io_orientation(grid.affine), orientations.axcodes2ornt(axes)


def forwards(view: np.ndarray) -> np.ndarray:
    """PyTorch takes no flipped view, and copies one faster than NumPy does."""
    axes = tuple(axis for axis, stride in enumerate(view.strides) if stride < 0)
    return torch.from_numpy(np.flip(view, axes)).flip(axes).numpy() if axes else view


def _turned(values: np.ndarray, turn: np.ndarray) -> np.ndarray:
    return forwards(orientations.apply_orientation(values, turn))


def _resized(values: np.ndarray, size: list[int]) -> np.ndarray:
    if list(values.shape[:2]) == size:
        return values
    slices = torch.from_numpy(values)[None].permute(3, 0, 1, 2)
    slices = functional.interpolate(slices, size, mode="bilinear", antialias=True)
    return slices[:, 0].permute(1, 2, 0).numpy()
