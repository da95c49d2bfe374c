"""A copy has the same UID and the same pixels. Either alone is not enough."""

from copy import deepcopy

import numpy as np
import pytest
from pydicom import uid

from tests.dicom_builders import pixels, save, series
from ugac_med.io.discovery import find_scans


def assert_holds(scan, stored):
    np.testing.assert_array_equal(scan.read().voxels, stored.T)


@pytest.mark.parametrize(
    ("folder", "name", "syntax"),
    [
        ("b", "{:03d}.dcm", uid.ExplicitVRLittleEndian),
        ("a", "copy of {}.dcm", uid.ExplicitVRLittleEndian),
        ("b", "{}", uid.RLELossless),
    ],
)
def test_a_copied_series_is_read_once_and_listed(folder, name, syntax, tmp_path):
    slices = series()
    originals = save(slices, tmp_path / "a")
    copies = save(slices, tmp_path / folder, name, syntax)
    scan, copy = find_scans(tmp_path)
    assert list(scan.files) == originals
    assert (copy.path, copy.status, copy.related) == (copies[0], "skipped", originals[0])
    assert "copy" in copy.reason
    assert_holds(scan, pixels())


def test_a_copy_under_another_series_uid_is_still_a_copy(tmp_path):
    slices = series()
    save(slices, tmp_path / "a")
    for one in slices:
        one.SeriesInstanceUID = "2.25.9"
    save(slices, tmp_path / "b")
    assert "copy" in find_scans(tmp_path)[1].reason


def test_a_few_copied_files_change_nothing(tmp_path):
    slices = series()
    save(slices[1:3], tmp_path / "a")
    originals = save(slices, tmp_path / "b")
    [scan] = find_scans(tmp_path)
    assert list(scan.files) == originals


def test_a_sound_copy_stands_in_for_a_truncated_file(tmp_path):
    slices = series()
    cut = save(slices, tmp_path / "a")[2]
    cut.write_bytes(cut.read_bytes()[:-10])
    save(slices[2:3], tmp_path / "b")
    assert_holds(*find_scans(tmp_path), pixels())


def test_two_patients_with_the_same_uids_are_both_read_whole(tmp_path):
    first, second = pixels(seed=1), pixels(seed=2)
    first[0] = second[0] = 0  # air, which is the same in both
    slices = series(first)
    save(slices, tmp_path / "a")
    for one, plane in zip(slices, second, strict=True):
        one.PixelData = plane.tobytes()
    save(slices, tmp_path / "b")
    save(slices, tmp_path / "c")
    a, b, c = find_scans(tmp_path)
    assert_holds(a, first)
    assert_holds(b, second)
    assert c.related == b.path


def test_one_uid_on_every_slice_loses_none(tmp_path):
    stored = pixels()
    stored[-2:] = 0
    save(series(stored, SOPInstanceUID="2.25.1"), tmp_path)
    assert_holds(*find_scans(tmp_path), stored)


def test_the_same_uid_with_other_pixels_is_refused(tmp_path):
    slices = series()
    other = deepcopy(slices[2])
    other.PixelData = pixels(1, seed=9).tobytes()
    save([*slices, other], tmp_path)
    [found] = find_scans(tmp_path)
    assert (found.status, "duplicate slices that differ" in found.reason) == ("failed", True)
