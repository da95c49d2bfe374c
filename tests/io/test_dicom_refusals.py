"""What is no sound stack is skipped or fails, with its cause, and is never read as one."""

import re

import numpy as np
import pytest
from pydicom import dcmread, uid

from tests import dicom_builders as build
from tests.dicom_builders import dataset, dual_echo, enhanced, pixels, save, series
from ugac_med.errors import ScanError
from ugac_med.io.discovery import find_scans
from ugac_med.io.scan import Scan, Unusable


def verdict(folder):
    [found] = find_scans(folder)
    assert isinstance(found, Unusable)
    return f"{found.status}: {found.reason}"


def with_one(**tags):
    slices = series()
    slices[2].update(tags)
    return slices


def moved(*offsets):
    slices = series(pixels(len(offsets)))
    for one, offset in zip(slices, offsets, strict=True):
        one.ImagePositionPatient = (np.array(one.ImagePositionPatient) + offset).round(4).tolist()
    return slices


def deeper(*millimetres):
    return moved(*((0, 0, mm) for mm in millimetres))


def in_planes(*orientations):
    return [one for o in orientations for one in series(orientation=o, SeriesInstanceUID="2.25.7")]


def short_of_frame_positions():
    image = enhanced(series())
    del image.PerFrameFunctionalGroupsSequence[-1]
    return [image]


