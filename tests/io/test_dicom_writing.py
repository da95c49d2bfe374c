import os
import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image
from pydicom import dcmread, uid
from pydicom.pixels import apply_modality_lut, apply_voi_lut

from tests import dicom_builders as build
from tests.dicom_builders import enhanced, pixels, save, series
from ugac_med.io.dicom.writer import DerivedSeriesWriter
from ugac_med.io.discovery import find_scans
from ugac_med.io.nifti import to_image
from ugac_med.volume import Volume

# Debian 12's dciodvfy is older than the standard's SyntheticData.
UNKNOWN_TO_OLD_VALIDATORS = (
    "Error - Attribute with an even group number is not a recognized standard attribute - "
    "(0x0008,0x001c)  ?"
)


def need(program, package):
    if not shutil.which(program) and os.environ.get("CI") != "true":
        pytest.skip(f"needs {program}: apt-get install {package}")


def derive(slices, folder, kind="translation", gain=1e-4, offset=0.0):
    save(slices, folder / "in")
    [scan] = find_scans(folder / "in", modality=slices[0].Modality)
    source = scan.read()
    volume = source.with_voxels(source.voxels * gain + offset)
    writer = DerivedSeriesWriter(scan, "t2")
    writer.write(volume, kind, folder / kind)
    return volume, sorted((folder / kind).iterdir()), writer.warnings


@pytest.mark.parametrize(
    ("orientation", "gain", "offset", "factor"),
    [(build.AXIAL, 1e-6, 0, 1e5), (build.SAGITTAL, 100, 0, 0.01), (build.OBLIQUE, 1e-3, -1, 1000)],
)
def test_dcm2niix_reads_back_the_values_times_the_stated_factor(
    orientation, gain, offset, factor, tmp_path
):
    slices = series(orientation=orientation)[::-1]
    volume, paths, _ = derive(slices, tmp_path, gain=gain, offset=offset)
    image = dcmread(paths[0])
    assert image.ImageComments.startswith(f"Pixels are {factor:g} times")
    assert image.RealWorldValueMappingSequence[0].RealWorldValueSlope == pytest.approx(1 / factor)
    theirs = build.dcm2niix(tmp_path / "translation", tmp_path / "back")
    expected = to_image(volume.with_voxels(volume.voxels * factor))
    build.assert_same_in_the_world(expected, theirs, tolerance=0.51)


def test_a_new_synthetic_series_of_the_same_study(tmp_path):
    slices = series(SpecificCharacterSet="ISO_IR 100", PatientName="Müller^Jörg")
    written = [dcmread(path) for path in derive(slices, tmp_path)[1]]
    written += [dcmread(path) for path in derive(slices, tmp_path, "uncertainty")[1]]
    for image, source in zip(written, slices * 2, strict=True):
        for keyword in ("StudyInstanceUID", "FrameOfReferenceUID", "PatientID", "PatientName"):
            assert image.get(keyword) == source.get(keyword)
        assert {"DERIVED", "SYNTHETIC"} <= set(image.ImageType)
        assert image.SyntheticData == "YES"
        assert image.SeriesDescription.startswith("SYNTHETIC T2")
        assert image.SourceImageSequence[0].ReferencedSOPInstanceUID == source.SOPInstanceUID
        assert image.file_meta.MediaStorageSOPInstanceUID == image.SOPInstanceUID
    assert len({image.SOPInstanceUID for image in written + slices}) == 15
    assert len({image.SeriesInstanceUID for image in written + slices}) == 3
    assert {image.SeriesNumber for image in written} == {10003, 20003}


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
@pytest.mark.parametrize(
    ("charset", "name"),
    [
        ("ISO_IR 13", "ﾔﾏﾀﾞ ﾀﾛｳ^A ".encode("shift_jis")),
        ("GB18030", "乗^小东 ".encode("gb18030")),  # its second byte is a backslash
        (None, "Müller^Jörg ".encode()),
    ],
)
def test_names_are_copied_byte_for_byte(charset, name, syntax, tmp_path):
    slices = series(SpecificCharacterSet=charset, PatientName=name, StudyDescription=name)
    first, *_ = save(slices, tmp_path / "in", syntax=syntax)
    [scan] = find_scans(tmp_path / "in")
    DerivedSeriesWriter(scan, "t2").write(scan.read(), "translation", tmp_path / "out")
    assert first.read_bytes().count(name) == 2
    for path in (tmp_path / "out").iterdir():
        assert path.read_bytes().count(name) == 2
        assert dcmread(path).get("SpecificCharacterSet") == charset


