"""Small DICOM series and NIfTI files with known voxels and geometry."""

import subprocess
from copy import deepcopy
from importlib.resources import files

import nibabel as nib
import numpy as np
from pydicom import Dataset, dcmread, dcmwrite, uid
from pydicom.dataset import FileMetaDataset

AXIAL = (1, 0, 0, 0, 1, 0)
SAGITTAL = (0, 1, 0, 0, 0, -1)
CORONAL = (1, 0, 0, 0, 0, -1)
OBLIQUE = (0.8, 0.6, 0, -0.48, 0.64, 0.6)
ORIGIN = np.array([-11.0, -22.0, 33.0])
ROW_SPACING, COLUMN_SPACING, STEP = 1.5, 2.0, 3.0
PATIENT = {
    "PatientName": "Secret^Name",
    "PatientID": "SECRET-ID",
    "PatientBirthDate": "19470203",
    "PatientSex": "F",
    "InstitutionName": "Secret Hospital",
    "AccessionNumber": "SECRET-ACC",
    "StudyDate": "20190405",
    "StudyTime": "101112",
    "StudyID": "SECRET-STUDY",
}


def pixels(slices=5, seed=0, size=(6, 8)):
    """(slices, rows, columns)."""
    return np.random.default_rng(seed).integers(1, 4000, (slices, *size)).astype(np.uint16)


def expected_affine(orientation=AXIAL):
    along_row, along_column = np.reshape(orientation, (2, 3))
    lps = np.eye(4)
    lps[:3, 0], lps[:3, 1] = along_row * COLUMN_SPACING, along_column * ROW_SPACING
    lps[:3, 2], lps[:3, 3] = np.cross(along_row, along_column) * STEP, ORIGIN
    return np.diag([-1, -1, 1, 1]) @ lps


def series(stored=None, orientation=AXIAL, **tags):
    """Classic T1-weighted slices, in spatial order. A tag given as None is left out."""
    stored = pixels() if stored is None else stored
    normal = np.cross(orientation[:3], orientation[3:])
    shared = PATIENT | {
        "SOPClassUID": uid.MRImageStorage,
        "Modality": "MR",
        "Manufacturer": "Test",
        "StudyInstanceUID": "2.25.1001",
        "FrameOfReferenceUID": "2.25.1002",
        "SeriesInstanceUID": uid.generate_uid(),
        "SeriesNumber": 3,
        "SeriesDescription": "head",
        "ImageType": ["ORIGINAL", "PRIMARY", "M"],
        "ScanningSequence": "SE",
        "EchoTime": 10,
        "RepetitionTime": 500,
        "PatientPosition": "HFS",
        "ImageOrientationPatient": [round(float(cosine), 6) for cosine in orientation],
        "PixelSpacing": [ROW_SPACING, COLUMN_SPACING],
        "SliceThickness": STEP,
        "Rows": stored.shape[1],
        "Columns": stored.shape[2],
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2",
        "BitsAllocated": 16,
        "BitsStored": 16,
        "HighBit": 15,
        "PixelRepresentation": int(stored.dtype.kind == "i"),
    }
    slices = []
    for depth, plane in enumerate(stored):
        own = {
            "SOPInstanceUID": uid.generate_uid(),
            "InstanceNumber": depth + 1,
            "ImagePositionPatient": (ORIGIN + normal * STEP * depth).round(6).tolist(),
            "PixelData": plane.tobytes(),
        }
        slices.append(dataset(**(shared | own | tags)))
    return slices


def dual_echo():
    """PD and T2 slices of one series, with `pixels(seed=1)` and `pixels(seed=2)`."""
    shared = {"SeriesInstanceUID": uid.generate_uid(), "RepetitionTime": 4000}
    return [
        *series(pixels(seed=1), EchoTime=11, EchoNumbers=1, **shared),
        *series(pixels(seed=2), EchoTime=92, EchoNumbers=2, **shared),
    ]


def tilted(slices, degrees):
    """Axial slices, each shifted along its columns as by a CT's gantry."""
    for depth, one in enumerate(slices):
        shift = np.array([0, np.tan(np.radians(degrees)) * STEP * depth, 0])
        one.ImagePositionPatient = (np.array(one.ImagePositionPatient) + shift).round(6).tolist()
    return slices


