import runpy
from pathlib import Path

import numpy as np
import pytest
from nibabel.affines import from_matvec
from nibabel.eulerangles import euler2mat
from scipy import ndimage

from tests.evaluation.heads import head, honest_outputs, save, slab, stored_as
from ugac_med.errors import ScanError
from ugac_med.evaluation.measure import COPY, FLAT, measure, measure_floors, scores
from ugac_med.evaluation.pairs import Pair
from ugac_med.evaluation.perturbations import PERTURBATIONS
from ugac_med.evaluation.results import bootstrap
from ugac_med.evaluation.uncertainty import NOMINAL
from ugac_med.transforms.head import head_mask
from ugac_med.volume import Volume

YARDSTICK = Path(__file__).parents[3] / "shared" / "score.py"


@pytest.fixture(scope="module")
def pair():
    return Pair.of(head(0, "t1"), head(0, "t2"))


@pytest.mark.skipif(not YARDSTICK.exists(), reason="../shared/score.py is absent")
@pytest.mark.parametrize(("source", "target"), [("t1", "t2"), ("t2", "t1"), ("t1", "flair")])
def test_agrees_with_the_yardstick(tmp_path, source, target):
    scans = {"t1": head(0, "t1"), "t2": head(0, "t2"), "flair": head(0, "t2")}
    outputs = honest_outputs(scans[target])
    outputs["translation"].voxels[:48] = ndimage.gaussian_filter(outputs["translation"].voxels, 3)[
        :48
    ]
    for contrast, scan in scans.items():
        save(scan, tmp_path / contrast / "a.nii.gz")
    for kind, volume in outputs.items():
        save(volume, tmp_path / f"a_{kind}.nii.gz")
    lesions = scans[target].voxels > np.quantile(scans[target].voxels, 0.99)
    save(scans[target].with_voxels(lesions), tmp_path / "mask" / "a.nii.gz")
    theirs = runpy.run_path(str(YARDSTICK))["score"](tmp_path, tmp_path, "a", target)

    pair = Pair.of(scans[source], scans[target], target)
    ours = measure(
        pair, lambda _: outputs, lesions=pair.cut(pair.source.with_voxels(lesions)) > 0
    ).scores
    shared = ours.keys() & theirs.keys()
    assert len(shared) == {"t1": 10, "t2": 11, "flair": 12}[target]
    assert {k: ours[k] for k in shared} == pytest.approx({k: theirs[k] for k in shared}, abs=1e-4)
    assert scores(pair, outputs).items() <= ours.items()


def test_lesions_are_counted_one_by_one_and_so_are_false_ones():
    def with_spots(*places):
        voxels = 100 * head_mask(head(0, "t1").voxels).astype(np.float32)
        for x, y, side in places:
            voxels[x : x + side, y : y + side, 9:12] = 200
        return head(0, "t1").with_voxels(voxels)

    large, small, invented = (32, 40, 12), (55, 45, 3), (45, 70, 4)
    real = with_spots(large, small)
    pair = Pair.of(head(0, "t1"), real, "flair")

    def scored(*places):
        made = {"translation": with_spots(*places)}
        return measure(pair, lambda _: made, lesions=pair.cut(real) > 150).scores

    same, wrong = scored(large, small), scored(large, invented)
    assert (same["recall"], same["lesion_dice"], same["false_lesions"]) == (1, 1, 0)
    assert (wrong["recall"], wrong["false_lesions"]) == (0.5, 1) and wrong["lesion"] > 0.9
    assert wrong["false_ml"] == pytest.approx(48 * real.spacing.prod() / 1000)
    assert wrong["lesion_dice"] == pytest.approx(2 * 144 / (144 + 9 + 144 + 16))


def test_what_was_stripped_from_the_real_scan_is_not_scored():
    t1, t2 = head(0, "t1"), head(0, "t2")
    brain = ndimage.binary_erosion(head_mask(t1.voxels), np.ones((3, 3, 1)), iterations=8)
    pair = Pair.of(t1, t2.with_voxels(t2.voxels * brain))
    assert scores(pair, {"translation": t2})["mae"] < 0.01


