import csv
import io
import json
import re
import shutil
from contextlib import contextmanager, redirect_stdout
from types import SimpleNamespace

import nibabel as nib
import numpy as np
import pytest
from markupsafe import escape

from tests.evaluation.heads import head, save, save_model, slab, stored_as
from tests.report import chromium
from ugac_med import Translator
from ugac_med.errors import UserError
from ugac_med.evaluation.measure import scores
from ugac_med.evaluation.pairs import Pair
from ugac_med.tracking import Tracker
from ugac_med.workflows.evaluate import evaluate

FORMULA, MARKUP = "=1+Meier", "<img src=Meier>"


@pytest.fixture(scope="module", autouse=True)
def tracked():
    """What would go to MLflow, whose database takes seconds to create."""
    runs = []

    @contextmanager
    def open_run(uri, experiment, name):
        run = {"name": name, "params": {}, "metrics": {}, "artifacts": []}
        runs.append(run)
        yield SimpleNamespace(
            params=run["params"].update,
            metrics=lambda values, step: run["metrics"].update(values),
            artifact=run["artifacts"].append,
        )
        # As late as the real one may read them.
        run["artifacts"] = [path.read_text() for path in run["artifacts"]]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Tracker, "open", open_run)
        yield runs


@pytest.fixture(scope="module")
def done(tmp_path_factory, tracked):
    root = tmp_path_factory.mktemp("evaluation")
    pairs, out = root / "pairs", root / "out"
    for number, name in enumerate((FORMULA, MARKUP, "broken")):
        for contrast in ("t1", "t2"):
            save(slab(number % 2, contrast), pairs / contrast / f"{name}.nii")
    save(stored_as(head(1, "t2"), "LPS"), pairs / "t2" / f"{MARKUP}.nii")
    save(slab(0, "t2").with_voxels(np.zeros((96, 112, 4))), pairs / "t2" / "broken.nii")
    models = [save_model(root / "Meier" / "run"), save_model(root / "plain" / "run", False)]
    with redirect_stdout(io.StringIO()) as printed:
        evaluate(pairs, out, models=models, device="cpu")
    return SimpleNamespace(
        pairs=pairs,
        out=out,
        models=models,
        printed=printed.getvalue(),
        runs=list(tracked),
        json=json.loads((out / "evaluation.json").read_text()),
    )


def rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_the_scores_are_those_of_the_models_translation(done):
    translator = Translator.load(done.models[0], device="cpu")
    volumes = translator.translate(nib.load(done.pairs / "t1" / f"{FORMULA}.nii")).volumes
    expected = scores(Pair.of(slab(0, "t1"), slab(0, "t2")), volumes)
    model = done.json["models"][0]
    assert {key: model["subjects"][FORMULA][key] for key in expected} == pytest.approx(expected)
    low, high = sorted(row["psnr"] for row in model["subjects"].values())
    assert model["summary"]["psnr"] == {"mean": (low + high) / 2, "low": None, "high": None}
    assert "too few for confidence limits" in done.printed


def test_the_released_names_stay(done):
    assert done.json["format"] == 2
    top = "format direction seed subjects left_out warnings models floors"
    assert set(done.json) >= set(top.split())
    model = done.json["models"][0]
    assert set(model) >= {"name", "provenance", "summary", "subjects", "curves", "robustness"}
    curves = (
        "nominal coverage sigma_by_tenth cover90_by_tenth "
        "removed sparsification sparsification_edges sparsification_best"
    )
    assert set(model["curves"]) >= set(curves.split())
    for file, header in {
        "summary.csv": "model,score,mean,low,high",
        "subjects.csv": "subject,model,registered,psnr,ssim,mae,detail,rho,rho_edges,cover90,"
        "cover90_low,cover90_high,amse_gaussian,assim_gaussian",
        "robustness.csv": "subject,model,perturbation,level,psnr,ssim,ssim_lost,self_mse,"
        "self_ssim,sigma,cover90",
    }.items():
        assert (done.out / file).read_text().startswith(header)


