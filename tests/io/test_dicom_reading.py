"""A series gives the voxels and geometry that were put into it, however it was saved."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from imagecodecs import jpeg8_encode
from pydicom import dcmread, dcmwrite, uid
from pydicom.encaps import encapsulate
from scipy.spatial.transform import Rotation

from tests import dicom_builders as build
from tests.dicom_builders import dual_echo, enhanced, pixels, save, series
from ugac_med.io.discovery import find_scans
from ugac_med.io.nifti import to_image
from ugac_med.io.scan import Scan


def assert_holds(scan, stored, orientation=build.AXIAL):
    assert isinstance(scan, Scan), scan.reason
    volume = scan.read()
    assert volume.voxels.dtype == np.float32
    np.testing.assert_allclose(volume.voxels, stored.T, rtol=1e-6)
    np.testing.assert_allclose(volume.affine, build.expected_affine(orientation), atol=1e-4)


@pytest.mark.parametrize(
    "syntax",
    [
        uid.ImplicitVRLittleEndian,
        uid.ExplicitVRLittleEndian,
        uid.DeflatedExplicitVRLittleEndian,
        uid.RLELossless,
        uid.JPEGLosslessSV1,
        uid.JPEGLSLossless,
        uid.JPEG2000Lossless,
    ],
    ids=lambda syntax: syntax.keyword,
)
def test_every_transfer_syntax(syntax, tmp_path):
    stored = pixels(3, size=(40, 48)) // 64
    save(series(stored), tmp_path, syntax=syntax)
    [scan] = find_scans(tmp_path)
    assert_holds(scan, stored)


def test_big_endian_and_signed(tmp_path):
    stored = pixels().astype(np.int16) - 2000
    save(series(stored.astype(">i2")), tmp_path, syntax=uid.ExplicitVRBigEndian)
    assert_holds(*find_scans(tmp_path), stored)


@pytest.mark.parametrize("implicit", [True, False])
def test_files_with_no_preamble_or_meta(implicit, tmp_path):
    for number, one in enumerate(series()):
        dcmwrite(tmp_path / f"{number}.img", one, implicit_vr=implicit, little_endian=True)
    assert_holds(*find_scans(tmp_path), pixels())


@settings(max_examples=15, derandomize=True, deadline=None, database=None)
@given(
    angles=st.tuples(*[st.integers(-180, 180)] * 3),
    order=st.permutations(range(5)),
    multi_frame=st.booleans(),
)
def test_any_orientation_order_and_rescale(tmp_path_factory, angles, order, multi_frame):
    orientation = Rotation.from_euler("xyz", angles, degrees=True).as_matrix()[:2].ravel()
    slices = series(orientation=orientation)
    for depth, one in enumerate(slices):
        one.RescaleSlope, one.RescaleIntercept = 0.25 * (depth + 1), depth
        one.InstanceNumber = order[-depth] + 1
    shuffled = [slices[index] for index in order]
    folder = tmp_path_factory.mktemp("series")
    save([enhanced(shuffled)] if multi_frame else shuffled, folder, "IM{}")
    depths = np.arange(5)[:, None, None]
    assert_holds(*find_scans(folder), pixels() * 0.25 * (depths + 1) + depths, orientation)


@pytest.mark.parametrize("orientation", [build.AXIAL, build.SAGITTAL, build.CORONAL, build.OBLIQUE])
def test_dcm2niix_agrees(orientation, tmp_path):
    slices = series(orientation=orientation, RescaleSlope=0.5, RescaleIntercept=3)
    save(slices[::-1], tmp_path / "in")
    [scan] = find_scans(tmp_path / "in")
    theirs = build.dcm2niix(tmp_path / "in", tmp_path / "out")
    build.assert_same_in_the_world(to_image(scan.read()), theirs, tolerance=1e-3)


def test_two_series_in_one_folder_and_one_over_several(tmp_path):
    save(series(pixels(seed=1)) + series(pixels(seed=2), SeriesNumber=4), tmp_path / "a")
    spread = series(pixels(seed=3))
    save(spread[:2], tmp_path / "b" / "deep" / "er", "{}.txt")
    save(spread[2:], tmp_path / "c", "x{}")
    for seed, scan in zip((1, 2, 3), find_scans(tmp_path), strict=True):
        assert_holds(scan, pixels(seed=seed))


@pytest.mark.parametrize("multi_frame", [False, True])
def test_echoes_are_kept_apart(multi_frame, tmp_path):
    save([enhanced(dual_echo())] if multi_frame else dual_echo(), tmp_path)
    short, long = find_scans(tmp_path)
    assert (short.name, long.name) == ("3_head", "3_head_e2")
    assert (long.acquisition.echo_time, long.acquisition.repetition_time) == (92, 4000)
    assert_holds(short, pixels(seed=1))
    assert_holds(long, pixels(seed=2))


def test_an_echo_time_rounded_differently_is_one_echo(tmp_path):
    slices = series(EchoTime=98.1)
    slices[3].EchoTime = slices[4].EchoTime = 98.2
    save(slices, tmp_path)
    assert_holds(*find_scans(tmp_path), pixels())


@pytest.mark.parametrize(
    ("term", "name"), [("P", "3_head_ph"), ("R", "3_head_real"), ("WATER", "3_head_i2")]
)
def test_image_types_are_kept_apart(term, name, tmp_path):
    magnitude = series(SeriesInstanceUID="2.25.7")
    image_type = ["ORIGINAL", "PRIMARY", term]
    other = series(pixels(seed=1), SeriesInstanceUID="2.25.7", ImageType=image_type)
    save(magnitude + other, tmp_path)
    first, second = find_scans(tmp_path)
    assert (first.name, second.name) == ("3_head", name)
    assert_holds(second, pixels(seed=1))


@pytest.mark.parametrize("syntax", [uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian])
def test_ge_marks_phase_in_a_private_tag(syntax, tmp_path):
    tags = {"SeriesInstanceUID": "2.25.7", "ImageType": ["ORIGINAL", "PRIMARY", "OTHER"]}
    slices = series(**tags) + series(pixels(seed=1), **tags)
    for index, one in enumerate(slices):
        one.private_block(0x0043, "GEMS_PARM_01", create=True).add_new(0x2F, "SS", index // 5)
    save(slices, tmp_path, syntax=syntax)
    assert [scan.acquisition.component for scan in find_scans(tmp_path)] == ["magnitude", "phase"]


def test_a_reference_image_inside_a_series_does_not_spoil_it(tmp_path):
    projection = ["DERIVED", "SECONDARY", "PROJECTION IMAGE"]
    view = series(pixels(1), build.CORONAL, SeriesInstanceUID="2.25.7", ImageType=projection)
    save(view + series(SeriesInstanceUID="2.25.7"), tmp_path)
    skipped, scan = find_scans(tmp_path)
    assert (skipped.status, scan.name) == ("skipped", "3_head")
    assert_holds(scan, pixels())


@pytest.mark.parametrize("value", [None, ""])
def test_anonymised_series_with_no_uids_stay_apart(value, tmp_path):
    removed = (
        *build.PATIENT,
        *("SOPInstanceUID", "SeriesInstanceUID", "StudyInstanceUID", "FrameOfReferenceUID"),
        *("SeriesNumber", "SeriesDescription", "InstanceNumber", "Modality", "EchoTime"),
    )
    for seed in (1, 2):
        save(series(pixels(seed=seed), **dict.fromkeys(removed, value)), tmp_path / str(seed))
    for seed, scan in zip((1, 2), find_scans(tmp_path), strict=True):
        assert scan.name == "series"
        assert_holds(scan, pixels(seed=seed))


@pytest.mark.parametrize(
    ("description", "name"),
    [
        ("../../T1 <b>/x", "3_.._.._T1_b_x"),
        ("T2* Schädel.", "3_T2star_Schädel"),
        ("a\x1b[2Jb", "3_a_2Jb"),
    ],
)
@pytest.mark.filterwarnings("ignore:Found unknown escape")
def test_descriptions_become_safe_names(description, name, tmp_path):
    save(series(SpecificCharacterSet="ISO_IR 192", SeriesDescription=description), tmp_path)
    assert [scan.name for scan in find_scans(tmp_path)] == [name]


def test_the_same_bytes_are_read_in_each_files_own_character_set(tmp_path):
    save(series(SpecificCharacterSet="ISO_IR 100", SeriesDescription="ä"), tmp_path / "a")
    save(series(SpecificCharacterSet="ISO_IR 144", SeriesDescription="ф"), tmp_path / "b")
    assert [scan.name for scan in find_scans(tmp_path)] == ["3_ä", "3_ф"]


def test_a_stated_count_that_is_not_met_is_a_warning(tmp_path):
    save(series(ImagesInAcquisition=5), tmp_path / "1 whole")
    save(series(ImagesInAcquisition=5)[:4], tmp_path / "2 GE")
    philips = series()
    for one in philips:
        one.private_block(0x2001, "Philips Imaging DD 001", create=True).add_new(0x18, "SL", 5)
    save(philips[:4], tmp_path / "3 Philips")
    whole, *short = (scan.read().warnings for scan in find_scans(tmp_path))
    assert whole == ()
    assert ["counts 5 images, but 4 were found" in warning for [warning] in short] == [True, True]


def test_a_lost_first_slice_is_a_warning(tmp_path):
    save(series()[1:], tmp_path)
    [scan] = find_scans(tmp_path)
    assert scan.read().warnings == ("Its instance numbers start at 2: slices may be missing.",)


def test_monochrome1_is_a_warning(tmp_path):
    save(series(PhotometricInterpretation="MONOCHROME1"), tmp_path)
    [scan] = find_scans(tmp_path)
    assert "MONOCHROME1" in scan.read().warnings[0]


def test_ct_is_read_in_hounsfield_units_when_asked_for(tmp_path):
    tags = {"Modality": "CT", "SOPClassUID": uid.CTImageStorage}
    save(series(RescaleSlope=1, RescaleIntercept=-1024, **tags), tmp_path)
    assert_holds(*find_scans(tmp_path, modality="CT"), pixels() - 1024.0)


def test_jpeg_of_twelve_bits(tmp_path):
    stored = np.linspace(0, 4000, 3 * 40 * 48).reshape(3, 40, 48).astype(np.uint16)
    paths = save(series(stored, BitsStored=12, HighBit=11, PixelRepresentation=0), tmp_path)
    for path, plane in zip(paths, stored, strict=True):
        image = dcmread(path)
        image.PixelData = encapsulate([jpeg8_encode(plane, level=98, bitspersample=12)])
        image.file_meta.TransferSyntaxUID = uid.JPEGExtended12Bit
        image.save_as(path)
    [scan] = find_scans(tmp_path)
    np.testing.assert_allclose(scan.read().voxels, stored.T, atol=4)


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
@pytest.mark.parametrize(
    ("modality", "kind", "ends", "air"),
    [
        ("MR", "SS", [-2000], 0),
        ("MR", "US", [2**16 - 2000], 0),
        ("MR", "SS", [-2100, -1500], 0),
        ("CT", "SS", [-2000], -1000),
        ("CT", "SS", [0], -2000),  # that is water, so the header is wrong
    ],
)
def test_padding_is_read_as_air(modality, kind, ends, air, syntax, tmp_path):
    stored = pixels().astype(np.int16)
    stored[:, 0], stored[:, 1], stored[:, 2] = -2000, -1000 * (modality == "CT"), 0
    slices = series(stored, Modality=modality, PixelRepresentation=1)
    for one in slices:
        for tag, end in zip((0x00280120, 0x00280121), ends, strict=False):
            one.add_new(tag, kind, end)
    save(slices, tmp_path, syntax=syntax)
    stored[:, 0] = air
    [scan] = find_scans(tmp_path, modality=modality)
    np.testing.assert_array_equal(scan.read().voxels, stored.T)