def enhanced(slices):
    """One multi-frame file of the slices, in the order given."""
    image = deepcopy(slices[0])
    image.SOPClassUID, image.NumberOfFrames = uid.EnhancedMRImageStorage, len(slices)
    image.PixelData = b"".join(one.PixelData for one in slices)
    image.SharedFunctionalGroupsSequence = [
        _groups(
            PlaneOrientationSequence={"ImageOrientationPatient": image.ImageOrientationPatient},
            PixelMeasuresSequence={"PixelSpacing": image.PixelSpacing},
            MRTimingAndRelatedParametersSequence={"RepetitionTime": image.RepetitionTime},
        )
    ]
    image.PerFrameFunctionalGroupsSequence = [
        _groups(
            PlanePositionSequence={"ImagePositionPatient": one.ImagePositionPatient},
            MREchoSequence={"EffectiveEchoTime": float(one.EchoTime)},
            MRImageFrameTypeSequence={"FrameType": one.ImageType},
            PixelValueTransformationSequence={
                "RescaleSlope": one.get("RescaleSlope", 1),
                "RescaleIntercept": one.get("RescaleIntercept", 0),
            },
        )
        for one in slices
    ]
    for keyword in (
        *("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing", "EchoTime"),
        *("RepetitionTime", "RescaleSlope", "RescaleIntercept", "EchoNumbers"),
    ):
        image.pop(keyword, None)
    return image


def dataset(**tags):
    made = Dataset()
    for keyword, value in tags.items():
        if value is not None:
            setattr(made, keyword, value)
    return made


def save(slices, folder, name="{:03d}.dcm", syntax=uid.ExplicitVRLittleEndian):
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / name.format(number + 1) for number in range(len(slices))]
    for one, path in zip(slices, paths, strict=True):
        one.preamble, one.file_meta = bytes(128), FileMetaDataset()
        one.file_meta.MediaStorageSOPClassUID = one.get("SOPClassUID", "")
        one.file_meta.TransferSyntaxUID = (
            uid.ExplicitVRLittleEndian if syntax.is_compressed else syntax
        )
        dcmwrite(path, one)
        if syntax.is_compressed:
            _compress(path, syntax)
    return paths


def save_nifti(path, seed=0, shape=(6, 7, 5)):
    """Returns the voxels."""
    voxels = np.random.default_rng(seed).integers(1, 1000, shape).astype(np.int16)
    path.parent.mkdir(parents=True, exist_ok=True)
    nib.save(nib.Nifti1Image(voxels, expected_affine(OBLIQUE)), path)
    return voxels


def dcm2niix(folder, out):
    """The one volume that an independent converter makes of a folder."""
    out.mkdir()
    program = files("dcm2niix") / "dcm2niix"
    command = [str(program), "-b", "n", "-f", "converted", "-o", out, folder]
    subprocess.run(command, check=True, capture_output=True)
    [converted] = out.iterdir()
    return nib.load(converted)


def assert_same_in_the_world(image, other, tolerance):
    image, other = nib.as_closest_canonical(image), nib.as_closest_canonical(other)
    np.testing.assert_allclose(image.affine, other.affine, atol=1e-3)
    np.testing.assert_allclose(image.get_fdata(), other.get_fdata(), atol=tolerance, rtol=0)


def _groups(**sequences):
    return dataset(**{keyword: [dataset(**tags)] for keyword, tags in sequences.items()})


def _compress(path, syntax):
    """GDCM encodes the pixels; the header stays as pydicom wrote it."""
    import gdcm

    reader, change, writer = (
        gdcm.ImageReader(),
        gdcm.ImageChangeTransferSyntax(),
        gdcm.ImageWriter(),
    )
    original = dcmread(path)
    reader.SetFileName(str(path))
    assert reader.Read()
    change.SetTransferSyntax(gdcm.TransferSyntax(gdcm.TransferSyntax.GetTSType(str(syntax))))
    change.SetInput(reader.GetImage())
    assert change.Change()
    writer.SetFileName(str(path))
    writer.SetFile(reader.GetFile())
    writer.SetImage(change.GetOutput())
    assert writer.Write()
    original["PixelData"] = dcmread(path)["PixelData"]
    original.file_meta.TransferSyntaxUID = syntax
    dcmwrite(path, original)
