"""From a DICOM header to frames: one flat record for each slice, classic or enhanced."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydicom import Dataset
from pydicom.datadict import tag_for_keyword
from pydicom.uid import UID

from ugac_med.errors import ScanError
from ugac_med.io.checks import MAX_VOXELS, NotAVolumeError, check_shape
from ugac_med.io.dicom.acquisition import ACQUISITION_KEYWORDS, GE_IMAGE_TYPE, read_acquisition
from ugac_med.io.dicom.files import Pixels, is_marked_as_output, read_header
from ugac_med.io.dicom.values import PrivateNumber, Values, number, numbers, read_values, text
from ugac_med.io.scan import EARLIER_OUTPUT, Acquisition, DamagedFileError

KEYWORDS = (
    *("SOPClassUID", "SOPInstanceUID", "StudyInstanceUID", "SeriesInstanceUID", "PatientID"),
    *("Modality", "ManufacturerModelName", "SeriesNumber", "InstanceNumber", "EchoNumbers"),
    *("Rows", "Columns", "NumberOfFrames", "SamplesPerPixel", "BitsAllocated"),
    *("PhotometricInterpretation", "RescaleSlope", "RescaleIntercept", "ModalityLUTSequence"),
    *("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing", "SpacingBetweenSlices"),
    *("ImagesInAcquisition", "SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"),
    "InConcatenationTotalNumber",
    *ACQUISITION_KEYWORDS,
)
FUNCTIONAL_GROUPS = (
    *(
        "UnassignedSharedConvertedAttributesSequence",
        "UnassignedPerFrameConvertedAttributesSequence",
    ),
    *("PlanePositionSequence", "PlaneOrientationSequence", "PixelMeasuresSequence"),
    *("PixelValueTransformationSequence", "MREchoSequence", "MRImageFrameTypeSequence"),
    *("MRTimingAndRelatedParametersSequence", "MRModifierSequence", "MRDiffusionSequence"),
)
KEYWORD_OF_TAG: dict[Any, str] = {tag_for_keyword(keyword): keyword for keyword in KEYWORDS}
PHILIPS_SLICE_COUNT = PrivateNumber(0x20010010, "Philips Imaging DD 001", 0x20011018)
TAGS = [*KEYWORD_OF_TAG, *GE_IMAGE_TYPE.tags, *PHILIPS_SLICE_COUNT.tags]
GROUP_TAGS: list[Any] = [tag_for_keyword(keyword) for keyword in FUNCTIONAL_GROUPS]
TRUNCATED = "A DICOM file is truncated or damaged, so its slice is missing."


@dataclass(frozen=True, slots=True)
class Frame:
    """One slice. Its geometry is DICOM's: LPS millimetres, and rows before columns."""

    path: Path
    index: int
    instance_number: float | None
    position: tuple[float, ...]
    orientation: tuple[float, ...]
    pixel_spacing: tuple[float, ...]
    size: tuple[int, int]
    stated_step: float | None
    slope: float
    intercept: float
    echo_number: float | None
    acquisition: Acquisition


@dataclass(frozen=True, slots=True, kw_only=True)
class Instance:
    """One file: its frames, or the problem that it has instead.

    `series` is equal for the files of one series, and None where a damaged file does not say.
    """

    path: Path
    series: tuple[object, ...] | None = None
    uid: str = ""
    syntax: str = ""
    series_number: float | None = None
    instance_number: float | None = None
    stated_images: float | None = None
    stated_files: float | None = None
    is_inverted: bool = False
    acquisition: Acquisition = Acquisition()  # noqa: RUF009 - it is frozen
    frames: tuple[Frame, ...] = ()
    problem: ScanError | None = None


def read_instance(path: Path, modality: str) -> Instance | None:
    """None if the file is too damaged to say what it is. Raises OSError if it cannot be opened."""
    try:
        header, pixels = read_header(path, TAGS)
        values = _values(header)
        instance = _identify(path, header, values, has_pixels=pixels is not None)
        storage_class = UID(
            text(values, "SOPClassUID") or header.file_meta.get("MediaStorageSOPClassUID") or ""
        )
    except Exception as error:  # pydicom has no one type for a file that it cannot parse
        if isinstance(error, OSError) and error.errno:
            raise
        return None
    # A header that is cut short may end inside the UID of its class.
    if pixels is None and instance.series is None and not _is_known_non_image(storage_class):
        return None
    try:
        _check_kind(header, values, pixels, storage_class, modality)
        _check_pixels(path, values, pixels)
        return replace(instance, frames=_frames(instance, header, values))
    except ScanError as error:
        # Its traceback would keep the whole header in memory.
        problem = error.with_traceback(None)
    except Exception:
        problem = DamagedFileError("A DICOM file has a damaged header.", path)
    return replace(instance, problem=problem)


def _values(dataset: Dataset) -> Values:
    return read_values(dataset, KEYWORD_OF_TAG)


def _identify(path: Path, header: Dataset, values: Values, *, has_pixels: bool) -> Instance:
    acquisition = read_acquisition(values, header)
    series_uid, series_number = text(values, "SeriesInstanceUID"), number(values, "SeriesNumber")
    # Anonymisers blank or reuse UIDs, so all else that tells series apart counts too.
    series = (
        series_uid or (path.parent, acquisition.description),
        text(values, "StudyInstanceUID"),
        text(values, "PatientID"),
        series_number,
    )
    # These tags follow the UIDs, which are therefore whole.
    says_which_series = has_pixels or "InstanceNumber" in values or "Rows" in values
    return Instance(
        path=path,
        series=series if says_which_series else None,
        uid=text(values, "SOPInstanceUID"),
        syntax=str(header.file_meta.get("TransferSyntaxUID", "")),
        series_number=series_number,
        instance_number=number(values, "InstanceNumber"),
        stated_images=number(values, "ImagesInAcquisition") or PHILIPS_SLICE_COUNT.read(header),
        stated_files=number(values, "InConcatenationTotalNumber"),
        is_inverted=text(values, "PhotometricInterpretation") == "MONOCHROME1",
        acquisition=acquisition,
    )


