"""Volumes as stacks of axial slices, at a size that a page can hold.

A stack is (Z, Y, X), with its axes running towards superior, anterior and right. The axes are the
scan's own, reordered: an oblique scan stays oblique, and nothing is interpolated across its tilt.
"""

import math
from dataclasses import dataclass

import numpy as np
from nibabel import orientations
from nibabel.affines import from_matvec, obliquity
from scipy import sparse

from ugac_med.volume import Volume

MAX_SIDE = 512


@dataclass(frozen=True)
class Frame:
    """Where a stack lies, at any resolution. Triples are in the order x, y, z.

    Attributes:
        extent: in millimetres.
        to_world: (3, 4), from fractions of the extent to RAS millimetres.
        tilt: the largest angle between an axis and the scanner's, in degrees.
        oriented: False if the header does not say which side is left.
    """

    extent: list[float]
    to_world: list[list[float]]
    tilt: float
    oriented: bool

    @classmethod
    def of(cls, volume: Volume) -> "Frame":
        order = orientations.io_orientation(volume.affine)
        affine = volume.affine @ orientations.inv_ornt_aff(order, volume.voxels.shape)
        sides = orientations.apply_orientation(volume.voxels, order).shape
        to_world = (affine @ from_matvec(np.diag(sides).astype(float), np.full(3, -0.5)))[:3]
        header = volume.geometry
        return cls(
            extent=np.linalg.norm(to_world[:, :3], axis=0).tolist(),
            to_world=to_world.tolist(),
            tilt=float(np.degrees(obliquity(affine).max())),
            oriented=header is None or bool(header["qform_code"] or header["sform_code"]),
        )


def to_stack(volume: Volume) -> np.ndarray:
    """A view of the voxels, with no copy."""
    order = orientations.io_orientation(volume.affine)
    return orientations.apply_orientation(volume.voxels, order).T


def fitted(shape: tuple[int, ...], frame: Frame, voxels: float) -> tuple[int, ...]:
    """The largest shape of at most so many voxels. The finest axes give way first."""
    extent = np.array(frame.extent[::-1])
    sides = np.minimum(shape, MAX_SIDE)
    millimetres = (extent / sides).min()
    while sides.prod() > voxels:
        millimetres *= 1.02
        sides = np.minimum(sides, np.ceil(extent / millimetres).astype(int))
    return tuple(sides.tolist())


def resized(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The same field of view in another number of voxels, each the mean of what it covers."""
    if array.shape == shape:
        return array
    if backwards := tuple(axis for axis, stride in enumerate(array.strides) if stride < 0):
        return np.flip(resized(np.flip(array, backwards), shape), backwards)  # saves a copy
    # In the order of the memory, where all but the last axis are sums of whole rows.
    order = np.argsort(-np.abs(array.strides), kind="stable")
    array = np.ascontiguousarray(array.transpose(order), dtype=np.float32)
    for axis, side in enumerate(np.take(shape, order)):
        before, old, after = array.shape[:axis], array.shape[axis], array.shape[axis + 1 :]
        if side == old:
            continue
        weights = _overlaps(old, side)
        if after:
            blocks = sparse.kron(sparse.eye(math.prod(before), dtype=np.float32), weights, "csr")
            array = blocks @ array.reshape(-1, math.prod(after))
        else:
            array = array.reshape(-1, old) @ weights.T
        array = array.reshape(*before, side, *after)
    return array.transpose(np.argsort(order))


def _overlaps(old: int, new: int) -> np.ndarray:
    """(new, old): the share of each old voxel in each new one."""
    edges = np.linspace(0, old, new + 1)
    covered = np.clip(edges[:, None] - np.arange(old), 0, 1)
    return (np.diff(covered, axis=0) * new / old).astype(np.float32)