def test_the_real_scan_is_perfect_in_any_unit(pair):
    real = head(0, "t2")
    result = scores(pair, {"translation": real.with_voxels(7 * real.voxels)})
    assert result == pytest.approx({"psnr": 100, "ssim": 1, "mae": 0, "detail": 1}, abs=1e-4)


def test_air_earns_no_marks(pair):
    real = head(0, "t2")
    voxels = real.voxels.copy()
    voxels[:4, :4] = 1e4
    assert scores(pair, {"translation": real.with_voxels(voxels)})["mae"] < 1e-5


def test_a_blur_loses_detail_and_beats_the_floors(pair):
    real = head(0, "t2")
    blurred = real.with_voxels(ndimage.gaussian_filter(real.voxels, (2, 2, 0)))
    result, floors = scores(pair, {"translation": blurred}), measure_floors(pair)
    assert result["detail"] < 0.7
    assert result["psnr"] > floors[FLAT].scores["psnr"] > floors[COPY].scores["psnr"]


def test_a_black_translation_with_constant_uncertainty_has_finite_scores(pair):
    black, ones = (pair.source.with_voxels(np.full_like(pair.source.voxels, v)) for v in (0, 1))
    outputs = {"translation": black, "scale": ones, "shape": ones, "uncertainty": ones}
    result = scores(pair, outputs)
    assert np.isfinite(list(result.values())).all()
    assert (result["mae"], result["rho"]) == pytest.approx((1, 0))


def test_honest_intervals_cover_what_they_claim():
    # Lifted, so that even bone is bright enough to be given errors.
    real = head(0, "t2").with_voxels(head(0, "t2").voxels + 500 * head_mask(head(0, "t1").voxels))
    result = measure(Pair.of(head(0, "t1"), real), lambda _: honest_outputs(real))
    assert result.curves["coverage"] == pytest.approx(NOMINAL, abs=0.015)
    assert result.curves["cover90_by_tenth"] == pytest.approx([0.9] * 10, abs=0.04)
    assert result.scores["rho"] > 0.3
    by_sigma, best = result.curves["sparsification"], result.curves["sparsification_best"]
    assert by_sigma[0] == pytest.approx(result.scores["mae"], rel=0.05)
    assert best[10] < by_sigma[10] < 0.7 * by_sigma[0]


def test_narrow_intervals_are_caught(pair):
    assert scores(pair, honest_outputs(head(0, "t2"), claimed=0.5))["cover90"] < 0.7


@pytest.mark.parametrize("codes", ["PSR", "ILA"])
def test_the_order_of_the_axes_does_not_matter(pair, codes):
    outputs = honest_outputs(head(0, "t2"))
    other = Pair.of(stored_as(head(0, "t1"), codes), stored_as(head(0, "t2"), codes))
    result = scores(other, {kind: stored_as(volume, codes) for kind, volume in outputs.items()})
    for key, expected in scores(pair, outputs).items():
        sampled = key.startswith(("rho", "cover"))
        assert result[key] == pytest.approx(expected, abs=0.04 if sampled else 1e-4)


@pytest.mark.parametrize("codes", ["RAS", "LPS", "PSL"])
def test_pictures_have_the_front_at_the_top_and_the_right_at_the_right(codes):
    t1, t2 = slab(0, "t1"), slab(0, "t2")
    t2.voxels[70, 80] = 3 * t2.voxels.max()
    pair = Pair.of(stored_as(t1, codes), stored_as(t2, codes))
    picture = pair.picture(pair.real)
    row, column = np.unravel_index(picture.argmax(), picture.shape)
    assert row < 0.4 * picture.shape[0] and column > 0.6 * picture.shape[1]


def test_scans_with_air_below_zero_score_alike(pair):
    shifted = [head(0, c).with_voxels(head(0, c).voxels / 500 - 1) for c in ("t1", "t2")]
    assert scores(Pair.of(*shifted), {"translation": head(0, "t2")})["mae"] < 0.02


