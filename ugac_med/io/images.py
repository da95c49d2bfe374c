"""A scan in whatever form a program holds it, as a checked volume."""

import os
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from nibabel.spatialimages import SpatialImage

from ugac_med.errors import ScanError, UserError
from ugac_med.exams import find_exams
from ugac_med.exams.entry import USED_ANYWAY
from ugac_med.findings import Kind
from ugac_med.io.checks import checked_volume
from ugac_med.io.nifti import from_image
from ugac_med.io.other_formats import from_itk
from ugac_med.io.scan import Scan, Unusable
from ugac_med.volume import LPS_TO_RAS, Volume

NAMES_SHOWN = 5
UNPLACED = Kind(
    "default_affine",
    "warning",
    "Its affine is MetaTensor's default, so it was taken to have voxels of 1 mm in RAS.",
)


def as_volume(image: Any, affine: Any = None, *, domain: str | None = None) -> Volume:
    """Raises ScanError if it is no usable scan.

    Args:
        image: the path of a scan's file, or of a DICOM folder or zip archive; a nibabel image, a
            SimpleITK image or a MONAI MetaTensor; or an (I, J, K) array or tensor.
        affine: for an array alone: (4, 4), from its indices to RAS millimetres.
        domain: for a path: the contrast that is wanted. It picks one of several scans, and warns
            of a single scan that is of another.
    """
    itk = sys.modules.get("SimpleITK")  # whoever holds such an image has imported it
    if isinstance(image, str | os.PathLike):
        read: Callable[[Any], Volume] = partial(_from_path, domain=domain)
    elif isinstance(image, SpatialImage):
        read = from_image
    elif itk and isinstance(image, itk.Image):
        read = from_itk
    elif hasattr(image, "affine") and hasattr(image, "meta"):
        read = _from_meta_tensor
    else:
        return _from_array(image, affine)
    if affine is not None:
        raise UserError("Give an affine with a plain array alone: this input has its own.")
    return read(image)


def _from_array(image: Any, affine: Any) -> Volume:
    if not hasattr(image, "__array__"):
        raise ScanError(
            "Expected a path, a nibabel or SimpleITK image, a MetaTensor, or an array with its "
            f"affine, but got {type(image).__name__}."
        )
    if affine is None:
        raise ScanError("An array needs its affine, from voxel indices to RAS millimetres.")
    return checked_volume(_array(image), _affine(affine))


def _from_path(given: str | os.PathLike[str], domain: str | None) -> Volume:
    if given == "":  # it would stand for the working folder
        raise UserError("The path of the scan is empty.")
    path = Path(os.path.expanduser(given))  # noqa: PTH111 - Path's raises on an unknown user
    found = find_exams(path, contrasts=[domain] if domain else [], allow_output=True).entries
    if not found:
        raise ScanError(f"There is no scan in {path}.")
    # A broken scan counts, so that another is never taken in its place.
    scans = [e for e in found if isinstance(e.found, Scan) or e.found.status == "failed"] or found
    if domain and len(scans) > 1:
        scans = [entry for entry in scans if not entry.choice_as(domain).refusal]
    if not scans:
        raise ScanError(f"None of the scans in {path} is {domain}. See why with ugac-med inspect.")
    scan = scans[0].found
    if isinstance(scan, Unusable) and (len(scans) == 1 or scan.status == "skipped"):
        raise ScanError(scan.reason)
    if isinstance(scan, Unusable) or len(scans) > 1:
        names = ", ".join(e.found.name or e.found.path.name for e in scans[:NAMES_SHOWN])
        raise ScanError(
            f"{path} holds {len(scans)} scans, not one: {names}{', …' * (len(scans) > NAMES_SHOWN)}"
            ". Give the file or folder of one, or translate them all with ugac-med translate."
        )
    volume = scan.read()
    if not domain:
        return volume
    choice = scans[0].choice_as(domain)
    doubts = (USED_ANYWAY(why=choice.refusal),) if choice.refusal else choice.findings
    return replace(volume, warnings=(*doubts, *volume.warnings))


def _from_meta_tensor(image: Any) -> Volume:
    if getattr(image, "pending_operations", None):
        raise ScanError("The MetaTensor has lazy transforms that are not applied yet. Apply them.")
    voxels, affine = _array(image), _array(image.affine)
    while voxels.ndim > 3 and len(voxels) == 1:  # a batch of one, and the channel
        voxels = voxels[0]
    affine = _affine(affine[0] if affine.shape == (1, 4, 4) else affine)
    space = image.meta.get("space", "RAS")
    space = space[0] if isinstance(space, list) else space
    if space not in ("RAS", "LPS"):
        raise ScanError(f"The MetaTensor's space is {space}, not RAS or LPS.")
    volume = checked_volume(voxels, LPS_TO_RAS @ affine if space == "LPS" else affine)
    if np.array_equal(affine, np.eye(4)):
        return replace(volume, warnings=(UNPLACED(), *volume.warnings))
    return volume


def _array(values: Any) -> np.ndarray:
    if hasattr(values, "detach"):  # a tensor may be on a GPU, or of a type that NumPy lacks
        values = values.detach().cpu()
        values = values.float() if values.is_floating_point() and values.itemsize < 4 else values
    return np.asarray(values)


def _affine(given: Any) -> np.ndarray:
    affine = _array(given)
    is_matrix = affine.shape == (4, 4) and affine.dtype.kind in "iuf"
    if not is_matrix or not np.allclose(affine[3], (0, 0, 0, 1)):
        raise ScanError("Its affine must be 4 × 4 numbers, with 0, 0, 0, 1 as the last row.")
    return affine
