"""Two scans of one person are brought together, and any other two are refused."""

import subprocess
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from nibabel.affines import apply_affine, from_matvec
from scipy.spatial.transform import Rotation

from ugac_med.data.alignment import RegistrationError, find_motion, onto
from ugac_med.data.simulation import simulate_head
from ugac_med.volume import Volume

CLINICS = Path(__file__).parents[3] / "shared/clinics"
real = pytest.mark.skipif(not CLINICS.is_dir(), reason=f"there are no real scans in {CLINICS}")
simulated = cache(simulate_head)


def scan(contrast, person="siemens15t"):
    image = nib.load(CLINICS / contrast / f"{person}.nii.gz")
    return Volume(image.get_fdata(dtype=np.float32), image.affine)


def motion(degrees, mm):
    return from_matvec(Rotation.from_euler("xyz", degrees, degrees=True).as_matrix(), mm)


def moved(volume, by):
    return replace(volume, affine=by @ volume.affine)


def thick(volume, axis, count):
    slices = np.moveaxis(volume.voxels, axis, 0)
    means = slices[: len(slices) // count * count].reshape(-1, count, *slices.shape[1:]).mean(1)
    steps = np.where(np.arange(3) == axis, count, 1)
    affine = volume.affine @ from_matvec(np.diag(steps * 1.0), (steps - 1) / 2)
    return Volume(np.moveaxis(means, 0, axis), affine)


def worst_error_mm(moving, fixed, truth):
    head = apply_affine(fixed.affine, np.argwhere(fixed.voxels > fixed.voxels.mean()))
    found = find_motion(moved(moving, truth), fixed)
    return np.linalg.norm(apply_affine(found, head) - apply_affine(truth, head), axis=1).max()


@pytest.mark.parametrize(
    ("contrast", "truth"),
    [
        ("t2", motion((0, 0, 2), (1, -1, 0))),
        ("t2", motion((30, 5, 8), (500, 20, 30))),
        ("ct", motion((-10, 0, 90), (0, 40, -60))),
    ],
    ids=["a little", "far", "a CT on its side"],
)
def test_any_position_is_found(contrast, truth):
    assert worst_error_mm(simulated(0, contrast), simulated(0, "t1"), truth) < 0.3


def test_thick_stacks_in_two_planes_are_aligned():
    stacks = thick(simulated(0, "t2"), 0, 4), thick(simulated(0, "t1"), 1, 4)
    assert worst_error_mm(*stacks, motion((15, 0, 4), (0, 20, 30))) < 0.5


def test_steep_shading_does_not_mislead_it():
    t1 = simulated(0, "t1")
    shaded = t1.with_voxels(t1.voxels * np.geomspace(1, 8, t1.voxels.shape[1])[:, None])
    truth = motion((15, 0, 4), (0, 20, 30))
    assert worst_error_mm(simulated(0, "t2"), shaded, truth) < 0.5


def test_a_mouse_is_aligned_as_finely_for_its_size():
    scans = (moved(simulated(0, name), np.diag([0.1, 0.1, 0.1, 1])) for name in ("t2", "t1"))
    assert worst_error_mm(*scans, motion((0, 0, 3), (0.3, 0, 0))) < 0.03


def test_scans_that_lie_together_are_not_resampled():
    t1, t2 = simulated(0, "t1"), simulated(0, "t2")
    assert onto(t2, t1, find_motion(t2, t1)) is t2.voxels
    assert np.array_equal(find_motion(thick(t2, 1, 5), t1), np.eye(4))


def test_a_scan_is_nan_where_it_does_not_reach():
    t1, t2 = simulated(0, "t1"), simulated(0, "t2")
    lower = Volume(t2.voxels[..., :12].transpose(2, 0, 1), t2.affine[:, [2, 0, 1, 3]])
    aligned = onto(lower, t1, find_motion(lower, t1))
    assert np.isnan(aligned[..., 12:]).all()
    np.testing.assert_allclose(aligned[..., :12], t2.voxels[..., :12], atol=0.01)


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (lambda: replace(t2 := simulated(0, "t2"), voxels=t2.voxels[::-1]), "mirror image"),
        (lambda: simulated(1, "t2"), "two people"),
        (lambda: Volume(np.ones((9, 9, 9), np.float32), np.eye(4)), "no head"),
    ],
    ids=["mirrored", "a stranger", "blank"],
)
def test_a_scan_that_does_not_belong_is_refused_with_the_cause(other, cause):
    with pytest.raises(RegistrationError, match=cause):
        find_motion(other(), simulated(0, "t1"))


@real
def test_real_scans_in_slices_of_6_mm():
    t1, t2 = scan("t1"), scan("t2")
    assert np.array_equal(find_motion(t2, t1), np.eye(4))
    assert worst_error_mm(t2, t1, motion((30, 0, 8), (0, 20, 30))) < 1
    with pytest.raises(RegistrationError, match="mirror image"):
        find_motion(replace(t2, voxels=t2.voxels[::-1]), t1)
    with pytest.raises(RegistrationError, match="two people"):
        find_motion(scan("t2", "siemens3t"), t1)


def test_it_needs_no_torch():
    script = "import sys, ugac_med.data.alignment; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
