"""Label maps in FreeSurfer's numbers, as maps of tissues on one grid."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage

from ugac_med.errors import ScanError, UserError
from ugac_med.io.discovery import find_scans
from ugac_med.io.scan import Scan, Unusable
from ugac_med.simulation.tissues import T
from ugac_med.volume import Volume

GRID = (224, 248, 200)  # (Z, Y, X) voxels of 1 mm, towards the top, the front and the right
BRAIN_TOP = (196, 114, 100)  # the voxel for the brain's top, above the middle of its extent
BRAIN_LITRES = (0.2, 3.0)
MOST_MAPS = 150  # each takes 11 MB, and their voxels are counted in 31 bits

# 165, 258 and 259 are FreeSurfer's. Those from 502 are SynthSeg's, and were judged by eye.
LABELS = {
    T.AIR: (0,),
    T.WHITE: (2, 41, 85, *range(251, 256), *range(3000, 5003)),
    T.PLAQUE: (25, 57, 77, 78, 79),
    T.STEM: (7, 46, 16, 28, 60, 173, 174, 175),
    T.CORTEX: (3, 42, 17, 53, 18, 54, 80, *range(1000, 3000)),
    T.CEREBELLUM: (8, 47),
    T.CAUDATE: (11, 50, 26, 58),
    T.PUTAMEN: (12, 51),
    T.PALLIDUM: (13, 52),
    T.THALAMUS: (9, 48, 10, 49),
    T.PLEXUS: (30, 62, 31, 63, 136, 137, 163, 164),
    T.VENTRICLE: (4, 43, 5, 44, 14, 15, 72),
    T.OUTER_FLUID: (24,),
    T.VEIN: (514,),
    T.ARTERY: (502,),
    T.NERVE: (512, 530),
    T.EYE: (259, 506),
    T.MUCOSA: (509,),
    T.MUSCLE: (258, 507),  # with the fat in it
    T.SKIN: (508, 511),  # the eye's muscles look like it, and must not be taken for fat
    T.BONE: (165, 515),
    T.MARROW: (516,),
}
UNKNOWN = 255


def read_label_maps(folder: Path) -> Iterator[np.ndarray]:
    """The tissues of each map in a folder, on GRID."""
    found = find_scans(folder)
    for item in found:
        if isinstance(item, Unusable):
            raise UserError(f"The label map {item.path} cannot be used. {item.reason}")
    if not 0 < len(found) <= MOST_MAPS:
        raise UserError(
            f"{folder} holds {len(found)} label maps. Give a folder with 1 to {MOST_MAPS} NIfTI "
            "files of FreeSurfer or SynthSeg labels."
        )
    for scan in (item for item in found if isinstance(item, Scan)):
        try:
            yield on_grid(scan.read())
        except ScanError as error:
            raise UserError(f"The label map {scan.path} cannot be used. {error}") from error


def on_grid(labels: Volume) -> np.ndarray:
    tissues = _tissues(labels.voxels)
    brain = apply_affine(labels.affine, np.argwhere((tissues > T.AIR) & (tissues < T.SULCUS)))
    litres = 1e-6 * len(brain) * abs(np.linalg.det(labels.affine))
    if not (tissues == T.WHITE).any() or not (tissues == T.CORTEX).any():
        raise ScanError("It lacks white matter (2 and 41) or cortex (3 and 42).")
    if not BRAIN_LITRES[0] < litres < BRAIN_LITRES[1]:
        raise ScanError(f"Its brain measures {litres:.2g} litres. Check its voxel size and units.")
    low, high = brain.min(axis=0), brain.max(axis=0)
    to_world = np.eye(4)[:, [2, 1, 0, 3]]
    to_world[:3, 3] = np.append((low + high)[:2] / 2, high[2]) - BRAIN_TOP[::-1]
    # The nudge keeps a position half way between two voxels from rounding two ways.
    to_world[:3, 3] += 0.01
    to_voxels = np.linalg.inv(labels.affine) @ to_world
    return ndimage.affine_transform(tissues, to_voxels, output_shape=GRID, order=0)


def _tissues(labels: np.ndarray) -> np.ndarray:
    table = np.full(2**13, UNKNOWN, np.uint8)
    for tissue, numbers in LABELS.items():
        table[list(numbers)] = tissue
    whole = labels.clip(0, len(table) - 1).astype(np.int16)
    tissues = table[whole]
    strange = (tissues == UNKNOWN) | (whole != labels)
    if strange.any():
        examples = ", ".join(f"{value:g}" for value in np.unique(labels[strange])[:3])
        raise ScanError(f"It holds values that are no known FreeSurfer labels, such as {examples}.")
    return tissues
