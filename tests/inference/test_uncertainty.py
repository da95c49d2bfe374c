"""Passes with dropout, and calibration."""

import json
from dataclasses import replace
from itertools import product

import nibabel as nib
import numpy as np
import pytest

from tests.evaluation.heads import save, slab
from tests.runs import ugac_med, write_heads
from ugac_med import Translator, UserError
from ugac_med.evaluation.calibration import Fit
from ugac_med.store.model_file import SHIPPED, Model


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pairs")
    for number, contrast in product(range(3), ("t1", "t2")):
        save(slab(number, contrast), folder / contrast / f"person{number}.nii")
    return folder


def test_epistemic_adds_two_maps_and_changes_no_other(pairs, tmp_path):
    scan = pairs / "t1" / "person0.nii"
    assert ugac_med("translate", scan, tmp_path, "--no-report", epistemic=3) == 0
    maps = {
        kind: nib.load(tmp_path / f"person0_{kind}.nii.gz").get_fdata()
        for kind in ("translation", "uncertainty", "epistemic", "total")
    }
    assert maps["epistemic"].mean() > 1e-3
    np.testing.assert_allclose(
        maps["total"], np.hypot(maps["uncertainty"], maps["epistemic"]), 1e-5
    )
    plain, again = (Translator.load(epistemic=n).translate(nib.load(scan)) for n in (0, 3))
    assert plain.epistemic is None
    np.testing.assert_array_equal(plain.translation.get_fdata(), maps["translation"])
    np.testing.assert_array_equal(again.epistemic.get_fdata(), maps["epistemic"])


def test_epistemic_is_refused_without_dropout(tmp_path):
    model = Model.load(SHIPPED)
    replace(model, generator=model.generator | {"dropout": 0}).save(tmp_path / "model.pt")
    with pytest.raises(UserError, match="without dropout"):
        Translator.load(tmp_path, epistemic=5)


def test_a_subject_is_checked_with_a_factor_from_the_others_alone():
    ratios = [np.linspace(0, 2, 1001), np.linspace(0, 2, 101), np.linspace(0, 4, 1001)]
    fit = Fit.of(ratios)
    assert fit.before == pytest.approx([0.5, 0.5, 0.25], abs=0.01)
    assert fit.left_out == pytest.approx([1, 1, 0.45], abs=0.01)
    assert fit.factor == pytest.approx(2.8, abs=0.01)


def test_calibration_scales_a_copy_and_is_recorded(pairs, tmp_path, capsys):
    installed = {path: path.read_bytes() for path in SHIPPED.parent.iterdir()}
    copy = tmp_path / "site"
    assert ugac_med("calibrate", pairs, "--in_place") == 2
    assert ugac_med("calibrate", pairs, output_dir=copy) == 0
    assert "fitted on the others" in capsys.readouterr().out
    assert installed == {path: path.read_bytes() for path in SHIPPED.parent.iterdir()}

    stored = json.loads((copy / "calibration.json").read_text())
    factor, image = stored["directions"]["t1_to_t2"]["factor"], nib.load(pairs / "t1/person0.nii")
    before, after = (Translator.load(model).translate(image) for model in (None, copy))
    assert abs(factor - 1) > 0.01
    for kind, times in (
        ("translation", 1),
        ("shape", 1),
        ("scale", factor),
        ("uncertainty", factor),
    ):
        expected = times * getattr(before, kind).get_fdata()
        np.testing.assert_allclose(getattr(after, kind).get_fdata(), expected, rtol=1e-4)
    assert Translator.load(copy).provenance["settings"]["calibration"]["subjects"] == 3

    assert ugac_med("calibrate", pairs, output_dir=copy) == 2
    assert ugac_med("calibrate", pairs, "--in_place", model=copy) == 0
    assert json.loads((copy / "calibration.json").read_text()) == stored  # it does not compound

    (copy / "calibration.json").write_text(json.dumps(stored | {"model_sha256": "0"}))
    with pytest.raises(UserError, match="other weights"):
        Translator.load(copy)


def test_one_pair_is_too_few(tmp_path, capsys):
    one = write_heads(tmp_path / "one", t1=(0,), t2=(0,))
    assert ugac_med("calibrate", one, output_dir=tmp_path / "site") == 2
    assert "at least 2" in capsys.readouterr().err
    assert not (tmp_path / "site").exists()
