"""The few slices of a scan that stand for its brain, whatever the plane of its slices."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from nibabel.orientations import apply_orientation, io_orientation

SAMPLED_SLICES = 6
CROWN_MM = 110  # from the top of the head: below it lie the jaw and the neck
WIDE_SLICE, WIDE_MM = 0.7, 75  # of the largest area there, and how far down such slices count
CENTRAL_SLICE = 0.8  # of the largest area, among sagittal or coronal slices


@dataclass(frozen=True)
class Sampled:
    """Make it with `Sampled.of`.

    Attributes:
        which: the slices' indices. Axial ones run from the lowest.
        head: the mask in these slices, without the jaw and the neck.
        length_mm: the longer of the head's width and its depth.
        height_mm: what the scan covers of it, from foot to head.
    """

    which: np.ndarray
    head: np.ndarray
    is_axial: bool
    length_mm: float
    height_mm: float

    @classmethod
    def of(cls, head: np.ndarray, affine: np.ndarray) -> Self:
        """`head` is a (Z, Y, X) mask, and `affine` takes X, Y and Z to the world."""
        crown = head.copy()
        view, spacing = upright(crown.T, affine)
        areas = np.array([np.count_nonzero(plane) for plane in view.T])
        height_mm = np.count_nonzero(areas) * spacing[2]
        top = np.flatnonzero(areas > 0.25 * areas.max())[-1]
        lowest = max(int(np.floor(top - CROWN_MM / spacing[2])) + 1, 0)
        areas[:lowest], view[..., :lowest] = 0, False
        wide = np.flatnonzero(areas >= WIDE_SLICE * areas.max())
        which = _spread(wide[wide >= wide[-1] - WIDE_MM / spacing[2]])
        outline = np.nonzero(view[..., which].any(axis=2))
        length_mm = max((np.ptp(each) + 1) * mm for each, mm in zip(outline, spacing, strict=False))
        axis, sign = io_orientation(affine)[2]
        if axis != 2:
            areas = np.array([np.count_nonzero(plane) for plane in crown])
            which = _spread(np.flatnonzero(areas >= CENTRAL_SLICE * areas.max()))
        elif sign < 0:
            which = len(head) - 1 - which
        return cls(which, crown[which], bool(axis == 2), float(length_mm), float(height_mm))


def upright(voxels: np.ndarray, affine: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A view of (X, Y, Z) voxels whose axes run to the right, front and top; and its spacing."""
    axes = io_orientation(affine)
    spacing = np.linalg.norm(affine[:3, :3], axis=0)
    return apply_orientation(voxels, axes), spacing[np.argsort(axes[:, 0])]


def _spread(indices: np.ndarray) -> np.ndarray:
    return indices[np.unique(np.linspace(0, len(indices) - 1, SAMPLED_SLICES).astype(int))]
