"""The grid on which a scan is viewed, as a stack of axial slices.

A stack is (Z, Y, X), with its axes running towards superior, anterior and right. The axes are the
scan's own, reordered: an oblique scan stays oblique, and nothing is interpolated across its tilt.
"""

from dataclasses import dataclass

import numpy as np
from nibabel import orientations
from nibabel.affines import obliquity
from scipy import ndimage

from ugac_med.volume import Volume


@dataclass(frozen=True)
class Frame:
    """Where a stack lies. Triples are in the order x, y, z.

    Attributes:
        spacing: in millimetres.
        file_axes: which axis of the file each one is.
        backwards: whether the file counts that axis the other way.
        to_world: (3, 4), from indices to RAS millimetres.
        tilt: the largest angle between an axis and the scanner's, in degrees.
        oriented: False if the header does not say which side is left.
    """

    sides: list[int]
    spacing: list[float]
    file_axes: list[int]
    backwards: list[bool]
    to_world: list[list[float]]
    tilt: float
    oriented: bool

    @classmethod
    def of(cls, volume: Volume) -> "Frame":
        order = orientations.io_orientation(volume.affine)
        affine = volume.affine @ orientations.inv_ornt_aff(order, volume.voxels.shape)
        file_axes = np.argsort(order[:, 0])
        header = volume.geometry
        return cls(
            sides=np.take(volume.voxels.shape, file_axes).tolist(),
            spacing=volume.spacing[file_axes].tolist(),
            file_axes=file_axes.tolist(),
            backwards=(order[file_axes, 1] < 0).tolist(),
            to_world=affine[:3].tolist(),
            tilt=float(np.degrees(obliquity(affine).max())),
            oriented=header is None or bool(header["qform_code"] or header["sform_code"]),
        )

    @property
    def extent(self) -> np.ndarray:
        """In millimetres."""
        return np.multiply(self.sides, self.spacing)


def to_stack(volume: Volume) -> np.ndarray:
    """A view of the voxels, with no copy."""
    order = orientations.io_orientation(volume.affine)
    return orientations.apply_orientation(volume.voxels, order).T


def sampled(volume: Volume, affine: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Its values on another grid, and NaN where it does not reach."""
    to_index = np.linalg.solve(volume.affine, affine)
    if shape == volume.voxels.shape and np.allclose(to_index, np.eye(4), atol=1e-4):
        return volume.voxels
    # Backwards through the axes, which is the order of a file's voxels in memory.
    place = (volume.voxels.T, to_index[2::-1, 2::-1], to_index[2::-1, 3], shape[::-1])
    reach = ndimage.affine_transform(*place, order=0, mode="grid-constant", cval=np.nan)
    values = ndimage.affine_transform(*place, order=1, mode="nearest")
    return np.where(np.isnan(reach), reach, values).T
