"""Volumes as new series of their source's study: classic MR images, which every PACS shows."""

from pathlib import Path

import highdicom as hd
from pydicom import Dataset, uid
from pydicom.valuerep import format_number_as_ds

from ugac_med import __version__
from ugac_med.io import bids
from ugac_med.io.atomic import atomic_folder
from ugac_med.io.dicom.files import quietly, read_header
from ugac_med.io.dicom.header import Frame
from ugac_med.io.dicom.levels import Levels
from ugac_med.io.dicom.scan import DicomScan
from ugac_med.io.dicom.values import number
from ugac_med.io.scan import OUTPUT_MARK
from ugac_med.volume import Volume

SERIES_NUMBER_OFFSETS = {"translation": 10_000, "uncertainty": 20_000}
# What ties a series to its study, and no more: optional tags of real exports are often invalid.
COPIED = (
    *("SpecificCharacterSet", "PatientName", "PatientID", "IssuerOfPatientID", "PatientSex"),
    *("PatientBirthDate", "StudyDate", "StudyTime", "StudyID", "StudyDescription"),
    *("AccessionNumber", "ReferringPhysicianName", "FrameOfReferenceUID", "PatientPosition"),
    *("PositionReferenceIndicator", "BodyPartExamined", "Laterality"),
    *("PatientIdentityRemoved", "DeidentificationMethod", "DeidentificationMethodCodeSequence"),
    *("LongitudinalTemporalInformationModified", "BurnedInAnnotation"),
)
LOSSY = ("LossyImageCompression", "LossyImageCompressionRatio", "LossyImageCompressionMethod")
LOSSY_SYNTAXES = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit)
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
        self._lossy = Dataset()
        self.warnings: list[str] = []
        with quietly():
            for path in dict.fromkeys(frame.path for frame in scan.stack.frames):
                self._note(path, read_header(path)[0])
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
        levels = Levels.of(volume.voxels)
        with quietly(), atomic_folder(folder) as partial:
            image = self._series(kind)
            levels.describe(image)
            for depth, frame in enumerate(self._scan.stack.frames):
                image.PixelData = levels.pixels(volume.voxels[:, :, depth].T)
                image.SOPInstanceUID = image.file_meta.MediaStorageSOPInstanceUID = _new_uid()
                image.InstanceNumber = depth + 1
                image.ImagePositionPatient = list(map(_decimal, self._scan.stack.position(depth)))
                self._refer_to(frame, image)
                image.save_as(partial / f"{depth + 1:04d}.dcm", enforce_file_format=True)

    def _note(self, path: Path, header: Dataset) -> None:
        self._reference_of[path] = (
            header.get("SOPClassUID", ""),
            header.get("SOPInstanceUID", ""),
            "PerFrameFunctionalGroupsSequence" in header,
        )
        if header.file_meta.get("TransferSyntaxUID") in LOSSY_SYNTAXES:
            header.LossyImageCompression = "01"
        # The network sees a slice's neighbours, so one lossy slice marks them all.
        if header.get(LOSSY[0]) and self._lossy.get(LOSSY[0]) != "01":
            self._lossy = Dataset({header[k].tag: header[k] for k in LOSSY if header.get(k)})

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
        image.SyntheticData = "YES"
        image.update(self._lossy)
        has_method = (
            "DeidentificationMethod" in image or "DeidentificationMethodCodeSequence" in image
        )
        if image.get("PatientIdentityRemoved") == "YES" and not has_method:  # it must have one
            image.DeidentificationMethod = "As its source series, which does not say how"
        self._set_grid(image)
        return image

    def _set_grid(self, image: Dataset) -> None:
        first = self._scan.stack.frames[0]
        image.ImageOrientationPatient = [_decimal(cosine) for cosine in first.orientation]
        image.PixelSpacing = [_decimal(mm) for mm in first.pixel_spacing]
        image.SliceThickness = image.SpacingBetweenSlices = _decimal(self._scan.spacing[2])
        image.Columns, image.Rows = self._scan.shape[:2]
        image.SamplesPerPixel, image.PhotometricInterpretation = 1, "MONOCHROME2"

    def _refer_to(self, frame: Frame, image: Dataset) -> None:
        """Name the slice that this one was made from, if an anonymiser left it its UIDs."""
        storage_class, instance, is_multi_frame = self._reference_of[frame.path]
        image.pop("SourceImageSequence", None)
        if storage_class and instance:
            reference = Dataset()
            reference.ReferencedSOPClassUID = storage_class
            reference.ReferencedSOPInstanceUID = instance
            if is_multi_frame:
                reference.ReferencedFrameNumber = frame.index + 1
            image.SourceImageSequence = [reference]


def _decimal(value: float) -> str:
    return format_number_as_ds(float(value))


def _new_uid() -> uid.UID:
    return uid.generate_uid(prefix=None)  # from a UUID, which needs no organisation's root
