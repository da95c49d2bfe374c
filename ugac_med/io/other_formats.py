"""FreeSurfer's MGH, read by nibabel, and NRRD and MetaImage, read by SimpleITK."""

import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from nibabel.arrayproxy import ArrayProxy
from nibabel.freesurfer.mghformat import DATA_OFFSET, MGHError, MGHHeader, header_dtype

from ugac_med.errors import ScanError
from ugac_med.findings import Kind
from ugac_med.io import bids
from ugac_med.io.checks import check_affine, check_shape, checked_volume
from ugac_med.io.nifti_scan import opened
from ugac_med.io.scan import Scan, Unusable
from ugac_med.volume import LPS_TO_RAS, Volume

MGH_SUFFIXES = (".mgz", ".mgh")
ITK_READERS = {".nrrd": "NrrdImageIO", ".mha": "MetaImageIO"}
SUFFIXES = (*MGH_SUFFIXES, *ITK_READERS)
TEXT_HEADER_BYTES = 1 << 20
# ITK fills in what these lines would say, or follows them to any other file, without a word.
STATES_ORIENTATION = re.compile(
    rb"^(space: *(right|left|[rl][ap]s)|(TransformMatrix|Rotation|Orientation) *=)", re.I | re.M
)
IS_DETACHED = re.compile(rb"^(data ?file:|ElementDataFile *=(?! *local\s))", re.I | re.M)
UNITS = re.compile(rb"^(?:(?:space )?units:|DistanceUnits *=)(.*)", re.I | re.M)
MILLIMETRES = {b"m": 1000.0, b"cm": 10.0, b"mm": 1.0, b"um": 0.001}
IS_DEFLATED = re.compile(rb"^(encoding: *gz|CompressedData *= *true)", re.I | re.M)
END_OF_TEXT = re.compile(rb"\ANRRD.*?\n\r?\n|^ElementDataFile[^\n]*\n", re.S | re.M)
NO_ORIENTATION = Kind(
    "no_orientation",
    "warning",
    "Its header gives no orientation, so its slices were assumed to be {plane}.",
)


@dataclass(frozen=True, kw_only=True, eq=False)
class MghScan(Scan):
    def read(self) -> Volume:
        with opened(self.path) as stream:
            header, warnings = _mgh_header(stream)
            volume = checked_volume(ArrayProxy(stream, header, mmap=False), header.get_affine())
            while stream.read(1 << 20):  # up to gzip's checksum
                pass
        return replace(volume, warnings=warnings + volume.warnings)


@dataclass(frozen=True, kw_only=True, eq=False)
class ItkScan(Scan):
    def read(self) -> Volume:
        reader, affine, warnings = _itk_header(self.path)
        _check_checksum(self.path)
        with _itk_errors():
            image = reader.Execute()
        volume = from_itk(image, affine)
        return replace(volume, warnings=warnings + volume.warnings)


def find_other_scan(path: Path) -> Scan | Unusable:
    """Judge a file with one of `SUFFIXES`, without reading the voxels."""
    acquisition = bids.read_acquisition(path.parent, path.stem)
    is_mgh = path.suffix.lower() in MGH_SUFFIXES
    try:
        if is_mgh:
            with opened(path) as stream:
                header, warnings = _mgh_header(stream)
            shape, affine = tuple(map(int, header.get_data_shape())), header.get_affine()
        else:
            reader, affine, warnings = _itk_header(path)
            shape = reader.GetSize()
    except ScanError as error:
        return Unusable.because(error, path, path.stem, acquisition)
    return (MghScan if is_mgh else ItkScan)(
        files=(path,),
        name=path.stem,
        shape=shape[:3],
        spacing=tuple(np.linalg.norm(affine[:3, :3], axis=0)),
        acquisition=acquisition,
        warnings=warnings,
    )


def from_itk(image: Any, affine: np.ndarray | None = None) -> Volume:
    """The checked volume in a SimpleITK image. Raises ScanError."""
    import SimpleITK as sitk  # slow to import

    _check_one_value(image.GetNumberOfComponentsPerPixel())
    affine = _itk_affine(image) if affine is None else affine
    return checked_volume(sitk.GetArrayFromImage(image).T, affine)


