"""Lost and banded slices are mended, along any axis."""

import numpy as np
import pytest

from tests.data.builders import simulated
from ugac_med.transforms.slices import with_sound_slices
from ugac_med.volume import Volume

CLEAN = simulated(0, "t1")


def mended(axis, which, gain):
    voxels = CLEAN.voxels.copy()
    np.moveaxis(voxels, axis, 0)[which] *= gain
    result = with_sound_slices(CLEAN.with_voxels(voxels))
    before, after = (np.abs(each - CLEAN.voxels).mean() for each in (voxels, result.voxels))
    return result, after / before


@pytest.mark.parametrize(("axis", "index", "gain"), [(2, 10, 0), (0, 40, 0), (2, 10, 0.2)])
def test_a_lost_slice_is_filled_in_and_named(axis, index, gain):
    result, error_left = mended(axis, index, gain)
    (finding,) = result.warnings
    assert (finding.severity, finding.values["slices"]) == ("warning", str(index + 1))
    assert error_left < 0.2


def test_a_wide_gap_needs_a_review():
    (finding,) = mended(2, slice(8, 11), 0)[0].warnings
    assert finding.severity == "review" and "9, 10, 11" in finding and "6 mm" in finding


@pytest.mark.parametrize("axis", range(3))
def test_alternate_dark_slices_are_levelled(axis):
    result, _ = mended(axis, slice(None, None, 2), 0.8)
    gains = np.moveaxis(result.voxels / CLEAN.voxels, axis, 0)[:, 10, 10]
    assert [finding.code for finding in result.warnings] == ["banded"]
    assert np.ptp(gains[len(gains) // 4 : -len(gains) // 4]) < 0.03


@pytest.mark.parametrize(
    "voxels",
    [CLEAN.voxels, np.pad(CLEAN.voxels, 5), np.zeros((4, 4, 1), np.float32)],
    ids=["clean", "padded", "blank"],
)
def test_a_sound_scan_is_untouched(voxels):
    volume = Volume(voxels, CLEAN.affine)
    assert with_sound_slices(volume) is volume
