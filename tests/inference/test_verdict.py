"""The verdict: its rules on given signals, and the shipped model on real scans."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import torch

from tests.inference.models import echo_model
from ugac_med import Translator
from ugac_med.direction import Direction
from ugac_med.engines.ranges import MOST_SAMPLES, of_every_kind
from ugac_med.inference import orientation, reasons, trust
from ugac_med.inference.rules import FIRST, Fit, shipped_rules
from ugac_med.inference.sampling import Sampled
from ugac_med.remarks import is_unchecked

SHARED = Path(__file__).parents[3] / "shared"
real = pytest.mark.skipif(not SHARED.is_dir(), reason=f"there are no real scans in {SHARED}")
USUAL = {
    **dict.fromkeys(trust.SCORED, 0.1),
    **{"sigma": 0.3, "relative_sigma": 0.4, "whole_sigma": 0.4, "height_mm": 90, "length_mm": 200},
    **{"unevenness": 1.1, "turned": 0.0, "air": 0.01, "bright_fluid": 0.4, "bright_cortex": 0.7},
    **{"tail": 1.5, "noise": 0.4, "holes": 0.01, "output_spread": 0.4, "likeness": -0.7},
}
FIT = Fit(weights=dict.fromkeys(trust.SCORED, 1.5), limit=1, error=(0, 1))


def judge(*trained_on, direction="t1_to_t2", factor=1.0, **changes):
    scans = [USUAL | each for each in trained_on or [{}]]
    seen = {direction: trust.seen_among(scans, Direction.parse(direction).sources)}
    made = trust.Judge.of(replace(echo_model(), **{"seen": seen} | changes), direction, factor)
    return replace(made, fit=FIT, rules=made.rules.model_copy(update={"widths": {}}))


@pytest.mark.parametrize(
    ("change", "advice"),
    [
        ({"round_trip": 0.4}, "4.0 times as much"),
        ({"relative_sigma": 0.8}, "uncertainty is 2.0 times"),
        ({"shading": 0.4}, "Correct its bias field"),
        ({"noise": 0.8, "round_trip": 0.4}, "Denoise it"),
        ({"detail": 0.005}, "give a sharper scan"),
        ({"stray": 0.3}, "ghosts and motion"),
        ({"dented": 0.3}, "wrap-around"),
        ({"air": 3}, "negated"),
        ({"holes": 0.15}, "black ventricles"),
        ({"bright_fluid": 4}, "like a T2, not a T1"),
        ({"bright_cortex": 1.1}, "like a FLAIR, not a T1"),
        ({"length_mm": 95}, "voxel size"),
        ({"unevenness": 3}, "distance between slices"),
        ({"turned": 0.9, "pose": 2}, "the face points to its back"),
        ({"output_spread": 0.01}, "collapsed"),
        ({"likeness": 0.99}, "nearly a copy"),
    ],
)
def test_each_fault_asks_for_a_review_and_raises_the_expected_error(change, advice):
    usual, verdict = judge()(USUAL), judge()(USUAL | change)
    assert (usual.review, usual.reasons) == (False, ())
    assert verdict.review and advice in " ".join(verdict.reasons)
    assert verdict.expected_error > usual.expected_error


def test_a_wrong_header_is_the_only_reason_given():
    (reason,) = judge()(USUAL | {"length_mm": 95, "turned": 1.0, "round_trip": 0.5}).reasons
    assert "voxel size" in reason


def test_a_model_is_held_to_its_own_training_scans():
    macaque = {"length_mm": 80, "turned": 0.9, "pose": 3, "bright_cortex": 1.1, "round_trip": 0.4}
    assert judge()(USUAL | macaque).review
    assert not judge(macaque)(USUAL | macaque).review
    assert judge(macaque)(USUAL).review


def test_one_odd_training_scan_turns_no_check_off():
    flair = {"bright_cortex": 1.1}
    assert judge(flair, *[{}] * 9)(USUAL | flair).review


def test_one_odd_training_scan_hides_no_loss():
    verdict = judge({"round_trip": 0.9}, *[{}] * 19)(USUAL | {"round_trip": 0.5})
    assert verdict.review and verdict.reasons == (reasons.UNUSUAL,)


def test_a_scan_between_two_contrasts_passes_for_either_and_for_no_third():
    between = USUAL | {"bright_cortex": 0.9}
    assert not judge()(between).review
    assert not judge({"bright_cortex": 1.1}, direction="flair_to_t2")(between).review
    (reason,) = judge({"bright_fluid": 4}, direction="t2_to_t1")(between).reasons
    assert "like a T1 or FLAIR, not a T2" in reason


def test_a_further_input_of_the_wrong_contrast_is_named():
    t2 = {"bright_fluid_1": 4, "bright_cortex_1": 1.3}
    both = judge(t2, direction="t1+t2_to_flair")
    assert not both(USUAL | t2).review
    (reason,) = both(USUAL | t2 | {"bright_fluid_1": 0.4}).reasons
    assert "Its T2 looks like a FLAIR" in reason


def test_a_rare_protocol_is_among_the_scans_that_set_the_ranges():
    thicknesses = [1.2] * 500 + [5.0]
    chosen = of_every_kind(thicknesses, [(1, 1, mm) for mm in thicknesses])
    assert len(chosen) == MOST_SAMPLES and 5.0 in chosen


def test_a_descendant_of_the_first_model_keeps_its_rules():
    first = shipped_rules()[FIRST]
    lineage = [{"training": {"data_fingerprint": first.fingerprint}}]
    assert trust.Judge.of(echo_model(lineage=lineage), "t1_to_t2").rules is first


def test_a_domain_of_another_name_has_no_contrast_to_check():
    assert not judge(direction="site_to_t2")(USUAL | {"bright_fluid": 4}).review


def test_a_taller_scan_is_merely_unchecked():
    verdict = judge()(USUAL | {"height_mm": 180})
    assert not verdict.review and is_unchecked(*verdict.reasons)


def test_a_whole_head_is_held_against_the_ranges_of_whole_heads():
    wider = replace(judge(), whole_heads={"drift": 0.5, "high_drift": 0.4})
    cases = [(180, 0.4), (90, 0.4), (180, 2)]
    found = [wider(USUAL | {"height_mm": mm, "drift": drift}).review for mm, drift in cases]
    assert found == [False, True, True]


def test_the_shipped_model_alone_has_such_ranges():
    assert Translator.load().judge.whole_heads
    assert not Translator.load("shipped-1").judge.whole_heads
    assert not judge().whole_heads


@pytest.mark.parametrize("warning", reasons.TRAINING)
def test_a_training_that_warned_marks_every_scan_of_that_direction(warning):
    assert judge(training={"warnings": {"t1_to_t2": [warning]}})(USUAL).review
    assert not judge(training={"warnings": {"t2_to_t1": [warning]}})(USUAL).review


def test_the_expected_error_follows_the_calibration():
    assert judge(factor=2)(USUAL).expected_error == pytest.approx(
        2 * judge()(USUAL).expected_error, 1e-3
    )
    assert judge(uncertainty=False)(USUAL | {"relative_sigma": 9}) == trust.Verdict(False, (), None)


def test_a_users_model_of_the_first_release_is_not_held_to_the_shipped_ones_scans():
    def of_height(mm):
        seen = {"bright_tail": 0.6, "round_trip": 0.2, "height_mm": mm}
        return trust.Judge.of(echo_model(seen=[seen]), "t1_to_t2")

    old, mouse = of_height(95), {"length_mm": 25, "height_mm": 12}
    assert old(USUAL | mouse).review and not of_height(12)(USUAL | mouse).review
    assert not old(USUAL | {"tail": 9, "round_trip": 0.25}).review
    assert old(USUAL | {"round_trip": 0.4}).review
    assert old(USUAL | {"bright_fluid": 4}).review


def test_a_wide_neck_is_not_measured():
    head = np.zeros((100, 20, 20), bool)
    head[:35], head[35:90, 3:17, 3:17] = True, True
    assert Sampled.of(head, np.diag([8, 8, 2, 1])).which.min() >= 50


def test_a_sagittal_stack_is_measured_in_its_own_slices_without_the_neck():
    head = np.zeros((11, 100, 100), bool)  # left to right, foot to head, back to front
    head[1:10, :35], head[1:10, 35:95, 10:90] = True, True
    sampled = Sampled.of(head, np.array([[0, 0, 9, 0], [2, 0, 0, 0], [0, 2, 0, 0], [0, 0, 0, 1]]))
    assert (sampled.is_axial, sampled.length_mm, sampled.height_mm) == (False, 160, 190)
    assert sampled.head[:, 40:95].any() and not sampled.head[:, :35].any()


def test_the_pose_found_does_not_depend_on_the_side_it_is_seen_from():
    cube = torch.rand(1, 4, 4, 4, generator=torch.Generator().manual_seed(0))
    cube += cube.flip(1)
    for (second, first), both in np.ndenumerate(orientation._composed().numpy()):
        twice = orientation.laid(orientation.laid(cube, first), second)
        assert torch.equal(twice, orientation.laid(cube, both))


def test_the_shipped_model_doubts_pure_noise():
    noise = np.random.default_rng(0).uniform(0, 1, (200, 200, 8)).astype(np.float32)
    result = translated(noise, (1, 1, 1))
    assert result.trust == "review"
    assert any("training scan" in warning for warning in result.warnings)


@cache
def scan(name):
    """Slices about 7 mm apart."""
    image = nib.as_closest_canonical(nib.load(SHARED / f"{name}.nii.gz"))
    image = image.slicer[:, :, :: max(round(7 / image.header.get_zooms()[2]), 1)]
    return image.get_fdata(dtype=np.float32), np.array(image.header.get_zooms())


def translated(voxels, spacing, direction="t1_to_t2", model=None):
    image = nib.Nifti1Image(np.ascontiguousarray(voxels), np.diag([*spacing, 1]))
    return Translator.load(model, direction).translate(image)


T1, T2 = (f"ixi/val/{contrast}/IXI017-Guys-0698" for contrast in ("t1", "t2"))


@real
@pytest.mark.parametrize(
    ("name", "direction", "reason"),
    [
        (T1, "t1_to_t2", None),
        (T2, "t2_to_t1", None),
        (T2, "t1_to_t2", "like a T2, not a T1"),
        (T1, "t2_to_t1", "like a T1, not a T2"),
        ("lesions/flair/ms26", "t1_to_t2", "like a FLAIR, not a T1"),
    ],
)
def test_real_scans(name, direction, reason):
    result = translated(*scan(name), direction)
    assert result.trust == ("review" if reason else "ok")
    assert reason in " ".join(result.warnings) if reason else not result.warnings


@real
def test_the_first_models_dark_ventricles_are_noticed():
    result = translated(*scan("lesions/t1/ms19"), model=FIRST)
    assert result.trust == "review" and "black ventricles" in " ".join(result.warnings)


@real
@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda voxels, mm: (-voxels, mm), "negated"),
        (lambda voxels, mm: (voxels[:, ::-1], mm), "the face points to its back"),
        (lambda voxels, mm: (voxels, mm / 2), "voxel size in its header"),
        (lambda voxels, mm: (voxels, [*mm[:2], 1]), "distance between slices"),
    ],
    ids=["negated", "back to front", "half the size", "slices of 1 mm"],
)
def test_a_real_scan_that_was_stored_wrongly(change, reason):
    result = translated(*change(*scan(T1)))
    assert result.trust == "review" and reason in result.warnings[0]
