"""Stacks on the working grid: where they land, and what they keep."""

import numpy as np
import pytest
import torch
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage
from scipy.spatial.transform import Rotation

from ugac_med.synthesis.consistency import enforced, with_detail_of, without_stripes
from ugac_med.synthesis.network import MIDDLE, REACH
from ugac_med.synthesis.resampling import divided, reach, resampled
from ugac_med.synthesis.stacks import Input, Slicing, working_grid
from ugac_med.volume import Grid, Volume

CUBE = Grid((40, 40, 40), from_matvec(np.eye(3), [-19.5] * 3))


def waves(grid):
    x, y, z = np.moveaxis(
        apply_affine(grid.affine, np.moveaxis(np.indices(grid.shape), 0, 3)), 3, 0
    )
    return Volume(
        (3 + np.sin(x / 4) + np.cos(y / 5) * np.sin(z / 6)).astype(np.float32), grid.affine
    )


def thick(volume, axis):
    grid = divided(CUBE, [8 if each == axis else 40 for each in range(3)])
    return Volume(resampled(volume, grid, as_scanned=True), grid.affine)


@pytest.mark.parametrize("seed", range(8))
def test_any_grid_lands_in_its_place(seed):
    rng = np.random.default_rng(seed)
    axes = np.eye(3)[:, rng.permutation(3)] * rng.choice((-1, 1), 3) * rng.uniform(0.5, 2, 3)
    axes = Rotation.from_rotvec(rng.normal(0, 0.3, 3) * (seed % 2)).as_matrix() @ axes
    shape = (60 / np.linalg.norm(axes, axis=0)).astype(int)
    own = Grid(tuple(shape), from_matvec(axes, -axes @ shape / 2))
    inner = np.s_[8:-8, 8:-8, 8:-8]
    assert np.abs(resampled(waves(own), CUBE) - waves(CUBE).voxels)[inner].max() < 0.02
    assert reach(own, CUBE)[inner].all()


def test_a_scan_of_about_a_millimetre_is_read_without_any_resampling():
    voxels = np.random.default_rng(0).random((9, 10, 11), np.float32)
    scan = Volume(voxels, from_matvec(np.array([[0, 0, -0.94], [0.94, 0, 0], [0, -1.2, 0]])))
    grid = working_grid(scan.grid)
    there = Volume(resampled(scan, grid), grid.affine)
    assert np.array_equal(np.sort(there.voxels, None), np.sort(voxels, None))
    assert np.array_equal(resampled(there, scan.grid, as_scanned=True), voxels)


def test_stacks_in_two_planes_give_more_than_either():
    noise = np.random.default_rng(0).normal(size=CUBE.shape)
    truth = Volume((2 + ndimage.gaussian_filter(noise, 1.3)).astype(np.float32), CUBE.affine)
    stacks = [thick(truth, axis) for axis in (0, 2)]
    *alone, both = (
        (Input.of(own, CUBE).voxels.T - truth.voxels).std()
        for own in (stacks[:1], stacks[1:], stacks)
    )
    assert both < 0.75 * min(alone)


def test_the_wave_peaks_in_the_middle_of_each_thick_slice_however_it_is_stored():
    stack = thick(waves(CUBE), 0)
    mirror = from_matvec(np.diag([-1, 1, 1]), [7, 0, 0])
    flipped = Volume(stack.voxels[::-1], stack.affine @ mirror)
    planes, again = (Input.of([v], CUBE).planes(torch.tensor([3]), 1)[0] for v in (stack, flipped))
    assert (planes[REACH + 1, 0] > 0.99).nonzero().flatten().tolist() == list(range(2, 40, 5))
    assert torch.allclose(planes, again, atol=1e-4)
    assert Slicing.of(CUBE, CUBE) is None


@pytest.mark.parametrize("axis", range(3))
def test_a_mirrored_input_is_that_of_the_mirrored_head(axis):
    stack = thick(waves(CUBE), axis)
    mirror = np.diag([-1, 1, 1, 1])
    seen, which = Volume(stack.voxels, mirror @ stack.affine), torch.tensor([3])
    grid = Grid(CUBE.shape, mirror @ CUBE.affine @ from_matvec(np.diag([-1, 1, 1]), [39, 0, 0]))
    mirrored, expected = Input.of([stack], CUBE).mirrored(), Input.of([seen], grid)
    assert torch.allclose(mirrored.planes(which, 1), expected.planes(which, 1), atol=1e-4)


def test_where_a_scan_does_not_reach_it_is_absent_and_another_stack_goes_on():
    whole = waves(CUBE)
    half = Volume(whole.voxels[:, :20], CUBE.affine)
    planes = Input.of([half], CUBE).planes(torch.tensor([10]), 1)[0]
    assert not planes[:, 20:].any()
    assert planes[REACH, :20].all() and planes[MIDDLE, :20].all()
    joined = Input.of([thick(whole, 2), half], CUBE)
    assert joined.reach.all()
    assert np.array_equal(joined.voxels.T[:, :20], half.voxels)


def grainy(seed):
    noise = np.random.default_rng(seed).normal(size=CUBE.shape)
    return Volume((2 + ndimage.gaussian_filter(noise, 1.3)).astype(np.float32), CUBE.affine)


def error(image, truth):
    return (image.numpy().T - truth.voxels)[8:-8, 8:-8, 8:-8].std()


@pytest.mark.parametrize("degrees", [0, 12])
@pytest.mark.parametrize("axis", range(3))
def test_an_enforced_stack_removes_what_it_can_see_of_an_error(axis, degrees):
    truth, steps = grainy(0), [5 if each == axis else 1 for each in range(3)]
    turn = Rotation.from_rotvec(np.roll([0, degrees, 0], axis), degrees=True).as_matrix()
    fine = Grid((60, 60, 60), from_matvec(turn, turn @ np.full(3, -29.5)))
    grid = divided(fine, np.floor_divide(60, steps))
    turned = Volume(resampled(truth, fine), fine.affine)
    stack = Input.of([Volume(resampled(turned, grid, as_scanned=True), grid.affine)], CUBE)
    splines = torch.tensor(stack.voxels)
    assert error(enforced(splines, stack), truth) < error(splines, truth)
    shaded = torch.tensor(truth.voxels.T + 0.2 * waves(CUBE).voxels.T)
    assert error(enforced(shaded, stack), truth) < 0.3 * error(splines, truth)


@pytest.mark.parametrize("axis", range(3))
def test_stripes_with_the_rhythm_of_the_slices_go_and_anatomy_stays(axis):
    truth = grainy(0)
    stack = Input.of([thick(truth, axis)], CUBE)
    stripes = 0.1 * stack.planes(torch.arange(40), 1)[:, REACH + 1]
    striped, plain = (
        without_stripes(torch.tensor(truth.voxels.T) + each, stack.slicings[0])
        for each in (stripes, 0)
    )
    assert (striped - plain)[8:-8, 8:-8, 8:-8].std() < 0.01 * stripes.std()
    assert error(plain, truth) < 0.2 * truth.voxels.std()


def test_a_translation_lends_its_detail_only_if_it_fits():
    truth = grainy(0)
    stack = Input.of([thick(truth, 0)], CUBE)
    alone = enforced(torch.tensor(stack.voxels), stack)
    fitting, foreign = (
        error(with_detail_of(torch.tensor(grainy(seed).voxels.T), alone, stack), truth)
        for seed in (0, 1)
    )
    assert fitting < 0.4 * error(alone, truth)
    assert foreign < 1.02 * error(alone, truth)