def test_models_stand_beside_each_other_and_the_floors(done):
    table = [row for row in rows(done.out / "subjects.csv") if row["subject"] == MARKUP]
    names = ["Meier/run", "plain/run", "copy of the input", "flat grey head"]
    assert [row["model"] for row in table] == names
    assert [bool(row["rho"]) for row in table] == [True, False, False, False]
    assert all(name in done.printed for name in names)
    assert re.search(r"rician +0\.2 +-?0\.\d{3} ", done.printed)


def test_registration_failures_and_warnings_are_told(done):
    registered = {each["name"]: each["registered"] for each in done.json["subjects"]}
    assert registered == {FORMULA: False, MARKUP: True}
    assert "registered rigidly: 1 of 2" in done.printed
    assert "Left out: broken" in done.printed
    assert re.search(r"Meier/run: .* simulated heads .* \(all subjects\)", done.printed)


def test_the_answers_come_first_and_an_untrained_model_fails_them(done):
    heading, use, blur, *_ = done.printed.splitlines()
    assert heading == "Meier/run, t1_to_t2, on 2 people:"
    assert use.startswith("  NO  It does not clearly beat")
    assert blur.startswith("  NO  It has collapsed")
    page = (done.out / "report.html").read_text()
    for finding in done.json["models"][0]["findings"]:
        assert finding["text"] in done.printed
        assert page.index(escape(finding["text"])) < page.index("<table>")


def test_each_score_is_defined_under_its_table(done):
    page = (done.out / "report.html").read_text()
    for table in page.split("<table>")[1:]:
        scores = set(re.findall(r'<th class="number">(\w+)<', table)) or {"ssim_lost"}
        assert scores == set(re.findall(r"<dt>(\w+)</dt>", table)) - {"registered"}
    for score in ("psnr", "detail", "rho_edges", "cover90_low", "amse", "ssim_lost"):
        assert f"    {score}: " in done.printed


def test_masks_labels_and_kept_maps(done, tmp_path, capsys):
    pairs, out = tmp_path / "pairs", tmp_path / "out"
    t1, t2 = slab(0, "t1"), slab(0, "t2")
    labels = np.zeros(t1.voxels.shape)
    labels[40:50, 50:60], labels[50:55, 50:60] = 7, 1002
    t2 = t2.with_voxels(t2.voxels * (1 + (labels == 7)))
    for name in "abc":
        save(t1, pairs / "t1" / f"{name}.nii")
        save(t2, pairs / "t2" / f"{name}.nii")
    save(stored_as(t1.with_voxels(labels == 7), "LPS"), pairs / "mask" / "a_mask.nii")
    save(t1.with_voxels(0 * labels), pairs / "mask" / "b.nii")
    save(t1.with_voxels(labels), pairs / "mask" / "nobody.nii")
    save(t1.with_voxels(labels), pairs / "labels" / "b_dseg.nii")
    save(t1.with_voxels(labels / 3), pairs / "labels" / "c.nii")
    evaluate(pairs, out, models=done.models[:1], robustness=False, keep_maps=True)
    printed = capsys.readouterr().out
    for told in ("Left out: mask/b.nii", "nobody.nii: no pair", "c.nii: Its values", "fades"):
        assert told in printed
    assert [bool(row["lesion"]) for row in rows(out / "subjects.csv")[::3]] == [True, False, False]

    real, made, error = (
        nib.load(out / "maps" / "b" / f"{kind}.nii.gz").get_fdata()
        for kind in ("real", "run_translation", "run_error")
    )
    np.testing.assert_allclose(error, made - real, atol=1e-6)
    assert np.corrcoef(real[labels > 0], t2.voxels[labels > 0])[0, 1] > 0.9999
    regions = rows(out / "regions.csv")
    assert [(row["subject"], row["label"]) for row in regions] == [("b", "7"), ("b", "1002")]
    for row in regions:
        inside = labels == int(row["label"])
        assert float(row["bias"]) == pytest.approx(error[inside].mean(), abs=1e-5)
        assert float(row["mae"]) == pytest.approx(np.abs(error[inside]).mean(), abs=1e-5)
        assert float(row["volume_ml"]) == pytest.approx(inside.sum() * t1.spacing.prod() / 1000)

    def contents(folder):
        return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}

    save(t1, out / "maps" / "b" / "mine.nii.gz")
    before = contents(out)
    with pytest.raises(UserError, match="segmenter gave no labels"):
        evaluate(
            pairs, out, models=done.models[:1], robustness=False, segmenter="true {input} {output}"
        )
    assert contents(out) == before
    evaluate(pairs, out, models=done.models[:1], direction="t2_to_t1", robustness=False)
    assert contents(out / "earlier" / "t1_to_t2_1") == before
    assert not (out / "maps").exists()


