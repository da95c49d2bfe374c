import os
import shutil
import subprocess

import numpy as np
import pytest
from pydicom import dcmread, uid

from tests import dicom_builders as build
from tests.dicom_builders import enhanced, save, series
from ugac_med.io.dicom.writer import DerivedSeriesWriter
from ugac_med.io.discovery import find_scans
from ugac_med.io.nifti import to_image


def derive(slices, folder, kind="translation", gain=1e-4, offset=0.0):
    save(slices, folder / "in")
    [scan] = find_scans(folder / "in")
    source = scan.read()
    volume = source.with_voxels(source.voxels * gain + offset)
    writer = DerivedSeriesWriter(scan, "t2")
    writer.write(volume, kind, folder / kind)
    return volume, sorted((folder / kind).iterdir()), writer.warnings


@pytest.mark.parametrize(
    ("orientation", "gain", "offset"),
    [(build.AXIAL, 1e-5, 0), (build.SAGITTAL, 100, 0), (build.OBLIQUE, 1e-3, -1)],
)
def test_dcm2niix_reads_back_what_was_written(orientation, gain, offset, tmp_path):
    volume, _, _ = derive(series(orientation=orientation)[::-1], tmp_path, gain=gain, offset=offset)
    theirs = build.dcm2niix(tmp_path / "translation", tmp_path / "back")
    build.assert_same_in_the_world(to_image(volume), theirs, tolerance=4000 * gain * 2e-5)


def test_a_new_synthetic_series_of_the_same_study(tmp_path):
    slices = series(SpecificCharacterSet="ISO_IR 100", PatientName="Müller^Jörg")
    written = [dcmread(path) for path in derive(slices, tmp_path)[1]]
    written += [dcmread(path) for path in derive(slices, tmp_path, "uncertainty")[1]]
    for image, source in zip(written, slices * 2, strict=True):
        for keyword in ("StudyInstanceUID", "FrameOfReferenceUID", "PatientID", "PatientName"):
            assert image.get(keyword) == source.get(keyword)
        assert {"DERIVED", "SYNTHETIC"} <= set(image.ImageType)
        assert image.SeriesDescription.startswith("SYNTHETIC T2")
        assert image.SourceImageSequence[0].ReferencedSOPInstanceUID == source.SOPInstanceUID
        assert image.file_meta.MediaStorageSOPInstanceUID == image.SOPInstanceUID
    assert len({image.SOPInstanceUID for image in written + slices}) == 15
    assert len({image.SeriesInstanceUID for image in written + slices}) == 3
    assert {image.SeriesNumber for image in written} == {10003, 20003}


def anonymised():
    removed = (*build.PATIENT, "StudyInstanceUID", "FrameOfReferenceUID", "SOPInstanceUID")
    return series(**dict.fromkeys((*removed, "SeriesNumber", "PatientPosition")))


def test_a_source_with_no_study_gets_one_and_a_warning(tmp_path):
    _, paths, warnings = derive(anonymised(), tmp_path)
    [study] = {dcmread(path).StudyInstanceUID for path in paths}
    assert uid.UID(study).is_valid
    assert "no StudyInstanceUID" in warnings[0]


@pytest.mark.parametrize(
    "source",
    [
        lambda: series(BodyPartExamined="BRAIN", PregnancyStatus=0),  # Philips writes that 0
        lambda: [enhanced(series(orientation=build.OBLIQUE))],
        anonymised,
    ],
    ids=["classic", "enhanced", "anonymised"],
)
def test_dciodvfy_finds_no_error(source, tmp_path):
    if not shutil.which("dciodvfy") and os.environ.get("CI") != "true":
        pytest.skip("needs dciodvfy: apt-get install dicom3tools")
    for kind, gain in (("translation", 1), ("uncertainty", 1e-5)):
        path = derive(source(), tmp_path, kind, gain)[1][-1]
        report = subprocess.run(["dciodvfy", path], capture_output=True, text=True).stderr
        assert "MRImage" in report.splitlines()
        assert [line for line in report.splitlines() if line.startswith("Error")] == []


def test_a_flat_volume_keeps_its_value(tmp_path):
    image = dcmread(derive(series(), tmp_path, gain=0, offset=0.25)[1][0])
    np.testing.assert_allclose(image.pixel_array * image.RescaleSlope, 0.25)
