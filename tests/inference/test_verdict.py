"""The verdict: each fault is named as itself, and what is ordinary passes."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import torch
from scipy import ndimage

from tests.data.builders import simulated
from tests.inference.models import echo_model
from ugac_med.evaluation.perturbations import PERTURBATIONS
from ugac_med.inference import orientation
from ugac_med.inference.sections import Sections
from ugac_med.inference.verdict import ADULT_LENGTHS, ANY_DIRECTION, TRAINING, Judge, seen_among
from ugac_med.inferers.prediction import Prediction
from ugac_med.store.model_file import Model, locate
from ugac_med.transforms.head import head_mask
from ugac_med.volume import Volume

SHARED = Path(__file__).parents[3] / "shared"
real = pytest.mark.skipif(not SHARED.is_dir(), reason=f"there are no real scans in {SHARED}")
T1, T2 = (f"ixi/val/{contrast}/IXI017-Guys-0698" for contrast in ("t1", "t2"))
RANDOM = np.random.default_rng


def judge(seen, **changes):
    return Judge(replace(echo_model(**changes), seen={"t1_to_t2": {}} | seen), "t1_to_t2")


@cache
def of_simulated_heads():
    return judge({"t1": seen_among([simulated(n, "t1") for n in (1, 2, 3)], "t1")})


def of_adults():
    return judge({ANY_DIRECTION: ADULT_LENGTHS})


def codes(judge, volume, domain="t1"):
    return [finding.code for finding in judge.checked(volume, domain).warnings]


@cache
def scan(name):
    """Slices about 5 mm apart."""
    image = nib.as_closest_canonical(nib.load(SHARED / f"{name}.nii.gz"))
    image = image.slicer[:, :, :: max(round(5 / image.header.get_zooms()[2]), 1)]
    return Volume(image.get_fdata(dtype=np.float32), image.affine)


def zoomed(volume, *times):
    return replace(volume, affine=volume.affine @ np.diag([*times, 1]))


def prediction(image, sigma=0.1):
    image = torch.tensor(image.T / image.max())[None]
    normal = torch.full_like(image, sigma * 2**0.5), torch.full_like(image, 2)
    return Prediction(image, *normal, simulated(0, "t1").affine)


def tissue(x):
    return np.median(x[x > x.mean()])


def with_void(x):
    across, along = (np.linspace(-1, 1, side) for side in x.shape[:2])
    return x * (np.hypot(across[:, None] - 0.25, along - 0.3) > 0.18)[..., None]


DAMAGE = {
    "negated": lambda x: x.max() - x,
    "negative": lambda x: (
        np.where(head_mask(x), x - 0.9 * tissue(x), 0)
        + RANDOM(0).normal(0, 0.01 * tissue(x), x.shape)
    ),
    "noisy": lambda x: abs(x + RANDOM(0).normal(0, 0.35 * tissue(x), x.shape)),
    "clipped": lambda x: x.clip(max=0.95 * tissue(x)),
    "repeated": lambda x: x + 0.4 * np.roll(x, x.shape[1] // 2, axis=1),
    "no_brain": lambda x: head_mask(x) * RANDOM(0).normal(100, 1, x.shape),
    "blurred": lambda x: ndimage.gaussian_filter(x, (3, 3, 0)),
    "shaded": lambda x: x * np.geomspace(1, 100, len(x))[:, None, None] ** 1.2,
    "dark_band": lambda x: x * np.where(abs(np.arange(x.shape[1]) - 110) < 7, 0.3, 1)[:, None],
    "crushed": lambda x: (x - 0.4 * tissue(x)).clip(0),
    "washed_out": lambda x: x + 1.5 * tissue(x) * head_mask(x),
}


@pytest.mark.parametrize("code", ["negated", "negative", "noisy", "clipped", "repeated", "blurred"])
def test_a_fault_is_named_alone(code):
    clean = simulated(0, "t1")
    assert codes(of_simulated_heads(), clean) == []
    assert codes(of_simulated_heads(), clean.with_voxels(DAMAGE[code](clean.voxels))) == [code]


@real
@pytest.mark.parametrize("code", [*DAMAGE, "void", "misplaced"])
def test_a_real_scans_fault_is_named_alone(code):
    spoil = (DAMAGE | {"void": with_void, "misplaced": lambda x: x[:, ::-1]})[code]
    assert codes(of_adults(), scan(T1).with_voxels(spoil(scan(T1).voxels))) == [code]


@real
@pytest.mark.parametrize(("name", "domain", "tumour"), [(T1, "t1", 0.55), (T2, "t2", 1.8)])
def test_a_blotch_is_shading_unless_a_tumour_looks_like_it(name, domain, tumour):
    across, along, _ = np.ogrid[:256, :256, :1]
    blotch = np.exp(-((np.hypot(across - 100, along - 150) / 26) ** 4))
    for times, expected in ((1 / tumour, ["shaded"]), (tumour, [])):
        spoiled = scan(name).voxels * np.float32(times**blotch)
        assert codes(of_adults(), scan(name).with_voxels(spoiled), domain) == expected


@real
def test_a_low_resolution_along_one_axis_is_not_blamed_on_the_header():
    soft = ndimage.gaussian_filter1d(scan(T1).voxels, 6, axis=1)
    assert codes(of_adults(), scan(T1).with_voxels(soft)) == ["smeared"]


@real
def test_motion_is_named_and_thick_slices_that_were_resampled_are_not():
    moved = PERTURBATIONS["motion"](scan("ixi/val/t2/IXI293-IOP-0876"), 8)
    assert codes(of_adults(), moved, "t2") == ["smeared"]
    moved = PERTURBATIONS["motion"](scan("clinics/t1/siemens3t"), 8)
    assert codes(of_adults(), moved) == ["smeared"]
    thick = scan(T2).with_voxels(ndimage.uniform_filter1d(scan(T2).voxels, 5, axis=1))
    assert codes(of_adults(), thick, "t2") == []


@real
@pytest.mark.parametrize(("times", "code"), [((0.45, 0.45, 0.2), "size"), ((1, 1, 0.2), "uneven")])
def test_a_wrong_voxel_size_is_named(times, code):
    assert codes(of_adults(), zoomed(scan(T1), *times)) == [code]


@real
@pytest.mark.parametrize("model", ["shipped", "shipped-1"])
@pytest.mark.parametrize(
    ("name", "domain", "reason"),
    [
        (T1, "t1", None),
        (T2, "t2", None),
        ("lesions/t1/glioma", "t1", None),
        (T2, "t1", "like a T2, not like a T1"),
        (T1, "t2", "like a T1 or a FLAIR, not like a T2"),
        ("lesions/flair/ms26", "t1", "like a FLAIR"),
    ],
)
def test_real_scans_and_their_contrast(model, name, domain, reason):
    found = Judge(Model.load(locate(model)), "t1_to_t2").checked(scan(name), domain).warnings
    assert [reason in each for each in found] == [True] * bool(reason)


@real
@pytest.mark.parametrize(
    ("grey", "size", "expected"),
    [(0.92, 0.8, ["weak_contrast"]), (0.92, 1, []), (0.97, 1, ["weak_contrast"])],
)
def test_a_babys_weak_contrast_is_named_and_an_adults_spin_echo_passes(grey, size, expected):
    white = np.quantile(scan(T1).voxels[100:150, 100:150], 0.75)
    weak = np.interp(scan(T1).voxels / white, [0, 0.25, 0.68, 1, 3], [0, 0.28, grey, 1, 3])
    assert codes(of_adults(), zoomed(scan(T1).with_voxels(weak), size, size, size)) == expected


def test_a_model_is_held_to_its_own_training_scans():
    def mouse(number):
        head = simulated(number, "t1")
        return zoomed(head.with_voxels(DAMAGE["clipped"](head.voxels)), 0.2, 0.2, 0.2)

    of_mice = judge({"t1": seen_among(map(mouse, (1, 2)), "t1")})
    assert codes(of_mice, mouse(0)) == []
    assert codes(of_mice, simulated(0, "t1")) == ["size"]
    assert codes(of_simulated_heads(), mouse(0)) == ["clipped"]


def test_one_odd_training_scan_turns_no_check_off():
    heads = [simulated(number, "t1") for number in range(4)]
    odd = heads[0].with_voxels(DAMAGE["clipped"](heads[0].voxels))
    assert codes(judge({"t1": seen_among([odd, *heads], "t1")}), odd) == ["clipped"]


@pytest.mark.parametrize(("height_mm", "expected"), [(95, ["size"]), (12, [])])
def test_a_model_of_the_first_format_expects_adults_only_if_it_saw_tall_scans(height_mm, expected):
    old = judge({"t1_to_t2": {"bright_tail": 0.6, "round_trip": 0.2, "height_mm": height_mm}})
    assert codes(old, zoomed(simulated(0, "t1"), 0.2, 0.2, 0.2)) == expected


def test_the_reasons_lead_and_hide_what_follows_from_them():
    flat = prediction(np.ones((20, 20, 4), np.float32))
    assert [each.code for each in judge({})(["Odd."], flat).warnings] == ["flat_output", "remark"]
    clean = simulated(0, "t1")
    clipped = of_simulated_heads().checked(clean.with_voxels(clean.voxels.clip(max=300)), "t1")
    verdict = judge({})(["Odd.", *clipped.warnings], flat)
    assert verdict.trust == "review"
    assert [each.code for each in verdict.warnings] == ["clipped", "remark"]


@pytest.mark.parametrize("warning", TRAINING)
def test_a_training_that_warned_marks_every_scan_of_that_direction(warning):
    made = prediction(simulated(0, "t2").voxels)
    for direction, trust in (("t1_to_t2", "review"), ("t2_to_t1", "ok")):
        assert judge({}, training={"warnings": {direction: [warning]}})([], made).trust == trust


def test_the_expected_error_is_the_calibrated_sigma_over_the_heads_mean():
    image = np.pad(np.ones((120, 120, 9), np.float32), ((60, 60), (60, 60), (0, 0)))
    made = prediction(image, sigma=0.2)
    assert replace(judge({}), factor=1.5)([], made).expected_error == pytest.approx(0.3, abs=1e-3)
    assert judge({}, uncertainty=False)([], made).expected_error is None


def test_a_sagittal_stack_is_measured_in_its_own_slices_without_the_neck():
    head = np.zeros((11, 128, 128), np.float32)
    head[1:10, :, :44], head[1:10, 24:104, 44:104] = 1, 2
    sections = Sections.of(Volume(head, np.diag([9, 2, 2, 1])))
    assert (sections.is_axial, sections.length_mm) == (False, 160)
    assert np.ptp(sections.coarse[sections.brain]) < 0.01


def test_the_pose_found_does_not_depend_on_the_side_it_is_seen_from():
    cube = torch.rand(1, 4, 4, 4, generator=torch.Generator().manual_seed(0))
    cube += cube.flip(1)
    for (second, first), both in np.ndenumerate(orientation._composed().numpy()):
        twice = orientation.laid(orientation.laid(cube, first), second)
        assert torch.equal(twice, orientation.laid(cube, both))
