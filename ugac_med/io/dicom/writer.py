"""Volumes as new series of their source's study: classic MR images, which every PACS shows."""

from datetime import datetime
from pathlib import Path

import nibabel as nib
import numpy as np
from pydicom import DataElement, Dataset, FileMetaDataset, uid
from pydicom.datadict import dictionary_VR
from pydicom.valuerep import CUSTOMIZABLE_CHARSET_VR, format_number_as_ds

from ugac_med import __version__
from ugac_med.findings import Kind
from ugac_med.io import bids
from ugac_med.io.atomic import atomic_folder
from ugac_med.io.dicom.files import quietly, read_header
from ugac_med.io.dicom.header import Frame
from ugac_med.io.dicom.levels import Levels
from ugac_med.io.dicom.scan import DicomScan
from ugac_med.io.dicom.values import number
from ugac_med.io.scan import OUTPUT_MARK
from ugac_med.volume import LPS_TO_RAS, Volume

SERIES_NUMBER_OFFSETS = {"translation": 10_000, "uncertainty": 20_000}
# One scan may give several contrasts. Each adds 100,000 times its place here; others come last.
CONTRASTS = ("T2", "T1", "FLAIR", "T1C")
NO_UID = Kind(
    "no_uid",
    "warning",
    "It has no {keyword}, so its DICOM outputs have a new one, and a viewer may not link them "
    "to it.",
)
# What ties a series to its study, and no more: optional tags of real exports are often invalid.
COPIED = (
    *("SpecificCharacterSet", "PatientName", "PatientID", "IssuerOfPatientID", "PatientSex"),
    *("PatientBirthDate", "StudyDate", "StudyTime", "StudyID", "StudyDescription"),
    "StudyInstanceUID",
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
    *("PatientPosition", "PositionReferenceIndicator", "PatientName", "PatientID", "PatientSex"),
    *("PatientBirthDate", "StudyDate", "StudyTime", "StudyID", "AccessionNumber"),
    "ReferringPhysicianName",
)


class DerivedSeriesWriter:
    """Writes volumes in one scan's frame of reference. `warnings` says what the scan lacked."""

    def __init__(self, scan: DicomScan, target: str) -> None:
        self._scan, self._target = scan, bids.label(target).upper()[:16]
        self._reference_of: dict[Path, tuple[str, str, bool]] = {}
        self._lossy = Dataset()
        self.warnings: list[str] = []
        with quietly():
            for path in dict.fromkeys(frame.path for frame in scan.stack.frames):
                self._note(path, read_header(path)[0])
            source, _ = read_header(scan.path)
            elements = [_as_stored(source, keyword) for keyword in COPIED if keyword in source]
            self._copied = Dataset({each.tag: each for each in elements if not each.is_empty})
            self._number = int(number({"n": source.get("SeriesNumber")}, "n") or 0) % 10**9
        for keyword in ("StudyInstanceUID", "FrameOfReferenceUID"):
            if keyword not in self._copied:
                setattr(self._copied, keyword, _new_uid())
                self.warnings.append(NO_UID(keyword=keyword))

    def write(self, volume: Volume, kind: str, folder: Path) -> None:
        """One file for each slice, in a folder that appears only once it is whole."""
        stack = self._scan.stack
        on_its_grid = volume.voxels.shape == stack.shape and np.allclose(
            volume.affine, stack.affine, rtol=0, atol=1e-3
        )
        volume = volume if on_its_grid else _as_axial_slices(volume)
        levels, lps = Levels.of(volume.voxels), LPS_TO_RAS @ volume.affine
        with quietly(), atomic_folder(folder) as partial:
            image = self._series(kind)
            levels.describe(image)
            _set_grid(image, volume)
            for depth in range(volume.voxels.shape[2]):
                image.PixelData = levels.pixels(volume.voxels[:, :, depth].T)
                image.SOPInstanceUID, image.InstanceNumber = _new_uid(), depth + 1
                position = stack.position(depth) if on_its_grid else lps[:3] @ (0, 0, depth, 1)
                image.ImagePositionPatient = list(map(_decimal, position))
                if on_its_grid:
                    self._refer_to(stack.frames[depth], image)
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
        image = Dataset()
        image.file_meta = FileMetaDataset()
        image.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
        for keyword in EMPTY:
            setattr(image, keyword, None)
        if "BodyPartExamined" not in self._copied:
            image.Laterality = None  # required of an unknown part, and barred from an unpaired one
        image.update(self._copied)
        image.SOPClassUID, image.Modality = uid.MRImageStorage, "MR"
        image.SeriesInstanceUID = _new_uid()
        place = (*CONTRASTS, self._target).index(self._target)
        image.SeriesNumber = self._number + SERIES_NUMBER_OFFSETS[kind] + 100_000 * place
        image.SeriesDescription = f"SYNTHETIC {self._target} {kind}, research only"
        image.Manufacturer = image.ManufacturerModelName = OUTPUT_MARK
        image.SoftwareVersions = __version__
        image.ContentDate, image.ContentTime = f"{datetime.now():%Y%m%d %H%M%S}".split()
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
        return image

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


def _as_stored(source: Dataset, keyword: str) -> DataElement:
    """Text stays bytes: pydicom cannot encode again all that it decodes, such as katakana."""
    stored = source.get_item(keyword)
    if (kind := dictionary_VR(keyword)) in CUSTOMIZABLE_CHARSET_VR:
        return DataElement(keyword, kind, stored.value)
    return source[keyword]


def _as_axial_slices(volume: Volume) -> Volume:
    """In the order in which scanners store them, since many viewers turn nothing."""
    image = nib.Nifti1Image(volume.voxels, LPS_TO_RAS @ volume.affine)
    turned = nib.as_closest_canonical(image)
    return Volume(np.asarray(turned.dataobj), LPS_TO_RAS @ turned.affine)


def _set_grid(image: Dataset, volume: Volume) -> None:
    axes = (LPS_TO_RAS @ volume.affine)[:3, :3] / volume.spacing
    image.ImageOrientationPatient = list(map(_decimal, axes.T[:2].flat))
    column, row, step = map(_decimal, volume.spacing)
    image.PixelSpacing, image.SliceThickness, image.SpacingBetweenSlices = [row, column], step, step
    image.Columns, image.Rows = volume.voxels.shape[:2]
    image.SamplesPerPixel, image.PhotometricInterpretation = 1, "MONOCHROME2"


def _decimal(value: float) -> str:
    return format_number_as_ds(round(float(value), 10))


def _new_uid() -> uid.UID:
    return uid.generate_uid(prefix=None)  # from a UUID, which needs no organisation's root
