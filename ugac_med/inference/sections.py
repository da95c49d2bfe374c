"""The few slices of a scan that stand for its brain, whatever their plane and their pixels."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from nibabel.orientations import apply_orientation, io_orientation
from scipy import ndimage
from torch.nn import functional

from ugac_med.transforms.head import head_mask
from ugac_med.volume import Volume

COUNT = 6
STACK = 1.7  # slices this many times as thick as their pixels are kept. Other scans are cut axially
HUMAN_MM = (150, 230)  # any other head is zoomed to such a length, so that one measure suits all
CROWN_MM = 110  # from the top of the head: below it lie the jaw and the neck
WIDE_SLICE, WIDE_MM = 0.7, 75  # of the largest area there, and how far down such slices count
CENTRAL_SLICE = 0.8  # of the largest area, among sagittal or coronal slices
SCALP_MM = 21.5  # with the skull, which look alike in every contrast
MARGIN_MM = 40  # of air that is kept around the head
PIXEL_MM = 2  # of `coarse`


@dataclass(frozen=True)
class Sections:
    """Make it with `Sections.of`. Arrays are (slices, rows, columns), and typical brain is 1.

    Attributes:
        stored: the slices as the scan has them.
        fine, coarse: around the head, in pixels of 1 mm and of PIXEL_MM.
        head, brain: masks of `coarse`. The brain is what lies deep in the upper head.
        stored_mm: the size of the scan's own pixels, among those of `fine`.
        length_mm: the longer of the head's width and its depth.
        places: (3, …) of the pixels of `coarse`, in decimetres.
    """

    stored: np.ndarray
    fine: np.ndarray
    coarse: np.ndarray
    head: np.ndarray
    brain: np.ndarray
    places: np.ndarray
    stored_mm: float
    length_mm: float
    is_axial: bool

    @classmethod
    def of(cls, volume: Volume) -> Self:
        """Raises ScanError if it has one value throughout."""
        voxels, spacing = upright(volume)
        axis = int(spacing.argmax()) if spacing.max() >= STACK * np.median(spacing) else 2
        head = np.moveaxis(head_mask(np.moveaxis(voxels, axis, 2)), 2, axis)
        which, length_mm = _crown(head, spacing)
        if axis != 2:
            areas = np.array([np.count_nonzero(plane) for plane in np.moveaxis(head, axis, 0)])
            which = _spread(np.flatnonzero(areas >= CENTRAL_SLICE * areas.max()))
        stored, head = (np.moveaxis(each, axis, 0)[which] for each in (voxels, head))

        spacing = spacing * np.clip(length_mm, *HUMAN_MM) / length_mm
        pixel = np.delete(spacing, axis)
        (box,) = ndimage.find_objects(head.any(axis=0).view(np.uint8))
        margins = np.ceil(MARGIN_MM / pixel).astype(int)
        box = [slice(max(s.start - m, 0), s.stop + m) for s, m in zip(box, margins, strict=True)]
        size = np.ceil(stored[0, *box].shape * pixel / PIXEL_MM).astype(int)
        fine, coarse = (_resized(stored[:, *box], size * n) for n in (PIXEL_MM, 1))
        head = _resized(head[:, *box], size) >= 0.4

        depth = np.stack([ndimage.distance_transform_edt(np.pad(s, 1))[1:-1, 1:-1] for s in head])
        if axis == 2:  # the base of the skull reaches into the lowest slices
            depth[: len(depth) // 3] = 0
        brain = depth >= min(SCALP_MM / PIXEL_MM, depth.max() / 2)
        level = max(np.median(coarse[brain]), 0.01 * np.abs(coarse).max())
        steps = (which * spacing[axis], *(np.arange(side) * PIXEL_MM for side in size))
        places = np.stack(np.meshgrid(*steps, indexing="ij")) / 100
        images = stored, fine / level, coarse / level
        return cls(*images, head, brain, places, pixel.max(), length_mm, axis == 2)

    def finely(self, mask: np.ndarray) -> np.ndarray:
        """A mask of `coarse`, for `fine`."""
        return mask.repeat(PIXEL_MM, axis=1).repeat(PIXEL_MM, axis=2)

    def local_mean(self, among: np.ndarray, mm: float) -> np.ndarray:
        """Of `coarse`, within each slice."""
        weights = blurred(among.astype(np.float32), mm / PIXEL_MM)
        return blurred(self.coarse * among, mm / PIXEL_MM) / np.maximum(weights, 1e-3)


def upright(volume: Volume) -> tuple[np.ndarray, np.ndarray]:
    """A view of the voxels whose axes run to the right, front and top; and its spacing."""
    axes = io_orientation(volume.affine)
    return apply_orientation(volume.voxels, axes), volume.spacing[np.argsort(axes[:, 0])]


def blurred(slices: np.ndarray, pixels: float) -> np.ndarray:
    return ndimage.gaussian_filter(slices, pixels, axes=(1, 2), truncate=2.5)


def _crown(head: np.ndarray, spacing: np.ndarray) -> tuple[np.ndarray, float]:
    """Clears the jaw and the neck of an upright mask. Gives the wide slices, and their length."""
    areas = np.array([np.count_nonzero(plane) for plane in head.T])
    top = np.flatnonzero(areas > 0.25 * areas.max())[-1]
    lowest = max(int(np.floor(top - CROWN_MM / spacing[2])) + 1, 0)
    areas[:lowest], head[..., :lowest] = 0, False
    wide = np.flatnonzero(areas >= WIDE_SLICE * areas.max())
    which = _spread(wide[wide >= wide[-1] - WIDE_MM / spacing[2]])
    outline = np.nonzero(head[..., which].any(axis=2))
    return which, float(max((np.ptp(outline, axis=1) + 1) * spacing[:2]))


def _spread(indices: np.ndarray) -> np.ndarray:
    return indices[np.unique(np.linspace(0, len(indices) - 1, COUNT).astype(int))]


def _resized(slices: np.ndarray, size: np.ndarray) -> np.ndarray:
    planes = torch.from_numpy(slices.astype(np.float32))[None]
    return functional.interpolate(planes, size.tolist(), mode="bicubic", antialias=True)[0].numpy()
