import numpy as np
import pytest

from tests.evaluation.heads import head, slab, stored_as
from ugac_med.evaluation.measure import measure
from ugac_med.evaluation.pairs import Pair
from ugac_med.evaluation.perturbations import PERTURBATIONS


def spoiled(kind, level):
    assert level in PERTURBATIONS[kind].levels
    return head(0, "t1").voxels, PERTURBATIONS[kind](head(0, "t1"), level).voxels


@pytest.mark.parametrize("perturbation", PERTURBATIONS.values(), ids=PERTURBATIONS)
def test_damage_grows_from_none_and_ignores_the_order_of_the_axes(perturbation):
    scan = head(0, "t1")
    versions = [perturbation(scan, level).voxels for level in (0.0, *perturbation.levels)]
    damage = [np.abs(voxels - scan.voxels).mean() for voxels in versions]
    assert damage[0] < 1e-3 and (np.diff(damage) > 0).all()
    sagittal = perturbation(stored_as(scan, "ASR"), perturbation.levels[-1])
    np.testing.assert_allclose(stored_as(sagittal, "RAS").voxels, versions[-1], atol=1e-2)


def test_the_seed_chooses_the_noise():
    first, second = (PERTURBATIONS["rician"](slab(0, "t1"), 0.2, seed).voxels for seed in (0, 1))
    assert not np.allclose(first, second)


def test_rician_noise_is_scaled_to_the_bright_voxels():
    clean, noisy = spoiled("rician", 0.2)
    sigma = np.sqrt(np.mean(noisy**2 - clean**2) / 2)
    assert sigma == pytest.approx(0.2 * clean[clean > clean.mean()].mean(), rel=0.02)


def test_the_papers_noise_is_scaled_to_the_maximum():
    clean, gaussian = spoiled("gaussian", 0.2)
    _, uniform = spoiled("uniform", 0.2)
    assert np.std(gaussian - clean) == pytest.approx(0.2 * clean.max(), rel=0.02)
    assert np.ptp(uniform - clean) == pytest.approx(0.2 * clean.max(), rel=0.02)


def test_impulses_replace_a_share_of_the_voxels():
    clean, noisy = spoiled("impulse", 0.05)
    hit = noisy != clean
    assert hit.mean() == pytest.approx(0.05, abs=0.002)
    assert np.quantile(noisy[hit], [0, 0.5, 1]) / clean.max() == pytest.approx(
        [0, 0.5, 1], abs=0.02
    )


def test_the_gain_rises_linearly_across_the_slice():
    clean, ramped = spoiled("gain", 0.5)
    np.testing.assert_allclose((ramped / clean)[:, 50, 10], np.linspace(0.5, 1.5, 96), rtol=1e-5)


def test_the_ghost_lies_half_a_field_of_view_away():
    clean, haunted = spoiled("ghost", 0.2)
    np.testing.assert_allclose((haunted - clean)[:, :56], 0.2 * clean[:, 56:], atol=1e-3)


def test_thick_slices_blur_across_slices_alone():
    scan = head(0, "t1")
    column = scan.with_voxels(np.broadcast_to(scan.voxels[:, :, 10:11], scan.voxels.shape))
    blurred = PERTURBATIONS["thick_slices"](column, 4.0)
    np.testing.assert_allclose(blurred.voxels, column.voxels, rtol=1e-5)


def test_a_constant_output_is_perfectly_stable_and_inaccurate():
    pair = Pair.of(slab(0, "t1"), slab(0, "t2"))
    grey = {"translation": pair.source.with_voxels(np.ones_like(pair.source.voxels))}
    result = measure(pair, lambda _: grey, [PERTURBATIONS["gaussian"]])
    assert result.scores["amse_gaussian"] == 0
    assert result.scores["assim_gaussian"] == pytest.approx(0.3)
    assert result.robustness["gaussian"][0.3]["ssim"] < 0.4


def test_a_model_that_passes_noise_on_has_the_area_that_theory_gives():
    scan = slab(0, "t1")
    pair = Pair.of(scan, scan)
    result = measure(pair, lambda volume: {"translation": volume}, [PERTURBATIONS["gaussian"]])
    levels = np.array([0, 0.1, 0.2, 0.3])
    assert result.scores["amse_gaussian"] == pytest.approx(np.trapezoid(levels**2, levels), rel=0.1)
    assert result.robustness["gaussian"][0.3]["ssim_lost"] > 0.4