def test_a_moved_and_shorter_target_is_registered(pair):
    real = head(0, "t2")
    moved = from_matvec(euler2mat(z=np.radians(3)), [3, -2, 1]) @ real.affine
    registered = Pair.of(head(0, "t1"), stored_as(Volume(real.voxels[:, :, :15], moved), "LPS"))
    assert registered.registered and not pair.registered
    assert 0.6 < registered.head.sum() / pair.head.sum() < 0.85
    assert scores(registered, {"translation": real})["ssim"] > 0.93


def test_a_mask_on_the_real_scans_grid_moves_with_it(pair):
    real = head(0, "t2")
    moved = from_matvec(euler2mat(z=np.radians(4)), [8, -6, 0]) @ real.affine
    bright = (real.voxels > np.quantile(real.voxels, 0.97)).astype(np.float32)
    registered = Pair.of(head(0, "t1"), Volume(real.voxels, moved))
    placed, right = (registered.placed(Volume(bright, at)) for at in (moved, real.affine))
    assert (placed * right).sum() > 0.9 * right.sum()


def test_unusable_pairs_are_refused():
    t1, t2 = slab(0, "t1"), slab(0, "t2")
    blank = t1.with_voxels(np.zeros_like(t1.voxels))
    tiny = Volume(t1.voxels[:4], t1.affine)
    for source, target, cause in (
        (head(0, "t1"), stored_as(head(1, "t2"), "LPS"), "cannot be aligned"),
        (t1, blank, "blank"),
        (blank, t2, "no head"),
        (tiny, tiny, "too small"),
    ):
        with pytest.raises(ScanError, match=cause):
            Pair.of(source, target)


def test_the_bootstrap_interval_matches_the_standard_error():
    values = np.random.default_rng(1).normal(5, 2, 200)
    estimate = bootstrap(list(values), seed=0)
    reach = 1.96 * values.std() / np.sqrt(len(values))
    expected = (values.mean() - reach, values.mean() + reach)
    assert (estimate.low, estimate.high) == pytest.approx(expected, abs=0.02)
    assert bootstrap([1.0], seed=0).low is None


def test_in_calibrated_units_a_wrong_level_is_an_error():
    real = head(0, "ct")
    too_dense = real.with_voxels(real.voxels.clip(-1000) * 1.1 + 100)
    by_own_mean = Pair.of(head(0, "t1"), real)
    assert scores(by_own_mean, {"translation": too_dense})["mae"] < 0.01

    pair = Pair.of(head(0, "t1"), real, "ct", window=(-1000, 1500))
    expected = np.abs(pair.cut(too_dense) - pair.cut(real).clip(-1000))[pair.head].mean()
    assert scores(pair, {"translation": too_dense})["mae_units"] == pytest.approx(expected, 1e-3)


def test_what_lies_beyond_a_window_is_no_error():
    real = head(0, "ct")
    pair = Pair.of(head(0, "t1"), real, "ct", window=(-100, 200))
    assert (
        scores(pair, {"translation": real.with_voxels(real.voxels.clip(-100, 200))})["mae"] < 1e-6
    )


def test_a_copy_in_the_same_units_is_a_perfect_floor():
    scan = head(0, "ct")
    assert measure_floors(Pair.of(scan, scan, "ct", (-160, 240)))[COPY].scores["mae_units"] < 1e-3


def test_stability_does_not_hang_on_where_a_scale_has_its_zero():
    def assim(zero):
        real = slab(0, "ct").with_voxels(slab(0, "ct").voxels + zero)
        pair = Pair.of(slab(0, "t1"), real, "ct", (zero - 1000, zero + 1500))
        shifts = iter((0, -30, -30, -30))

        def translate(_):
            return {"translation": real.with_voxels(real.voxels + next(shifts))}

        return measure(pair, translate, [PERTURBATIONS["gaussian"]]).scores["assim_gaussian"]

    assert assim(0) == pytest.approx(assim(1000), abs=1e-3)
