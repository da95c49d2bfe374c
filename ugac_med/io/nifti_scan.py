"""NIfTI files on disk: single or paired, gzipped or not, whatever their names claim."""

import gzip
import logging
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.arrayproxy import ArrayProxy

from ugac_med.errors import ScanError
from ugac_med.findings import Kind
from ugac_med.io import bids, nifti
from ugac_med.io.checks import check_shape, check_voxel_type
from ugac_med.io.packed import GZIP_MAGIC
from ugac_med.io.scan import EARLIER_OUTPUT, OUTPUT_MARK, Scan, Unusable
from ugac_med.volume import Volume

NIFTI_EXTENSION = re.compile(r"\.(nii|hdr|img)(\.gz)?\Z", re.IGNORECASE)
MAX_GZIP_RATIO = 1032  # what deflate can reach, so a header that needs more is lying
NO_VOXEL_SIZE = Kind(
    "no_voxel_size", "warning", "Its header gives a voxel size of 0, which was read as 1."
)

# nibabel would print each repair of a header. Those that matter become warnings instead.
_repairs_log = logging.Logger("nifti repairs", logging.CRITICAL + 1)


@dataclass(frozen=True, kw_only=True, eq=False)
class NiftiScan(Scan):
    """`files` is one file, or a header and its image."""

    def read(self) -> Volume:
        header, header_warnings = _read_header(self.files)
        with opened(self.files[-1]) as stream:
            voxels = ArrayProxy(stream, header, mmap=False)
            volume = nifti.from_header(_as_nifti(header, self.path), voxels)
            # gzip compares its checksum only at the end, which nibabel never reaches.
            while stream.read(1 << 20):
                pass
        return replace(volume, warnings=volume.warnings + header_warnings)


def stem_and_kind(path: Path) -> tuple[str, str]:
    """The name without its extension, and nii, hdr, img or the empty string."""
    extension = NIFTI_EXTENSION.search(path.name)
    return (path.name[: extension.start()], extension[1].lower()) if extension else (path.name, "")


def find_nifti_scan(files: tuple[Path, ...], *, allow_output: bool = False) -> Scan | Unusable:
    """Judge one file, or a header and its image, without reading the voxels."""
    name, _ = stem_and_kind(files[0])
    acquisition = bids.read_acquisition(files[0].parent, name)
    try:
        header, _ = _read_header(files)
        if not allow_output and header["descrip"].item().startswith(OUTPUT_MARK.encode()):
            return Unusable(files[0], "skipped", EARLIER_OUTPUT, name)
        affine = nifti.affine_in_millimetres(_as_nifti(header, files[0]))
    except ScanError as error:
        return Unusable.because(error, files[0], name, acquisition)
    return NiftiScan(
        files=files,
        name=name,
        shape=header.get_data_shape()[:3],
        spacing=tuple(np.linalg.norm(affine[:3, :3], axis=0)),
        acquisition=acquisition,
    )


def is_earlier_output(path: Path) -> bool:
    found = find_nifti_scan((path,))
    return isinstance(found, Unusable) and found.reason == EARLIER_OUTPUT


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    """The file's content, unpacked if need be. Whatever goes wrong in reading is a ScanError."""
    try:
        with path.open("rb") as file:
            packed = file.peek(2).startswith(GZIP_MAGIC) and not _is_bare_image(path)
            yield gzip.GzipFile(fileobj=file) if packed else file
    except nifti.READ_ERRORS as error:
        cause = getattr(error, "strerror", None) or "the file is truncated or damaged"
        raise ScanError(f"It cannot be read: {cause}.") from error


def _is_bare_image(path: Path) -> bool:
    """An .img file starts with voxels, which may look like anything."""
    return path.suffix.lower() == ".img"


def _read_header(files: tuple[Path, ...]) -> tuple[Any, tuple[str, ...]]:
    """The checked header, with warnings. Extensions are never read: they can be of any size."""
    with opened(files[0]) as stream:
        header = _parse_header(stream.read(nib.Nifti2Header.sizeof_hdr))
    if not 0 < header["dim"][0] <= 7:
        raise ScanError("The header is damaged: it gives no valid number of dimensions.")
    sized_by_pixdim = not (isinstance(header, nib.Nifti1Header) and header["sform_code"])
    lacks_voxel_size = sized_by_pixdim and not header["pixdim"][1:4].all()
    try:
        header.check_fix(logger=_repairs_log)
        check_shape(header.get_data_shape())
        header.get_slope_inter()
        if len(files) == 1:  # the standard's reading of an offset that points into the header
            header.set_data_offset(max(header.get_data_offset(), header.single_vox_offset))
        _check_length(header, files[-1])
    except nifti.READ_ERRORS as error:
        raise ScanError(f"The header is damaged: {error}.") from error
    except AttributeError as error:
        raise ScanError("It is an Analyze header without its .img file.") from error
    check_voxel_type(header.get_data_dtype())
    unoriented = not isinstance(header, nib.Nifti1Header) and not _spm_matrix(files[0]).is_file()
    return header, (nifti.NO_FORM(),) * unoriented + (NO_VOXEL_SIZE(),) * lacks_voxel_size


def _parse_header(block: bytes) -> Any:
    if not block:
        raise ScanError("The file is empty.")
    for header_type in (nib.Nifti2Header, nib.Nifti1Header, nib.Spm2AnalyzeHeader):
        if header_type.may_contain_header(block):
            return header_type(block[: header_type.sizeof_hdr], check=False)
    raise ScanError("It has no NIfTI header: the file is truncated, damaged or of another format.")


def _check_length(header: Any, path: Path) -> None:
    voxel_bytes = math.prod(header.get_data_shape()) * header.get_data_dtype().itemsize
    needed = header.get_data_offset() + voxel_bytes
    with opened(path) as stream:
        size = path.stat().st_size
        capacity = size * MAX_GZIP_RATIO if isinstance(stream, gzip.GzipFile) else size
    if capacity < needed:
        raise ScanError(f"It is truncated: {size} bytes cannot hold the {needed} that it claims.")


def _as_nifti(header: Any, path: Path) -> nib.Nifti1Header:
    """SPM places an Analyze image by the matrix beside it, or else by the origin in its header."""
    if isinstance(header, nib.Nifti1Header):
        return header
    affine = header.copy().get_best_affine()  # nibabel moves the origin each time it is asked
    if (matrix := _spm_matrix(path)).is_file():
        files = {"header": path, "image": path, "mat": matrix}  # the voxels are not read
        try:
            holders = {kind: nib.FileHolder(str(file)) for kind, file in files.items()}
            affine = nib.Spm2AnalyzeImage.from_file_map(holders).affine
        except Exception as error:  # SciPy has no one type for a file that it cannot parse
            raise ScanError("The .mat file beside it holds no position that SPM wrote.") from error
    converted = nib.Nifti1Header()
    converted.set_data_shape(header.get_data_shape())
    converted.set_sform(affine, code="aligned")
    converted["pixdim"][1:4] = nib.affines.voxel_sizes(affine)
    return converted


def _spm_matrix(path: Path) -> Path:
    return path.with_name(f"{stem_and_kind(path)[0]}.mat")
