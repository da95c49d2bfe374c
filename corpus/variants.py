"""A person's scans as other studies would have them: stripped, or with dimmer fat."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy import ndimage

from ugac_med.data.alignment import find_motion, onto
from ugac_med.masks import filled
from ugac_med.transforms.head import head_mask
from ugac_med.transforms.white_matter import white_matter_level
from ugac_med.volume import Volume

Scans = Mapping[str, Volume]  # by contrast

BRAIN_LEVELS = {"t1": (0.55, 1.4), "t2": (0.65, 2.2), "flair": (0.65, 2.4)}  # of white matter
BRIDGE_MM = 3.0  # an erosion by this parts the brain from the scalp
SULCUS_MM = 9.0  # a closing by this takes in the fluid between the gyri
FAT_FROM, FAT_SLOPE = 1.15, 0.2  # of white matter: a spin echo's 2.6 becomes a gradient echo's 1.4


def on_one_grid(scans: Scans) -> Scans:
    """That of the last scan. Each has white matter at 1."""
    *others, (last, fixed) = ((name, _scaled(scan)) for name, scan in scans.items())
    moved = {name: onto(scan, fixed, find_motion(scan, fixed)) for name, scan in others}
    on_grid = {name: replace(fixed, voxels=np.nan_to_num(each)) for name, each in moved.items()}
    return on_grid | {last: fixed}


def stripped(scans: Scans, margin_mm: float) -> Scans:
    """The brain and a margin around it, on one grid."""
    scans = on_one_grid(scans)
    spacing = next(iter(scans.values())).spacing

    def distance_to(mask: np.ndarray) -> np.ndarray:
        return ndimage.distance_transform_edt(~mask, spacing)

    def like_brain(name: str) -> np.ndarray:
        smooth = ndimage.gaussian_filter(_scaled(scans[name]).voxels, 0.8 / spacing)
        return (smooth > BRAIN_LEVELS[name][0]) & (smooth < BRAIN_LEVELS[name][1])

    pieces, _ = ndimage.label(distance_to(~np.all(list(map(like_brain, scans)), 0)) > BRIDGE_MM)
    core = pieces == np.bincount(pieces[pieces > 0]).argmax()
    swollen = distance_to(core) <= BRIDGE_MM + SULCUS_MM
    brain = filled((distance_to(~swollen) > SULCUS_MM - margin_mm).T).T
    return {name: replace(scan, voxels=scan.voxels * brain) for name, scan in scans.items()}


def with_dim_fat(t1: Volume) -> Volume:
    """No T2 tells how bright a T1 will show fat, so a model should give one look for all."""
    voxels = _scaled(t1).voxels
    return replace(t1, voxels=np.minimum(voxels, FAT_FROM + FAT_SLOPE * (voxels - FAT_FROM)))


def _scaled(scan: Volume) -> Volume:
    white = white_matter_level(scan.voxels, head_mask(scan.voxels), scan.affine)
    return replace(scan, voxels=scan.voxels / white)
