"""`evaluate` and `calibrate` for a direction such as t1+t2_to_flair."""

import json
import shutil

import pytest

from tests.evaluation.heads import head, save, save_model, slab, stored_as
from ugac_med import Translator
from ugac_med.evaluation.measure import scores
from ugac_med.evaluation.pairs import Pair
from ugac_med.io.nifti import to_image
from ugac_med.workflows import evaluate as workflow
from ugac_med.workflows.calibrate import calibrate

BOTH = "t1+t2_to_flair"


def flair(number):
    t2 = slab(number, "t2")
    return t2.with_voxels(t2.voxels**0.9)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    run = tmp_path_factory.mktemp("model") / "run"
    return save_model(run, domains=("t1", "t2", "flair"), most_inputs=2)


@pytest.fixture
def pairs(tmp_path):
    """Of a, b and c, the last has no T2."""
    for number, name in enumerate("abc"):
        save(slab(number, "t1"), tmp_path / "pairs" / "t1" / f"{name}.nii")
        save(flair(number), tmp_path / "pairs" / "flair" / f"{name}.nii")
        if name != "c":
            save(slab(number, "t2"), tmp_path / "pairs" / "t2" / f"{name}.nii")
    return tmp_path / "pairs"


def evaluated(pairs, model, monkeypatch):
    monkeypatch.setattr(workflow, "log_result", lambda *_: None)
    out = pairs.parent / "out"
    workflow.evaluate(pairs, out, models=[model], direction=BOTH, robustness=False, device="cpu")
    return json.loads((out / "evaluation.json").read_text())


def test_both_inputs_are_read_and_the_better_copy_is_the_floor(pairs, model, monkeypatch):
    save(stored_as(head(1, "t2"), "LPS"), pairs / "t2" / "b.nii")
    result = evaluated(pairs, model, monkeypatch)
    assert [each["others"] for each in result["subjects"]] == [["t2/a.nii"], ["t2/b.nii"]]
    assert result["left_out"] == [f"c has 1 t1 and 0 t2 and 1 flair scans, too few for {BOTH}."]
    inputs = (to_image(slab(0, contrast)) for contrast in ("t1", "t2"))
    volumes = Translator.load(model, BOTH, device="cpu").translate(*inputs).volumes
    expected = scores(Pair.of(slab(0, "t1"), flair(0)), volumes)
    assert result["models"][0]["subjects"]["a"]["psnr"] == pytest.approx(expected["psnr"])
    assert all(copy["ssim"] > 0.8 for copy in result["floors"][0]["subjects"].values())


def test_calibration_brings_two_inputs_to_their_coverage(pairs, model, monkeypatch, capsys):
    site = pairs.parent / "site"
    calibrate(pairs, model, site, device="cpu")
    printed = capsys.readouterr().out
    assert printed.count("c has 1 t1 and 0 t2 scans") == 1
    before, after = (
        evaluated(pairs, each, monkeypatch)["models"][0]["summary"]["cover90"]["mean"]
        for each in (model, site)
    )
    assert abs(before - 0.9) > 0.03 and after == pytest.approx(0.9, abs=0.005)


def test_directions_that_lack_a_contrast_are_named_once(pairs, model, capsys):
    shutil.rmtree(pairs / "flair")
    calibrate(pairs, model, pairs.parent / "site", device="cpu")
    stored = json.loads((pairs.parent / "site" / "calibration.json").read_text())
    assert set(stored["directions"]) == {"t1_to_t2", "t2_to_t1"}
    (line,) = (line for line in capsys.readouterr().out.splitlines() if "Not calibrated" in line)
    assert BOTH in line and "flair_to_t1" in line and "0 flair scans" in line
