"""A person's scans as other studies would have them: stripped, or in thick slices."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from nibabel.affines import from_matvec
from scipy import ndimage

from ugac_med.data.alignment import find_motion, onto
from ugac_med.masks import filled
from ugac_med.transforms.head import head_mask
from ugac_med.transforms.white_matter import white_matter_level
from ugac_med.volume import Volume

Scans = Mapping[str, Volume]  # by contrast

BRAIN_LEVELS = {"t1": (0.55, 1.4), "t2": (0.65, 2.2), "flair": (0.65, 2.4)}  # of white matter
PLANES = ("sagittal", "coronal", "axial")
BRIDGE_MM = 3.0  # an erosion by this parts the brain from the scalp
SULCUS_MM = 9.0  # a closing by this takes in the fluid between the gyri
FAT_FROM, FAT_SLOPE = 1.15, 0.2  # of white matter: a spin echo's 2.6 becomes a gradient echo's 1.4


def of(session: str, number: int, scans: Scans) -> dict[str, Scans]:
    """By name. The IXI people take turns at the kinds."""
    margin_mm = 0.5 + number % 4
    if session.startswith("mslong"):  # their FLAIRs show no fat, which a model must not learn
        return {"stripped": stripped(on_one_grid(scans), margin_mm)}
    if session.startswith("mscross"):
        return {name: thick(scans, axis, 3) for axis, name in enumerate(PLANES)}
    if number % 3 == 0 and session.startswith("IXI"):
        return {"stripped": stripped(scans, margin_mm)}
    axis = 2 if number % 3 == 1 else number % 2
    return {PLANES[axis]: thick(scans, axis, 4 + number // 6 % 3)}


def on_one_grid(scans: Scans) -> Scans:
    """That of the last scan. Each has white matter at 1."""
    *others, (last, fixed) = ((name, _scaled(scan)) for name, scan in scans.items())
    moved = {name: onto(scan, fixed, find_motion(scan, fixed)) for name, scan in others}
    on_grid = {name: replace(fixed, voxels=np.nan_to_num(each)) for name, each in moved.items()}
    return on_grid | {last: fixed}


def stripped(scans: Scans, margin_mm: float) -> Scans:
    """Of scans on one grid, the brain and a margin around it."""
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


def thick(scans: Scans, axis: int, count: int) -> Scans:
    """The mean of every `count` slices along `axis`."""
    steps = np.where(np.arange(3) == axis, count, 1)

    def averaged(scan: Volume) -> Volume:
        slices = np.moveaxis(scan.voxels, axis, 0)
        means = slices[: len(slices) // count * count].reshape(-1, count, *slices.shape[1:]).mean(1)
        affine = scan.affine @ from_matvec(np.eye(3) * steps, (steps - 1) / 2)
        return Volume(np.moveaxis(means, 0, axis), affine)

    return {name: averaged(scan) for name, scan in scans.items()}


def with_dim_fat(t1: Volume) -> Volume:
    """No T2 tells how bright a T1 will show fat, so a model should give one look for all."""
    voxels = _scaled(t1).voxels
    return replace(t1, voxels=np.minimum(voxels, FAT_FROM + FAT_SLOPE * (voxels - FAT_FROM)))


def _scaled(scan: Volume) -> Volume:
    white = white_matter_level(scan.voxels, head_mask(scan.voxels), scan.affine)
    return replace(scan, voxels=scan.voxels / white)
