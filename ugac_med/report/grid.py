"""Volumes as stacks of axial slices, at a size that a page can hold.

A stack is (Z, Y, X), with its axes running towards superior, anterior and right. The axes are the
scan's own, reordered: an oblique scan stays oblique, and nothing is interpolated across its tilt.
"""

from dataclasses import dataclass

import numpy as np
from nibabel import orientations
from nibabel.affines import from_matvec, obliquity
from PIL import Image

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


def resized(stack: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The same field of view in another number of voxels, filtered where it shrinks."""
    depth, height, width = shape
    stack = np.ascontiguousarray(stack, dtype=np.float32)
    if stack.shape[1:] != (height, width):
        stack = np.stack([resized_slice(plane, height, width) for plane in stack])
    if len(stack) != depth:
        stack = resized_slice(stack.reshape(len(stack), -1), depth, height * width).reshape(shape)
    return stack


def resized_slice(plane: np.ndarray, height: int, width: int) -> np.ndarray:
    return np.asarray(Image.fromarray(plane).resize((width, height), Image.Resampling.BILINEAR))