def _mgh_header(stream: Any) -> tuple[MGHHeader, tuple[str, ...]]:
    block = stream.read(DATA_OFFSET)
    try:
        stated = np.frombuffer(block, header_dtype, 1)[0]
        header = MGHHeader(block[: header_dtype.itemsize], check=False)
        header.get_data_dtype()
        if stated["version"] & 0xFF != 1:  # FreeSurfer keeps an intent in the higher bytes
            raise ValueError("unknown version")
    except (ValueError, KeyError, MGHError) as error:
        raise ScanError("It has no MGH header: it is damaged or of another format.") from error
    shape = tuple(map(int, header.get_data_shape()))
    check_shape(shape)
    with np.errstate(all="ignore"):
        check_affine(header.get_affine(), shape)
    is_oriented = stated["goodRASFlag"] > 0
    return header, () if is_oriented else (NO_ORIENTATION(plane="coronal, of 1 mm"),)


def _itk_header(path: Path) -> tuple[Any, np.ndarray, tuple[str, ...]]:
    import SimpleITK as sitk

    text = _text_header(path)
    if IS_DETACHED.search(text):
        raise ScanError("Its voxels are in another file. Save it as one file.")
    unit = _millimetres_per_unit(text)
    if re.search(r"[\ud800-\udfff]", str(path)):  # not UTF-8, on which SimpleITK ends the process
        raise ScanError("Its path has characters that its reader cannot take. Rename it.")
    reader = sitk.ImageFileReader()
    reader.SetImageIO(ITK_READERS[path.suffix.lower()])
    reader.SetFileName(str(path))
    with _itk_errors():
        reader.ReadImageInformation()
    _check_one_value(reader.GetNumberOfComponents())
    warnings = () if STATES_ORIENTATION.search(text) else (NO_ORIENTATION(plane="axial"),)
    return reader, _itk_affine(reader, unit), warnings


def _millimetres_per_unit(text: bytes) -> float:
    """ITK takes every length for millimetres, whatever the header says."""
    stated = b" ".join(UNITS.findall(text)).lower().replace("µ".encode(), b"u")
    for word, short in ((rb"micro(n|met..)", b"um"), (rb"(?:(c)enti|(m)illi)?met..", rb"\1\2m")):
        stated = re.sub(word + b"s?", short, stated)
    units = set(re.findall(rb"\w+", stated)) - {b"s", b"ms"} or {b"mm"}
    if len(units) > 1 or not units <= MILLIMETRES.keys():
        raise ScanError("Its axes are not all in one of m, cm, mm and µm. Save it in millimetres.")
    return MILLIMETRES[units.pop()]


def _text_header(path: Path) -> bytes:
    with opened(path) as stream:
        start = stream.read(TEXT_HEADER_BYTES)
    end = END_OF_TEXT.search(start)
    return start[: end.end()] if end else start


def _check_checksum(path: Path) -> None:
    """ITK never compares it, and returns whatever damaged bytes unpack to."""
    text = _text_header(path)
    if not IS_DEFLATED.search(text):
        return
    with opened(path) as stream:
        stream.seek(len(text))
        inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)  # with zlib's or gzip's frame
        while not inflater.eof:
            if not (piece := stream.read(1 << 16)):
                raise EOFError
            inflater.decompress(piece)


def _itk_affine(image: Any, millimetres: float = 1.0) -> np.ndarray:
    """Checked, with the shape. `image` may also be a reader that has read its header."""
    shape = image.GetSize()
    check_shape(shape)
    affine = np.eye(4)
    direction = np.reshape(image.GetDirection(), (len(shape), len(shape)))
    affine[:3, :3] = direction[:3, :3] * image.GetSpacing()[:3]
    affine[:3, 3] = image.GetOrigin()[:3]
    affine[:3] *= millimetres
    check_affine(affine, shape)
    return LPS_TO_RAS @ affine


def _check_one_value(count: int) -> None:
    if count != 1:
        raise ScanError(f"It has {count} values in each voxel; a scan has one.")


@contextmanager
def _itk_errors() -> Iterator[None]:
    try:
        yield
    except RuntimeError:  # its message names the file, which may name the patient
        raise ScanError("It cannot be read: the file is truncated or damaged.") from None
