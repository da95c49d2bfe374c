"""Where a scan's names disagree, its voxels may decide."""

from collections.abc import Sequence

import numpy as np
from nibabel.orientations import apply_orientation, io_orientation
from scipy import ndimage

from ugac_med.errors import ScanError
from ugac_med.exams.names import MASK
from ugac_med.io.scan import Scan
from ugac_med.volume import Volume

MOST_LABELS = 16
VOXEL_MM = 2
BELOW_THE_TOP_MM = np.arange(25, 65, 4)  # where slices hold nothing but brain
SCALP_MM, SHADING_MM = 20, 15
FEWEST_VOXELS = 200


def decide(scan: Scan, rivals: Sequence[str]) -> str | None:
    """The one of `rivals` that it clearly is."""
    try:
        volume = scan.read()
    except ScanError:
        return None
    is_mask = len(np.unique(volume.voxels[::2, ::2])) <= MOST_LABELS
    left = [contrast for contrast in rivals if (contrast == MASK) == is_mask]
    if len(left) == 1:
        return left[0]
    shown = looks_like(volume) if set(left) <= {"t1", "t2", "flair"} else None
    return shown if shown in left else None


def looks_like(volume: Volume) -> str | None:
    """t1, t2 or flair, if it shows an adult's brain as one of those does, by two signs each.

    Fluid is bright in a T2 alone. Grey matter, which lies beside fluid, is darker than white
    matter in a T1 and brighter in a FLAIR. The limits lie between those of the training corpus.
    """
    voxels, inside, mm = _brain_slices(volume)
    if inside.sum() < FEWEST_VOXELS or (usual := np.median(voxels[inside])) <= 0:
        return None
    tissue = (inside & (voxels > 0.6 * usual)).astype(np.float32)
    total, weight = (
        ndimage.gaussian_filter(x, (0, *SHADING_MM / mm)) for x in (voxels * tissue, tissue)
    )
    level = voxels * weight / np.maximum(total, 1e-6 * usual)
    low, middle, high = np.percentile(level[inside], [10, 50, 90])
    bright_tail = (high - middle) / max(middle - low, 1e-6)
    if np.percentile(voxels[inside], 98) > 2 * usual:
        return "t2" if bright_tail > 1.6 and low > 0.5 * middle else None
    to_fluid = _depth(level > 0.7, mm)
    grey, white = level[inside & (to_fluid > 2.5) & (to_fluid < 5)], level[inside & (to_fluid > 7)]
    if min(grey.size, white.size) < FEWEST_VOXELS:
        return None
    grey_to_white = np.median(grey) / np.median(white)
    if grey_to_white < 0.99 and bright_tail < 0.65:
        return "t1"
    return "flair" if grey_to_white > 1.02 and bright_tail > 0.7 else None


def _brain_slices(volume: Volume) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Some axial slices as (slice, x, y), where their brain is, and their pixel's size in mm."""
    orientation = io_orientation(volume.affine)
    spacing = volume.spacing[np.argsort(orientation[:, 0])]
    step = np.maximum(np.round(VOXEL_MM / spacing), 1).astype(int)
    voxels = apply_orientation(volume.voxels, orientation)[:: step[0], :: step[1], :: step[2]]
    voxels, mm = np.moveaxis(voxels, 2, 0), spacing * step
    solid = voxels > 0.3 * voxels[voxels >= voxels.mean()].mean()
    area = solid.sum(axis=(1, 2))
    top = np.flatnonzero(area >= 0.3 * area.max())[-1]
    slices = np.unique((top - BELOW_THE_TOP_MM / mm[2]).clip(0).astype(int))
    head = [
        ndimage.binary_fill_holes(ndimage.binary_closing(s, iterations=3)) for s in solid[slices]
    ]
    return voxels[slices], _depth(np.stack(head), mm[:2]) > SCALP_MM, mm[:2]


def _depth(masks: np.ndarray, mm: np.ndarray) -> np.ndarray:
    return np.stack([ndimage.distance_transform_edt(mask, mm) for mask in masks])
