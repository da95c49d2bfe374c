"""IXI volumes, restacked from published JPEG slices."""

import io
from collections import defaultdict
from collections.abc import Iterator, Sequence

import nibabel as nib
import numpy as np
from PIL import Image
from scipy import ndimage

from corpus.clone import Clone

SLICE = r"(?i:ixi)/\w+/(?P<person>IXI[^_/]+)_(?P<z>\d+)_(?P<kind>t1|t2|input|target)\.jpg"
CONTRASTS = {"t1": "t1", "input": "t1", "t2": "t2", "target": "t2"}
# Assumed, as is the left-right direction: the slices state neither.
STEP_MM = (-0.9375, 0.9375, 1.2)
RELIABLE = (25, 230)  # grey values clear of the noise and of the clipping
BRIGHTEST = 1023

Slices = dict[int, tuple[Clone, str]]


def people(clones: Sequence[Clone]) -> Iterator[tuple[str, dict[str, nib.Nifti1Image]]]:
    """Each person's scans by contrast, cut to the slices that they share."""
    found: dict[str, dict[str, Slices]] = defaultdict(lambda: defaultdict(dict))
    for clone in clones:
        for match in clone.matching(SLICE):
            slices = found[match["person"]][CONTRASTS[match["kind"]]]
            slices.setdefault(int(match["z"]), (clone, match[0]))
    for person, scans in sorted(found.items()):
        depths = _longest_run(set.intersection(*map(set, scans.values())))
        yield person, {name: restack(_read(slices, depths)) for name, slices in scans.items()}


def restack(slices: np.ndarray) -> nib.Nifti1Image:
    """Undo the scaling of each of the (Z, Y, X) slices to its own maximum."""
    smooth = ndimage.uniform_filter(slices, (1, 5, 5))
    reliable = (smooth > RELIABLE[0]) & (smooth < RELIABLE[1])
    ratios = [1.0]
    for z in range(1, len(slices)):
        both = reliable[z - 1] & reliable[z]
        ratios.append(np.median(smooth[z - 1][both] / smooth[z][both]))
    voxels = (slices * np.cumprod(ratios, dtype=np.float32)[:, None, None]).T
    affine = np.diag([*STEP_MM, 1.0])
    affine[:3, 3] = -np.multiply(STEP_MM, np.subtract(voxels.shape, 1)) / 2
    image = nib.Nifti1Image(np.rint(voxels * (BRIGHTEST / voxels.max())).astype(np.int16), affine)
    image.header.set_xyzt_units("mm")
    return image


def _longest_run(depths: set[int]) -> list[int]:
    """A missing slice would put all the later ones in the wrong place."""
    ordered = np.array(sorted(depths))
    return max(np.split(ordered, np.flatnonzero(np.diff(ordered) > 1) + 1), key=len).tolist()


def _read(slices: Slices, depths: list[int]) -> np.ndarray:
    files: dict[int, bytes] = {}
    for clone in {slices[z][0] for z in depths}:
        own = [z for z in depths if slices[z][0] is clone]
        files.update(zip(own, clone.read(*(slices[z][1] for z in own)), strict=True))
    pictures = (Image.open(io.BytesIO(files[z])).convert("L") for z in depths)
    return np.stack([np.asarray(picture, dtype=np.float32) for picture in pictures])
