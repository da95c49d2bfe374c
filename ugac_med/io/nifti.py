"""Between nibabel's images and volumes. Of a header, only the geometry is ever carried over."""

import itertools
import zlib
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from isal import igzip
from nibabel.affines import apply_affine
from nibabel.spatialimages import HeaderDataError

from ugac_med.errors import ScanError
from ugac_med.findings import Kind
from ugac_med.io.atomic import atomic_path
from ugac_med.io.checks import check_affine, check_shape, check_voxel_type, finite_voxels
from ugac_med.volume import Volume

GZIP_LEVEL = 1  # of ISA-L, which packs floats as well as zlib and several times as fast
FORMS_AGREE_MM = 0.1
DISPLAY_PERCENTILES = (0.5, 99.5)
DISPLAY_SAMPLES = 200_000
READ_ERRORS = (OSError, EOFError, ValueError, OverflowError, zlib.error, HeaderDataError)

GEOMETRY_FIELDS = (
    *("dim", "pixdim", "xyzt_units", "qform_code", "sform_code"),
    *("quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
    *("srow_x", "srow_y", "srow_z"),
)
SPATIAL_UNIT_BITS = 0b111
MILLIMETRES_BY_UNIT_CODE = {1: 1000.0, 3: 0.001}  # metres and microns; unknown counts as mm

NO_FORM = Kind(
    "no_orientation",
    "warning",
    "It has neither a qform nor an sform, so its slices were assumed to be axial.",
)
DAMAGED_QFORM = Kind("damaged_qform", "warning", "Its qform is damaged; the sform was used.")
FORMS_DIFFER = Kind(
    "forms_differ",
    "warning",
    "Its qform and sform disagree by up to {mm:.1f} mm; the sform was used.",
)


def from_image(image: Any) -> Volume:
    """The checked volume in a nibabel image. Raises ScanError."""
    if not isinstance(image, nib.spatialimages.SpatialImage):
        raise ScanError(f"Expected a nibabel image, but got {type(image).__name__}.")
    check_shape(image.shape)
    check_voxel_type(image.dataobj.dtype)  # type: ignore[attr-defined]
    if isinstance(image, nib.Nifti1Pair):
        # An image in memory may have had its affine changed since its header was made.
        header = type(image)(image.dataobj, image.affine, image.header).header
    else:
        header = nib.Nifti1Image(image.dataobj, image.affine, dtype=np.float32).header
    return from_header(header, image.dataobj)


def from_header(header: nib.Nifti1Header, data: Any) -> Volume:
    """The checked volume of a header and its array or array proxy."""
    affine = affine_in_millimetres(header)
    try:
        with np.errstate(over="ignore"):
            stored = np.asarray(data, dtype=np.float32)
    except READ_ERRORS as error:
        raise ScanError("Its voxels cannot be read: the file is truncated or damaged.") from error
    voxels, warnings = finite_voxels(stored.reshape(stored.shape[:3]))
    return Volume(voxels, affine, warnings + _geometry_warnings(header), _geometry_alone(header))


def to_image(volume: Volume) -> nib.Nifti1Image:
    """A float32 image with the geometry of the volume's input, and nothing else of its header."""
    voxels = np.asarray(volume.voxels, dtype=np.float32)
    header = volume.geometry
    if header is None:
        image = nib.Nifti1Image(voxels, volume.affine)
        image.set_sform(volume.affine, code="scanner")
        image.set_qform(volume.affine, code="scanner", update_affine=False)
        image.header.set_xyzt_units("mm")
        return image
    image_type = nib.Nifti2Image if isinstance(header, nib.Nifti2Header) else nib.Nifti1Image
    return image_type(voxels.reshape(header.get_data_shape()), header.get_best_affine(), header)


def write_nifti(volume: Volume, path: Path, description: str = "", *, int16: bool = False) -> None:
    """Write atomically, gzipped if the name ends in .gz. Equal volumes give equal bytes."""
    image = _as_int16(to_image(volume)) if int16 else to_image(volume)
    image.header["cal_min"], image.header["cal_max"] = display_range(volume.voxels)
    image.header["descrip"] = description
    with atomic_path(path) as temporary, temporary.open("wb") as file:
        if path.suffix.lower() == ".gz":
            with igzip.IGzipFile("", "wb", GZIP_LEVEL, file, mtime=0) as compressed:
                image.to_stream(compressed)
        else:
            image.to_stream(file)


def display_range(voxels: np.ndarray) -> tuple[float, float]:
    """The values that a viewer should draw black and white. A few bright voxels do not count."""
    step = max(1, round((voxels.size / DISPLAY_SAMPLES) ** (1 / 3)))
    low, high = np.percentile(voxels[::step, ::step, ::step], DISPLAY_PERCENTILES)
    if high <= low:
        low, high = voxels.min(), voxels.max()
    return float(low), float(high if high > low else low + 1)


def _as_int16(image: nib.Nifti1Image) -> nib.Nifti1Image:
    """With a slope and no intercept, so that 0 stays 0. What is positive stays so, as σ must."""
    voxels = np.asarray(image.dataobj)
    largest, limit = np.abs(voxels).max(), np.iinfo(np.int16).max
    fits = largest <= limit and (voxels == voxels.round()).all()
    slope = np.float32(1 if fits else largest / limit)
    stored = (voxels / slope).round().astype(np.int16)
    stored[(stored == 0) & (voxels > 0)] = 1
    scaled = type(image)(stored, image.affine, image.header, dtype=np.int16)
    scaled.header.set_slope_inter(slope, 0)
    return scaled


def affine_in_millimetres(header: nib.Nifti1Header) -> np.ndarray:
    """The sform, else the qform, else the voxel sizes; checked."""
    try:
        affine = np.array(header.get_best_affine(), dtype=np.float64)
    except (ValueError, HeaderDataError) as error:
        raise ScanError("Its qform is damaged, and it has no sform.") from error
    affine[:3] *= _millimetres_per_unit(header)
    check_affine(affine, header.get_data_shape())
    return affine


def _millimetres_per_unit(header: nib.Nifti1Header) -> float:
    return MILLIMETRES_BY_UNIT_CODE.get(int(header["xyzt_units"]) & SPATIAL_UNIT_BITS, 1.0)


def _geometry_alone(header: nib.Nifti1Header) -> nib.Nifti1Header:
    geometry = nib.Nifti2Header() if isinstance(header, nib.Nifti2Header) else nib.Nifti1Header()
    for name in GEOMETRY_FIELDS:
        geometry[name] = header[name]
    geometry.set_data_dtype(np.float32)
    return geometry


def _geometry_warnings(header: nib.Nifti1Header) -> tuple[str, ...]:
    if not header["qform_code"] and not header["sform_code"]:
        return (NO_FORM(),)
    if not header["qform_code"] or not header["sform_code"]:
        return ()
    corners = list(itertools.product(*((0, size - 1) for size in header.get_data_shape()[:3])))
    try:
        offsets = apply_affine(header.get_qform() - header.get_sform(), corners)
    except (ValueError, HeaderDataError):
        return (DAMAGED_QFORM(),)
    distance = np.linalg.norm(offsets, axis=1).max() * _millimetres_per_unit(header)
    return () if distance <= FORMS_AGREE_MM else (FORMS_DIFFER(mm=float(distance)),)