FAILURES = {
    r"missing \(1\).* uneven: a gap of 6 mm where 3": lambda: [
        one for one in series() if one.InstanceNumber != 3
    ],
    r"missing \(1\)": lambda: [one for one in series(pixels(4)) if one.InstanceNumber != 2],
    "6 mm apart where the header says 3": lambda: series(SpacingBetweenSlices=3)[::2],
    "Its slice spacing is uneven: a gap": lambda: deeper(0, 0, 0.2, 0, 0),
    "uneven. Its slices lie up to": lambda: deeper(0, 0, 0, 0, 0, 0.12, 0.24, 0.36, 0.48),
    "sheared.* 0.12 mm": lambda: moved(*((0.03 * depth, 0, 0) for depth in range(5))),
    "mixed orientations": lambda: with_one(ImageOrientationPatient=[1, 0, 0, 0, 0.9998, 0.02]),
    "have mixed orientations": lambda: in_planes(build.AXIAL, build.SAGITTAL),
    "10 images at 5 positions: a time series": lambda: in_planes(build.AXIAL, build.AXIAL),
    "time series": lambda: [enhanced(series() + series())],
    "mosaic": lambda: series(pixels(1), ImageType=["ORIGINAL", "PRIMARY", "M", "MOSAIC"]),
    "colour": lambda: series(SamplesPerPixel=3, PhotometricInterpretation="RGB"),
    "a colour": lambda: series(PhotometricInterpretation="PALETTE COLOR"),
    "differ in pixel spacing": lambda: with_one(PixelSpacing=[1.5, 2.1]),
    "differ in size": lambda: with_one(Rows=8, Columns=6),
    "spacing is not positive": lambda: series(PixelSpacing=[0, 1]),
    "no valid PixelSpacing": lambda: series(PixelSpacing=None),
    "no valid ImagePositionPatient": lambda: with_one(ImagePositionPatient=[1, 2]),
    "no valid RescaleSlope": lambda: with_one(RescaleSlope=0),
    "perpendicular": lambda: series(ImageOrientationPatient=[1, 0, 0, 1, 0, 0]),
    "more pixels than its header": lambda: series(Columns=4),
    "too large": lambda: series(Rows=65535, Columns=65535),
    "lookup table": lambda: series(ModalityLUTSequence=[dataset(ModalityLUTType="US")]),
    "position for each of its 5 frames": short_of_frame_positions,
    "saved in 2 files, of which 1": lambda: [enhanced(series(InConcatenationTotalNumber=2))],
}
SKIPS = {
    "fewer than 3 slices": lambda: series(pixels(2)),
    "a localizer": lambda: series(ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"]),
    "is a localizer": lambda: series(SeriesDescription="AAHead_Scout"),
    r"mixed orientations \(3\)": lambda: in_planes(build.AXIAL, build.SAGITTAL, build.CORONAL),
    "modality is CT, not MR": lambda: series(Modality="CT"),
    "is CT": lambda: series(Modality=None, SOPClassUID=uid.CTImageStorage),
    "Raw Data": lambda: series(SOPClassUID=uid.RawDataStorage, PixelData=None),
    "screenshot": lambda: series(
        SOPClassUID=uid.SecondaryCaptureImageStorage, ImagePositionPatient=None, SamplesPerPixel=3
    ),
}


@pytest.mark.parametrize("cause", [*FAILURES, *SKIPS])
def test_the_cause_is_named(cause, tmp_path):
    save((FAILURES | SKIPS)[cause](), tmp_path)
    status = "failed" if cause in FAILURES else "skipped"
    assert re.match(f"{status}: .*{cause}", verdict(tmp_path))


def test_faults_within_the_tolerances_pass(tmp_path):
    save(moved(*((0.02 * depth, 0, 0) for depth in range(5))), tmp_path / "a")
    save(deeper(0, 0, 0.12, 0, 0), tmp_path / "b")
    sheared, uneven = (scan.read() for scan in find_scans(tmp_path))
    assert sheared.warnings == ()
    assert "up to 0.12 mm" in uneven.warnings[0]


def test_an_echo_that_lost_its_last_slice_fails_alone(tmp_path):
    save(dual_echo()[:-1], tmp_path)
    short, long = find_scans(tmp_path)
    assert isinstance(short, Scan)
    assert "it has 4, and another echo" in long.reason


@pytest.mark.parametrize("syntax", [uid.ImplicitVRLittleEndian, uid.RLELossless])
def test_a_last_slice_cut_anywhere_fails_its_series(syntax, tmp_path):
    *_, last = save(series(pixels(4)), tmp_path, "IM{}", syntax)
    whole = last.read_bytes()
    for length in [*range(0, len(whole), 13), len(whole) - 5]:
        last.write_bytes(whole[:length])
        [found] = find_scans(tmp_path)
        assert (found.status, found.path.name, found.related) == ("failed", "IM1", last), length
        assert "truncated" in found.reason


def test_a_lost_file_of_unknown_series_fails_alone_and_casts_doubt(tmp_path):
    save(series() + series(), tmp_path)
    (tmp_path / "011.dcm").touch()
    *scans, lost = find_scans(tmp_path)
    assert (lost.status, "empty" in lost.reason) == ("failed", True)
    assert ["first or last slice" in scan.read().warnings[0] for scan in scans] == [True, True]


def test_no_damage_to_a_header_escapes_as_another_error(tmp_path):
    [path] = save([enhanced(series())], tmp_path)
    whole, rng, refused = path.read_bytes(), np.random.default_rng(0), 0
    for _ in range(150):
        damaged = np.frombuffer(whole, np.uint8).copy()
        damaged[rng.integers(132, len(whole) - 480, 2)] = rng.integers(0, 256, 2)
        path.write_bytes(damaged.tobytes())
        found = find_scans(tmp_path)
        assert found
        for item in found:
            try:
                refused += isinstance(item, Unusable) or not np.isfinite(item.read().voxels).all()
            except ScanError:
                refused += 1
    assert refused > 50


@pytest.mark.parametrize("damage", ["a lost marker", "an early end"])
def test_a_corrupt_jpeg_neither_ends_the_process_nor_passes(damage, tmp_path, capfd):
    *_, path = save(series(pixels(3, size=(40, 48))), tmp_path, syntax=uid.JPEGLosslessSV1)
    content = bytearray(path.read_bytes())
    if damage == "an early end":
        content[-600:-598] = b"\xff\xd9"
    else:
        content[content.index(b"\xff\xc4\x00")] = 0  # GDCM aborts on this
    path.write_bytes(content)
    [scan] = find_scans(tmp_path)
    with pytest.raises(ScanError, match="cannot be decoded"):
        scan.read()
    assert capfd.readouterr().err == ""


def test_a_syntax_with_no_decoder_is_named(tmp_path):
    for path in save(series(), tmp_path, syntax=uid.RLELossless):
        image = dcmread(path)
        image.file_meta.TransferSyntaxUID = uid.MPEG2MPML
        image.save_as(path)
    [scan] = find_scans(tmp_path)
    with pytest.raises(ScanError, match=r"MPEG2.*Export it uncompressed"):
        scan.read()


def test_a_blank_series_is_refused(tmp_path):
    save(series(pixels() * 0), tmp_path)
    [scan] = find_scans(tmp_path)
    with pytest.raises(ScanError, match="blank"):
        scan.read()
