"""Volumes as new series of their source's study: classic MR images, which every PACS shows."""

from pathlib import Path

import highdicom as hd
import numpy as np
from pydicom import Dataset, uid
from pydicom.valuerep import format_number_as_ds

from ugac_med import __version__
from ugac_med.io import bids
from ugac_med.io.atomic import atomic_folder
from ugac_med.io.dicom.files import quietly, read_header
from ugac_med.io.dicom.header import Frame
from ugac_med.io.dicom.scan import DicomScan
from ugac_med.io.dicom.values import number
from ugac_med.io.scan import OUTPUT_MARK
from ugac_med.volume import Volume

SERIES_NUMBER_OFFSETS = {"translation": 10_000, "uncertainty": 20_000}
MAX_STORED = 2**15 - 1  # some readers take every 16-bit pixel for signed
WINDOW_PERCENTILE = 99.5
# What ties a series to its study, and no more: optional tags of real exports are often invalid.
COPIED = (
    *("SpecificCharacterSet", "PatientName", "PatientID", "IssuerOfPatientID", "PatientSex"),
    *("PatientBirthDate", "StudyDate", "StudyTime", "StudyID", "StudyDescription"),
    *("AccessionNumber", "ReferringPhysicianName", "FrameOfReferenceUID", "PatientPosition"),
    *("PositionReferenceIndicator", "BodyPartExamined", "Laterality"),
)
# The standard wants these present, even where they are unknown or no scanner made the image.
EMPTY = (
    *("ScanOptions", "MRAcquisitionType", "RepetitionTime", "EchoTime", "EchoTrainLength"),
    *("PatientPosition", "PositionReferenceIndicator"),
)


class DerivedSeriesWriter:
    """Writes volumes that lie on one scan's grid. `warnings` says what the scan lacked."""

    def __init__(self, scan: DicomScan, target: str) -> None:
        self._scan, self._target = scan, bids.label(target).upper()[:16]
        self._reference_of: dict[Path, tuple[str, str, bool]] = {}
        self.warnings: list[str] = []
        with quietly():
            self._source, _ = read_header(scan.path)
            for keyword in ("StudyInstanceUID", "FrameOfReferenceUID"):
                if not self._source.get(keyword):
                    setattr(self._source, keyword, _new_uid())
                    self.warnings.append(
                        f"It has no {keyword}, so its DICOM outputs have a new one, and a viewer "
                        "may not link them to it."
                    )

    def write(self, volume: Volume, kind: str, folder: Path) -> None:
        """One file for each slice, in a folder that appears only once it is whole."""
        lowest = min(float(volume.voxels.min()), 0.0)
        intercept = _decimal(lowest)
        slope = _decimal((float(volume.voxels.max()) - lowest) / MAX_STORED or 1.0)
        with quietly(), atomic_folder(folder) as partial:
            image = self._series(kind)
            image.RescaleIntercept, image.RescaleSlope, image.RescaleType = intercept, slope, "US"
            _set_window(image, volume.voxels, lowest)
            for depth, frame in enumerate(self._scan.stack.frames):
                stored = (volume.voxels[:, :, depth].T - float(intercept)) / float(slope)
                image.PixelData = stored.round().clip(0, MAX_STORED).astype("<u2").tobytes()
                image.SOPInstanceUID = image.file_meta.MediaStorageSOPInstanceUID = _new_uid()
                image.InstanceNumber = depth + 1
                image.ImagePositionPatient = [_decimal(mm) for mm in frame.position]
                self._refer_to(frame, image)
                image.save_as(partial / f"{depth + 1:04d}.dcm", enforce_file_format=True)

    def _series(self, kind: str) -> Dataset:
        """All that the slices share."""
        source_number = number({"number": self._source.get("SeriesNumber")}, "number") or 0
        image = hd.SOPClass(
            study_instance_uid=self._source.StudyInstanceUID,
            series_instance_uid=_new_uid(),
            series_number=int(source_number) % 10**9 + SERIES_NUMBER_OFFSETS[kind],
            sop_instance_uid=_new_uid(),
            sop_class_uid=uid.MRImageStorage,
            instance_number=1,
            modality="MR",
            manufacturer=OUTPUT_MARK,
            manufacturer_model_name=OUTPUT_MARK,
            software_versions=__version__,
            transfer_syntax_uid=uid.ExplicitVRLittleEndian,
            series_description=f"SYNTHETIC {self._target} {kind}, research only",
        )
        for keyword in EMPTY:
            setattr(image, keyword, None)
        if not self._source.get("BodyPartExamined"):
            image.Laterality = None  # required of an unknown part, and barred from an unpaired one
        for keyword in COPIED:
            if self._source.get(keyword):
                image[keyword] = self._source[keyword]
        image.ImageType = ["DERIVED", "SECONDARY", "OTHER", "SYNTHETIC", kind.upper()]
        image.DerivationDescription = f"Synthetic {kind} by a neural network. Not for diagnosis."
        image.ScanningSequence, image.SequenceVariant = "RM", "NONE"
        self._set_grid(image)
        return image

    def _set_grid(self, image: Dataset) -> None:
        first = self._scan.stack.frames[0]
        image.ImageOrientationPatient = [_decimal(cosine) for cosine in first.orientation]
        image.PixelSpacing = [_decimal(mm) for mm in first.pixel_spacing]
        image.SliceThickness = image.SpacingBetweenSlices = _decimal(self._scan.spacing[2])
        image.Rows, image.Columns = first.size
        image.SamplesPerPixel, image.PhotometricInterpretation = 1, "MONOCHROME2"
        image.BitsAllocated, image.BitsStored, image.HighBit = 16, 16, 15
        image.PixelRepresentation = 0

    def _refer_to(self, frame: Frame, image: Dataset) -> None:
        """Name the slice that this one was made from, if an anonymiser left it its UIDs."""
        if frame.path not in self._reference_of:
            header, _ = read_header(frame.path)
            self._reference_of[frame.path] = (
                header.get("SOPClassUID"),
                header.get("SOPInstanceUID"),
                "PerFrameFunctionalGroupsSequence" in header,
            )
        storage_class, instance, is_multi_frame = self._reference_of[frame.path]
        image.pop("SourceImageSequence", None)
        if storage_class and instance:
            reference = Dataset()
            reference.ReferencedSOPClassUID = storage_class
            reference.ReferencedSOPInstanceUID = instance
            if is_multi_frame:
                reference.ReferencedFrameNumber = frame.index + 1
            image.SourceImageSequence = [reference]


def _set_window(image: Dataset, voxels: np.ndarray, lowest: float) -> None:
    width = float(np.percentile(voxels, WINDOW_PERCENTILE)) - lowest or 1.0
    # The default function wants a width of 1 or more, which a map of σ may not have.
    if width < 1:
        image.VOILUTFunction = "LINEAR_EXACT"
    image.WindowCenter, image.WindowWidth = _decimal(lowest + width / 2), _decimal(width)


def _decimal(value: float) -> str:
    return format_number_as_ds(float(value))


def _new_uid() -> uid.UID:
    return uid.generate_uid(prefix=None)  # from a UUID, which needs no organisation's root
