"""The generator of whole exams, and the patches that teach it."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
from nibabel.affines import from_matvec

from ugac_med.networks.generator import CENTRE
from ugac_med.simulation.anatomy import generate_head
from ugac_med.simulation.tissues import T
from ugac_med.simulation.volumes import clean_scans
from ugac_med.synthesis.batch import UNENFORCED, thickened
from ugac_med.synthesis.brain import SURFACE
from ugac_med.synthesis.disease import Disease
from ugac_med.synthesis.examples import Examples, Mix
from ugac_med.synthesis.heads import Head
from ugac_med.synthesis.network import MIDDLE, PLANES, REACH, ExamGenerator, weights_for
from ugac_med.synthesis.patch import Patch
from ugac_med.synthesis.resampling import resampled
from ugac_med.synthesis.scanning import Place, Stack
from ugac_med.synthesis.stacks import Input
from ugac_med.volume import Grid, Volume

CONTRASTS = ["t1", "t2", "flair"]
SLAB = np.s_[..., 120:168]


@pytest.fixture(scope="module")
def tissues():
    return generate_head(0)


@pytest.fixture(scope="module")
def scans(tissues):
    return {n: Volume(v.voxels[SLAB], v.affine) for n, v in clean_scans(tissues, CONTRASTS).items()}


@pytest.fixture(scope="module")
def pair(scans):
    return Head.of({name: scans[name] for name in ("t1", "t2")})


def middle_of(head):
    depth, height, width = head.scans["t1"].shape
    return Place((width // 2, height // 2, depth // 2), head.spacing, (1, 1), 64)


def test_a_generator_cut_to_some_contrasts_gives_what_the_whole_one_does():
    torch.manual_seed(0)
    whole, part = ExamGenerator(CONTRASTS), ExamGenerator(["flair", "t1"], ["t1"])
    torch.nn.init.normal_(whole.head[0].weight, std=0.05)
    part.load_state_dict(weights_for(whole.state_dict(), CONTRASTS, ["flair", "t1"], ["t1"]))
    t1, flair = torch.randn(2, 1, PLANES, 33, 47)
    expected = whole.eval()(torch.cat([t1, torch.zeros_like(t1), flair], 1))[:, :3]
    assert torch.allclose(part.eval()(torch.cat([flair, t1], 1)), expected, atol=1e-4)


def test_an_untrained_sharpener_hands_back_the_scan():
    planes = torch.randn(1, PLANES, 15, 16)
    image = ExamGenerator(["t1", "t2"], ["t2"]).sharpener(planes)[0, 0]
    assert torch.allclose(image, planes[0, MIDDLE] + CENTRE)


@pytest.mark.parametrize("axis", range(3))
def test_a_thickened_patch_is_what_a_real_stack_would_give(pair, axis, monkeypatch):
    monkeypatch.setattr(Patch, "_look", lambda self, contrast, images: images)
    place, stack = middle_of(pair), Stack(axis, step=5.0, phase=0.4, width=1.0)
    thin = Volume(pair.scans["t1"].T.astype(np.float32), np.eye(4))
    steps, start, shape = np.ones(3), np.zeros(3), list(thin.voxels.shape)
    steps[axis], start[axis], shape[axis] = 5, (place.centre[axis] - 2) % 5, shape[axis] // 5
    grid = Grid(tuple(shape), from_matvec(np.diag(steps), start))
    real = Input.of([Volume(resampled(thin, grid, as_scanned=True), grid.affine)], thin.grid)
    x, y, z = place.centre
    expected = real.planes(torch.tensor([z]), 1)[0, :, y - 32 : y + 32, x - 32 : x + 32]

    def likeness(seed, stacks):
        patch = Patch(pair, place, np.random.default_rng(seed), None, stripped=False)
        planes = patch.scanned("t1", stacks, leads=True).planes.float()
        return np.corrcoef(planes[..., MIDDLE].ravel(), expected[MIDDLE].ravel())[0, 1]

    thick, left_thin = (max(likeness(seed, own) for seed in range(8)) for own in ([stack], []))
    assert 1 - thick < (1 - left_thin) / 2  # what is left is noise
    assert torch.allclose(place.wave(stack.slicing(place))[0], expected[REACH + 1 :], atol=1e-3)


@pytest.mark.parametrize("tumour_share", [0, 1])
def test_a_lesion_is_dark_in_the_t1_and_bright_in_the_others_in_one_place(pair, tumour_share):
    head, place = pair.with_estimated_flair(), middle_of(pair)
    disease = Disease.draw(np.random.default_rng(1), tumour_share)
    ill, well = (Patch(head, place, np.random.default_rng(0), d, False) for d in (disease, None))
    inside, outside = (ill.water > 0.2) & (well.target("t2") < 1.2), ill.water == 0
    assert inside.sum() > 10
    for name, sign in (("t1", -1), ("t2", 1), ("flair", 1)):
        change = sign * (ill.target(name) - well.target(name))
        assert change[inside].median() > 0.05
        assert change[outside].abs().max() < 0.2


def test_plaques_also_line_the_ventricles_and_leave_their_fluid_alone():
    tissue, depth = torch.full((1, 64, 64), 255), torch.full((1, 64, 64), 255)
    tissue[..., :24] = 0
    disease = Disease.draw(np.random.default_rng(1), 0)
    layers = disease.within(torch.zeros(1, 64, 64), torch.full((1, 64, 64), 4.0), tissue, depth)
    well = (tissue / 255).clamp_min(0.2)
    change = (disease.painted(well, "flair", layers, as_input=False) - well)[0, 32]
    assert change[24:28].min() > 0.3
    assert not change[:24].any() and not change[40:].any()


def test_the_estimated_flair_and_the_brain_are_near_the_true_ones(pair, scans, tissues):
    whole = Head.of(scans)
    brain = pair.brain.depth > SURFACE
    estimate, truth = pair.with_estimated_flair().scans["flair"], whole.scans["flair"]
    assert np.corrcoef(estimate[brain], truth[brain])[0, 1] > 0.9
    voxels = np.count_nonzero((tissues.T[SLAB] > T.AIR) & (tissues.T[SLAB] <= T.SULCUS))
    assert brain.sum() == pytest.approx(voxels, rel=0.15)


def test_a_batch_depends_on_its_seed_and_step_alone(pair):
    first, second = (Examples([pair], CONTRASTS, Mix(count=4, size=32)) for _ in range(2))
    for step in range(30):
        first.draw(0, step)
    torch.testing.assert_close(first.draw(0, 30), second.draw(0, 30), rtol=0, atol=0)
    assert not torch.equal(first.draw(1, 30).planes, second.draw(0, 30).planes)


def test_a_round_trip_ends_at_the_real_scan_and_teaches_no_errors(scans):
    examples = Examples([Head.of({"t1": scans["t1"]})], CONTRASTS, Mix(count=24, size=32))
    batch = examples.draw(0, 0)
    assert (len(batch.rows), len(batch.stacks.image)) == (
        0,
        24,
    )  # so far, only the sharpener learns
    network = ExamGenerator(CONTRASTS, widths=(4, 4)).eval()
    examples.start_round_trips(cache(lambda head: head.translated(network, CONTRASTS)))
    batch = examples.draw(0, 0)
    assert batch.rows.tolist() == list(range(0, 72, 3))
    assert batch.targets.is_returning.all() and not batch.targets.realism.any()
    assert not batch.planes[:, :PLANES].any()


@pytest.mark.parametrize("axis", range(2))
def test_the_sharpener_is_not_blamed_for_what_the_stack_puts_right(pair, axis):
    place, rng = replace(middle_of(pair), zoom=(-1.08, 0.92)), np.random.default_rng(1)
    patch = Patch(pair, place, rng, None, stripped=False)
    scan = patch.scanned("t1", [Stack(axis, 5.0, 0.3, 1.0)], leads=True)
    row = thickened(patch, scan._replace(told=True))
    wave = place.wave(scan.stacks[0].slicing(place))[0]
    unseen = row.left_of(row.image + wave[1]).std()  # this averages to zero in each slice
    assert row.left_of(row.image + 1).mean() == pytest.approx(UNENFORCED, abs=0.01)
    assert unseen > 0.9 * wave[1].std()