def test_names_stay_text(done):
    for file in ("subjects.csv", "robustness.csv"):
        assert {row["subject"] for row in rows(done.out / file)} == {f"'{FORMULA}", MARKUP}
    page = (done.out / "report.html").read_text()
    assert "&lt;img src=Meier&gt;" in page and MARKUP not in page


def test_the_report_holds_its_own_pictures(done):
    page = (done.out / "report.html").read_text()
    assert set(re.findall(r'(?:src|href)="(\w+):', page)) == {"data"}
    assert page.count("data:image/svg") == 3 + 9
    assert page.count('alt="Uncertainty σ"') == 2 and page.count('alt="Absolute error"') == 4


@pytest.mark.skipif(not chromium.is_installed(), reason=chromium.MISSING)
def test_the_report_opens_alone_and_fits_a_phone(done, tmp_path):
    page = shutil.copy(done.out / "report.html", tmp_path / "moved.html")
    with chromium.start() as browser:
        chromium.resize(browser, 390, 800)
        browser.get(page.as_uri())
        assert browser.execute_script("return [...document.images].every(i => i.naturalWidth)")
        assert browser.execute_script("return document.documentElement.scrollWidth") == 390
        assert browser.get_log("browser") == []


def test_mlflow_gets_the_scores_and_no_names(done):
    for run, model in zip(done.runs, done.json["models"], strict=True):
        assert run["metrics"]["psnr"] == model["summary"]["psnr"]["mean"]
        assert {"ssim_lost/ghost_0.2", "floor_copy/psnr"} <= run["metrics"].keys()
    assert not re.search("Meier|broken|pairs", json.dumps(done.runs))


def test_a_quick_evaluation_of_the_way_back_sets_an_earlier_one_aside(done, tmp_path):
    out = shutil.copytree(done.out, tmp_path / "out")
    for contrast in ("t1", "t2"):
        save(slab(0, contrast), tmp_path / "pairs" / contrast / "a.nii")
    evaluate(
        tmp_path / "pairs", out, models=done.models[1:], direction="t2_to_t1", robustness=False
    )
    result = json.loads((out / "evaluation.json").read_text())
    assert result["subjects"][0]["source"] == "t2/a.nii"
    assert result["models"][0]["summary"]["psnr"]["low"] is None
    assert list(out.rglob("robustness.csv")) == [out / "earlier/t1_to_t2_1/robustness.csv"]


def test_wrong_calls_are_refused_and_spoil_nothing(done, tmp_path):
    (tmp_path / "report.html").write_text("of a batch")
    other = save_model(tmp_path / "other", domains=("ct", "mr"))
    model, new = done.models[0], tmp_path / "new"
    for out, options, cause in (
        (tmp_path, {}, "would be replaced"),
        (tmp_path / "report.html", {}, "is a file"),
        (tmp_path / "report.html" / "below", {}, "Cannot write"),
        (new, {"models": [model, model / "model.pt"]}, "twice"),
        (new, {"models": [model, other]}, "no direction t1_to_t2"),
        (new, {"seed": -1}, "negative"),
        (new, {"segmenter": "cp {input}"}, "needs {input} and {output}"),
        (new, {"segmenter": "no-such-program {input} {output}"}, "no program"),
    ):
        with pytest.raises(UserError, match=cause):
            evaluate(done.pairs, out, **{"models": [model]} | options)
    assert (tmp_path / "report.html").read_text() == "of a batch" and not new.exists()


def test_with_no_usable_pair_the_cause_is_given(done, tmp_path):
    for contrast in ("t1", "t2"):
        (tmp_path / contrast).mkdir()
        shutil.copy(done.pairs / contrast / "broken.nii", tmp_path / contrast)
    with pytest.raises(UserError, match=r"could be scored\. broken"):
        evaluate(tmp_path, tmp_path / "out", models=done.models)
