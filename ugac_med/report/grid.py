"""Volumes as stacks of axial slices, and the voxels of them that a page has room for.

A stack is (Z, Y, X), with its axes running towards superior, anterior and right. The axes are the
scan's own, reordered: an oblique scan stays oblique, and nothing is interpolated across its tilt.
"""

from dataclasses import dataclass

import numpy as np
from nibabel import orientations
from nibabel.affines import obliquity
from scipy import ndimage

from ugac_med.volume import Volume

SAME_GRID_MM = 1e-3

# For each axis of a stack, the indices that are kept. Every voxel of it is a voxel of the file.
Lattice = tuple[np.ndarray, ...]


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

    @property
    def lattice(self) -> Lattice:
        """All the voxels."""
        return tuple(np.arange(side) for side in self.sides[::-1])


def to_stack(volume: Volume) -> np.ndarray:
    """A view of the voxels, with no copy."""
    order = orientations.io_orientation(volume.affine)
    return orientations.apply_orientation(volume.voxels, order).T


def placed(volume: Volume, like: Volume) -> Volume:
    """On the grid of `like`, by the two affines. Each voxel is the nearest, or NaN if none is."""
    same_shape = volume.voxels.shape == like.voxels.shape
    if same_shape and np.allclose(volume.affine, like.affine, rtol=0, atol=SAME_GRID_MM):
        return volume
    to_index = np.linalg.solve(volume.affine, like.affine)
    # Backwards through the axes, which is the order of a file's voxels in memory.
    voxels = ndimage.affine_transform(
        volume.voxels.T,
        to_index[2::-1, 2::-1],
        to_index[2::-1, 3],
        like.voxels.shape[::-1],
        order=0,
        mode="grid-constant",
        cval=np.nan,
    )
    return like.with_voxels(voxels.T)


def thinned(lattice: Lattice, frame: Frame, voxels: float) -> Lattice:
    """The largest part of at most so many voxels. The finest axes give way first."""
    extent = frame.extent[::-1]
    sides = np.array([len(kept) for kept in lattice])
    millimetres = (extent / sides).min()
    while sides.prod() > max(voxels, 1):
        millimetres *= 1.005
        sides = np.minimum(sides, np.ceil(extent / millimetres).astype(int))
    return tuple(evenly(kept, side) for kept, side in zip(lattice, sides, strict=True))


def evenly(kept: np.ndarray, count: int) -> np.ndarray:
    """
    >>> evenly(np.arange(10), 4).tolist()
    [1, 3, 6, 8]
    """
    return kept[((np.arange(count) + 0.5) * len(kept) / count).astype(int)]


def count(lattice: Lattice) -> int:
    return int(np.prod([len(kept) for kept in lattice]))


def picked(stack: np.ndarray, lattice: Lattice) -> np.ndarray:
    """The voxels of a lattice. A slice at a time stays in the processor's cache."""
    slowest = int(np.argmax(np.abs(stack.strides)))
    rows, columns = (kept for axis, kept in enumerate(lattice) if axis != slowest)
    planes = np.moveaxis(stack, slowest, 0)
    return np.moveaxis(
        np.stack([planes[index][rows].take(columns, axis=1) for index in lattice[slowest]]),
        0,
        slowest,
    )
