import json

import numpy as np
import pytest

from tests.runs import write_heads
from ugac_med import Translator
from ugac_med.data.simulation import simulate_head
from ugac_med.evaluation.perturbations import PERTURBATIONS
from ugac_med.transforms.denoise import Denoise
from ugac_med.volume import Volume
from ugac_med.workflows.bundle import Bundle


def ball(thickness_mm=1.0):
    radius = np.linalg.norm(np.indices((64, 64, 40)).T - (32, 32, 20), axis=-1).T
    return Volume(100 * (radius < 24).astype(np.float32), np.diag([1, 1, thickness_mm, 1]))


def denoised(volume):
    made = Denoise()(volume)
    return made.voxels, made.warnings


@pytest.mark.parametrize(
    ("kind", "level", "left", "word"),
    [
        ("rician", 0.3, 0.5, "noisy"),
        ("gaussian", 0.3, 0.5, "noisy"),
        ("impulse", 0.2, 0.5, "spikes"),
    ],
)
def test_heavy_noise_is_tamed_and_named(kind, level, left, word):
    clean = ball()
    noisy = PERTURBATIONS[kind](clean, level)
    voxels, (warning, *_) = denoised(noisy)
    assert word in warning
    assert (
        np.square(voxels - clean.voxels).mean()
        < left**2 * np.square(noisy.voxels - clean.voxels).mean()
    )


@pytest.mark.parametrize(
    "volume",
    [
        ball(),
        PERTURBATIONS["rician"](ball(), 0.05),
        PERTURBATIONS["rician"](ball(thickness_mm=2), 0.3),
        Volume(np.zeros((8, 8, 8), np.float32), np.eye(4)),
        Volume(np.random.default_rng(0).random((2, 30, 30), np.float32), np.eye(4)),
    ],
    ids=["clean", "usual noise", "thick slices", "blank", "narrow"],
)
def test_other_scans_pass_untouched(volume):
    voxels, warnings = denoised(volume)
    assert not warnings
    assert np.array_equal(voxels, volume.voxels)


def test_a_model_that_denoises_withstands_spikes_and_says_so():
    translate, clean = Translator.load("shipped-2").translate_volume, simulate_head(0, "t1")
    before, after = map(translate, (clean, PERTURBATIONS["impulse"](clean, 0.1)))
    assert [any("spikes" in w for w in each.warnings) for each in (before, after)] == [False, True]
    images = [each.volumes["translation"].voxels.ravel() for each in (before, after)]
    assert np.corrcoef(images)[0, 1] > 0.95


def test_a_new_domain_with_units_of_its_own_is_not_denoised(tmp_path):
    write_heads(tmp_path, t1=[0], ct=[1])
    window = {"method": "window", "window": [-1000, 2000]}
    domains = {"t1": {"include": "t1"}, "ct": {"include": "ct", "intensity": window}}
    (spec := tmp_path / "spec.yaml").write_text(json.dumps({"format": 1, "domains": domains}))
    data = Bundle.shipped("train", {"model": "shipped-2", "data_spec": spec})["train::dataset"]
    has = {name: Denoise in map(type, own.steps) for name, own in data.transforms.items()}
    assert (has["t1"], has["ct"]) == (True, False)