def test_contrasts_on_a_finer_grid_of_their_own(tmp_path):
    save(series(orientation=build.SAGITTAL), tmp_path / "in")
    [scan] = find_scans(tmp_path / "in")
    affine = build.expected_affine(build.OBLIQUE)[:, [2, 0, 1, 3]] @ np.diag([-0.2, 0.5, 1, 1])
    fine = Volume(pixels(9, size=(10, 11)).astype(np.float32) / 1000, affine)
    for target in ("t1", "t2", "flair"):
        DerivedSeriesWriter(scan, target).write(fine, "translation", tmp_path / target)
    theirs = build.dcm2niix(tmp_path / "t2", tmp_path / "back")
    build.assert_same_in_the_world(to_image(fine.with_voxels(fine.voxels * 1000)), theirs, 0.51)
    images = [dcmread(tmp_path / target / "0001.dcm") for target in ("t1", "t2", "flair")]
    assert [image.SeriesNumber for image in images] == [110003, 10003, 210003]
    assert images[0].FrameOfReferenceUID == dcmread(scan.path).FrameOfReferenceUID
    assert "SourceImageSequence" not in images[0]
    assert np.reshape(images[0].ImageOrientationPatient, (2, 3)).argmax(axis=1).tolist() == [0, 1]


def anonymised():
    removed = (*build.PATIENT, "StudyInstanceUID", "FrameOfReferenceUID", "SOPInstanceUID")
    removed += ("SeriesNumber", "PatientPosition")
    return series(**dict.fromkeys(removed), PatientIdentityRemoved="YES")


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
    need("dciodvfy", "dicom3tools")
    for kind, gain, offset in (("translation", 1, -1000), ("uncertainty", 1e-5, 0)):
        path = derive(source(), tmp_path, kind, gain, offset)[1][-1]
        report = subprocess.run(["dciodvfy", path], capture_output=True, text=True).stderr
        assert "MRImage" in report.splitlines()
        errors = {line.strip() for line in report.splitlines() if line.startswith("Error")}
        assert errors <= {UNKNOWN_TO_OLD_VALIDATORS}


def test_a_flat_volume_keeps_its_value(tmp_path):
    image = dcmread(derive(series(), tmp_path, gain=0, offset=0.25)[1][0])
    np.testing.assert_array_equal(image.pixel_array, 250)


def drawn_by_dcmtk(path):
    need("dcm2pnm", "dcmtk")
    subprocess.run(["dcm2pnm", "--use-window", "1", path, path.with_suffix(".pgm")], check=True)
    with Image.open(path.with_suffix(".pgm")) as picture:
        return np.array(picture)


def drawn_by_pydicom(path):
    image = dcmread(path)
    windowed = apply_voi_lut(apply_modality_lut(image.pixel_array, image), image)
    return ((windowed + 2**15 * image.PixelRepresentation) / 257).round()


@pytest.mark.parametrize("draw", [drawn_by_dcmtk, drawn_by_pydicom])
@pytest.mark.parametrize(("gain", "offset"), [(1e-3, 0), (1e-4, 0), (1e-6, 0), (1, -1000)])
def test_viewers_draw_it_from_black_to_white(draw, gain, offset, tmp_path):
    volume, paths, _ = derive(series(pixels(3, size=(40, 50))), tmp_path, gain=gain, offset=offset)
    drawn, low = draw(paths[0]), min(volume.voxels.min(), 0)
    expected = 255 * (volume.voxels[..., 0].T - low) / (np.percentile(volume.voxels, 99.5) - low)
    assert len(np.unique(drawn)) > 200
    np.testing.assert_allclose(drawn, expected.clip(0, 255), atol=2.5)


def test_what_befell_the_source_is_carried_over(tmp_path):
    slices = series(
        LossyImageCompression="00", PatientIdentityRemoved="YES", DeidentificationMethod="A tool"
    )
    slices[2].update({"LossyImageCompression": "01", "LossyImageCompressionRatio": 8})
    for image in map(dcmread, derive(slices, tmp_path / "marked")[1]):
        assert (image.LossyImageCompression, image.LossyImageCompressionRatio) == ("01", 8)
        assert (image.PatientIdentityRemoved, image.DeidentificationMethod) == ("YES", "A tool")
    plain = dcmread(derive(series(), tmp_path / "plain")[1][0])
    assert "LossyImageCompression" not in plain
    assert "PatientIdentityRemoved" not in plain


def test_the_translation_of_a_tilted_ct_lies_on_its_upright_grid(tmp_path):
    volume, _, _ = derive(build.tilted(series(Modality="CT"), 20), tmp_path, gain=1e-3)
    theirs = build.dcm2niix(tmp_path / "translation", tmp_path / "back")
    build.assert_same_in_the_world(to_image(volume.with_voxels(volume.voxels * 1000)), theirs, 0.51)
