from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage
from scipy.spatial.transform import Rotation

from tests.data.builders import CONFIG, REPOSITORY, blueprint, preprocessing, simulated
from ugac_med.data.registration import (
    Demons,
    RegistrationError,
    as_image,
    register_affine,
    single_threaded_itk,
    warp,
)
from ugac_med.data.sample import Sample
from ugac_med.io.nifti import from_image
from ugac_med.store.blueprint import build
from ugac_med.volume import Volume

IXI = REPOSITORY.parent / "shared/ixi/train"


@pytest.fixture(autouse=True)
def _one_thread():
    with single_threaded_itk():
        yield


@cache
def head(contrast, subject=0):
    return Sample.of_head(contrast, preprocessing().prepare(simulated(subject, contrast)))


def head_with(slices):
    spacing = head("t1").spacing
    volume = Volume(slices.T.astype(np.float32), np.diag([*spacing, 1]))
    return Sample.of_head("changed", preprocessing().prepare(volume))


def moved(original, transform):
    """The head as `transform` would bring it back: on the same grid, with air where it left."""
    slices, mask = (
        np.nan_to_num(
            warp(replace(original, voxels=values[None]), original, transform.GetInverse())
        )
        for values in (original.slices, original.mask)
    )
    return replace(original, voxels=slices[None], mask=mask > 0.5, centres=np.argwhere(mask > 0.5))


def points_in(one):
    return (one.centres[::40, ::-1] * one.spacing).tolist()


def distance_mm(first, second, points):
    ours, theirs = ([way.TransformPoint(point) for point in points] for way in (first, second))
    return np.linalg.norm(np.subtract(ours, theirs), axis=1).mean()


@pytest.mark.parametrize("seed", range(3))
def test_a_known_affine_is_recovered_across_contrasts(seed):
    matrix = Rotation.from_euler("z", 8, degrees=True).as_matrix() * (1.06, 0.93, 1.0)
    truth = sitk.AffineTransform(matrix.ravel().tolist(), (2.0, -3.0, 0.0), (45.0, 52.0, 20.0))
    found = register_affine(head("t1"), moved(head("t2"), truth), seed)
    points = points_in(head("t1"))
    assert distance_mm(sitk.Transform(), truth, points) > 4
    assert distance_mm(found, truth, points) < 0.5


@pytest.mark.parametrize("subject", range(4))
def test_another_head_gets_the_same_size_whichever_contrast_it_has(subject):
    across, within = (
        register_affine(head("t1", subject), head(contrast, subject + 1), seed=0).GetMatrix()
        for contrast in ("t2", "t1")
    )
    assert across[0:5:4] == pytest.approx(within[0:5:4], abs=0.015)


@pytest.mark.skipif(not IXI.is_dir(), reason="needs the scans in ../shared/ixi")
def test_real_slabs_are_not_squashed():
    t1, t2 = (
        Sample.of_head(name, preprocessing().prepare(from_image(nib.load(IXI / f"{name}.nii.gz"))))
        for name in ("t1/IXI078-Guys-0751", "t2/IXI079-HH-1388")
    )
    there, back = (register_affine(*pair, seed=0).GetMatrix()[8] for pair in ((t1, t2), (t2, t1)))
    assert there * back == pytest.approx(1, abs=0.12)


def test_the_seed_decides_the_result_even_in_parallel():
    fixed, moving = head("t1"), head("t2", subject=1)

    def parameters(seed):
        return register_affine(fixed, moving, seed).GetParameters()

    with ThreadPoolExecutor(3) as pool:
        first, again, other = pool.map(parameters, [0, 0, 2**32 - 1])
    assert first == again == parameters(0)
    assert first != other


def test_a_partial_scan_finds_its_height_and_is_nan_where_it_does_not_reach():
    fixed, whole = head("t1"), head("t2")
    top = replace(whole, voxels=whole.voxels[:, 9:], mask=whole.mask[9:])
    top = replace(top, centres=np.argwhere(top.mask))
    warped = warp(top, fixed, register_affine(fixed, top, seed=0)).astype(np.float32)
    assert np.isnan(warped[:8]).all()
    inside = fixed.mask[11:18]
    assert np.corrcoef(warped[11:18][inside], whole.slices[11:18][inside])[0, 1] > 0.9


NONSENSE = {
    "noise": lambda slices: np.random.default_rng(0).random(slices.shape),
    "a box": lambda slices: np.pad(np.ones((20, 30, 90)), ((0, 0), (20, 20), (6, 6))),
    "half the width": lambda slices: slices[:, :, ::2],
    "half the size": lambda slices: slices[:, ::2, ::2],
    "three slices": lambda slices: slices[8:11],
}


@pytest.mark.parametrize("kind", NONSENSE)
def test_nonsense_is_refused(kind):
    with pytest.raises(RegistrationError):
        register_affine(head("t1"), head_with(NONSENSE[kind](head("t2").slices)), seed=0)


def test_demons_follow_a_bend_that_the_affine_leaves_and_give_its_inverse():
    originals = [head("t1"), head("t2")]
    z, y, x = np.indices(originals[0].slices.shape)
    bend = [z, y, x + 2 + 2.5 * np.sin(y / 14)]
    bent = [
        replace(
            one, voxels=ndimage.map_coordinates(one.slices.astype(np.float32), bend, order=1)[None]
        )
        for one in originals
    ]
    fixed, moving = ([as_image(h.slices, h.spacing) for h in pair] for pair in (originals, bent))
    affine = sitk.AffineTransform(np.eye(3).ravel().tolist(), (-2 * 0.9375, 0.0, 0.0))
    there, back = build(blueprint(CONFIG["registration"]), Demons)(fixed, moving, affine)

    def error(one, goal, transform):
        return np.nanmean(np.abs(warp(one, goal, transform) - goal.slices), dtype=np.float32)

    original, changed = originals[1], bent[1]
    assert error(changed, original, there) < 0.6 * error(changed, original, affine)
    assert error(original, changed, back) < 0.6 * error(original, changed, affine.GetInverse())
    round_trip = sitk.CompositeTransform([back, there])
    assert distance_mm(round_trip, sitk.Transform(), points_in(original)) < 0.2