def _is_known_non_image(storage_class: UID) -> bool:
    return storage_class.type == "SOP Class" and "Image Storage" not in storage_class.name


def _check_kind(
    header: Dataset, values: Values, pixels: Pixels | None, storage_class: UID, modality: str
) -> None:
    """Skip what is sound, but no scan of the wanted modality."""
    if is_marked_as_output(header):
        raise NotAVolumeError(EARLIER_OUTPUT)
    if storage_class.keyword == "MediaStorageDirectoryStorage":
        raise NotAVolumeError("It is a DICOMDIR: an index of other files, with no image.")
    if pixels is None and (_is_known_non_image(storage_class) or storage_class.is_private):
        kind = storage_class.name if storage_class.type else "a vendor's own class"
        raise NotAVolumeError(f"It is DICOM with no image pixels ({kind}).")
    by_class = next((m for m in ("MR", "CT") if m in storage_class.name.split()), modality)
    found = text(values, "Modality").upper() or by_class
    if found != modality:
        shown = found if found.isalpha() and len(found) <= 8 else "unknown"
        raise NotAVolumeError(f"Its modality is {shown}, not {modality}.")
    if "Secondary Capture" in storage_class.name and not (
        "ImagePositionPatient" in values or "PerFrameFunctionalGroupsSequence" in values
    ):
        raise NotAVolumeError("It is a secondary capture, such as a screenshot, with no position.")


def _check_pixels(path: Path, values: Values, pixels: Pixels | None) -> None:
    if pixels is None:
        raise DamagedFileError("A DICOM file is truncated: it has no pixel data.", path)
    photometric = text(values, "PhotometricInterpretation") or "MONOCHROME2"
    if values.get("SamplesPerPixel", 1) != 1 or not photometric.startswith("MONOCHROME"):
        raise ScanError("It is a colour image; a scan has one value in each voxel.")
    if "MOSAIC" in text(values, "ImageType").upper():
        raise ScanError("It is a mosaic, with many slices in each image. Convert it with dcm2niix.")
    if values.get("ModalityLUTSequence"):
        raise ScanError("Its values go through a modality lookup table, which is not supported.")
    shape = (values["Columns"], values["Rows"], _frame_count(values))
    if not 0 < math.prod(shape) <= MAX_VOXELS:
        check_shape(shape)
    row_bytes = shape[0] * values["BitsAllocated"] // 8
    needed = row_bytes * shape[1] * shape[2]
    if not pixels.is_whole or (pixels.length is not None and pixels.length < needed):
        raise DamagedFileError("A DICOM file is truncated: some of its pixels are missing.", path)
    if pixels.length is not None and pixels.length > needed + max(row_bytes - 1, 1):
        raise DamagedFileError("A DICOM file holds more pixels than its header says.", path)


def _frame_count(values: Values) -> int:
    return int(number(values, "NumberOfFrames") or 1)


def _frames(instance: Instance, header: Dataset, values: Values) -> tuple[Frame, ...]:
    per_frame = values.get("PerFrameFunctionalGroupsSequence")
    count = _frame_count(values)
    if len(per_frame or [None]) != count:
        raise ScanError(f"Its header does not give a position for each of its {count} frames.")
    if not per_frame:
        return (_frame(instance, 0, values, instance.acquisition),)
    for groups in values.get("SharedFunctionalGroupsSequence") or ():
        values = values | _flatten(groups)
    flattened = (values | _flatten(groups) for groups in per_frame)
    return tuple(
        _frame(instance, index, own, read_acquisition(own, header))
        for index, own in enumerate(flattened)
    )


def _flatten(groups: Dataset) -> Values:
    values: Values = {}
    for tag in GROUP_TAGS:
        if tag in groups and groups[tag].value:
            values |= _values(groups[tag].value[0])
    return values


def _frame(instance: Instance, index: int, values: Values, acquisition: Acquisition) -> Frame:
    geometry = []
    for keyword, count in (
        ("ImagePositionPatient", 3),
        ("ImageOrientationPatient", 6),
        ("PixelSpacing", 2),
    ):
        geometry.append(numbers(values, keyword))
        if len(geometry[-1]) != count:
            raise DamagedFileError(f"A slice has no valid {keyword}.", instance.path)
    return Frame(
        instance.path,
        index,
        instance.instance_number,
        position=geometry[0],
        orientation=geometry[1],
        pixel_spacing=geometry[2],
        size=(values["Rows"], values["Columns"]),
        stated_step=number(values, "SpacingBetweenSlices"),
        slope=_rescale(instance.path, values, "RescaleSlope", 1.0),
        intercept=_rescale(instance.path, values, "RescaleIntercept", 0.0),
        echo_number=number(values, "EchoNumbers"),
        acquisition=acquisition,
    )


def _rescale(path: Path, values: Values, keyword: str, default: float) -> float:
    if not text(values, keyword):
        return default
    value = number(values, keyword)
    if value is None or (keyword == "RescaleSlope" and value == 0):
        raise DamagedFileError(f"A slice has no valid {keyword}.", path)
    return value
