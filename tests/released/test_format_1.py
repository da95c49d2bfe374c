"""What the first release stored, and its configs, open and run. freeze_1.py made the archive."""

import io
import json
import lzma
import pydoc
import re
import tarfile
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from PIL import Image

from tests.monai_command import monai_bundle
from tests.runs import ugac_med
from ugac_med.engines.checkpoint import Checkpoint

KINDS = ("translation", "scale", "shape", "uncertainty")
PAIRS = "scans/pairs"
DATA = {
    "scans": ("--data_spec", "spec.yaml"),
    "pictures": ("--dataset_dir", "scenes"),
    "defaults": ("--dataset_dir", "scans"),
}
pytestmark = pytest.mark.filterwarnings("ignore:parsing config_file")


@pytest.fixture(scope="module")
def uncompressed():
    return lzma.decompress(Path(__file__).with_name("format_1.tar.xz").read_bytes())


@pytest.fixture(autouse=True)
def released(uncompressed, tmp_path, monkeypatch, tracking_uri):
    with tarfile.open(fileobj=io.BytesIO(uncompressed)) as archive:
        archive.extractall(tmp_path, filter="data")
    key = tmp_path / "pseudonymised" / "pseudonym_key.json"  # it alone holds whole paths
    key.write_text(re.sub(r'"[^"]*(?=/scans/pairs)', f'"{tmp_path}', key.read_text()))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", tracking_uri)


def assert_same_volumes(ours, theirs):
    for kind in KINDS:
        new, old = (nib.load(f"{out}/person7_{kind}.nii.gz").get_fdata() for out in (ours, theirs))
        assert np.abs(new - old).max() < 1e-4, kind


def run_config(*files, **options):
    words = [word for key, value in options.items() for word in (f"--{key}", value)]
    return monai_bundle("run", "--config_file", str(list(files)), *words)


@pytest.mark.parametrize(
    ("model", "then"),
    [("calibrated", "out"), ("exported/t1_to_t2", "out"), ("shipped-1", "out_shipped")],
)
def test_a_model_and_its_calibration_give_the_same_volumes(model, then):
    words = ("translate", f"{PAIRS}/t1", "new", "--no-report")
    assert ugac_med(*words, model=model, precision="float32") == 0
    assert_same_volumes("new", then)


@pytest.mark.parametrize("model", ["run_pictures", "exported_pictures/a_to_b"])
def test_a_model_of_pictures_gives_the_same_pictures(model):
    assert ugac_med("translate", "scenes/testA", "new", model=model, precision="float32") == 0
    (then,) = Path("out_pictures").glob("*translation.png")
    new, old = (np.asarray(Image.open(path), int) for path in (Path("new", then.name), then))
    assert np.abs(new - old).max() <= 1


def test_an_exported_bundle_runs_by_its_own_config():
    places = {"bundle_root": "exported/t1_to_t2", "dataset_dir": f"{PAIRS}/t1", "output_dir": "new"}
    config = "exported/t1_to_t2/configs/inference.json"
    assert run_config(config, **places, precision="float32") == 0
    assert_same_volumes("new", "out")


def test_the_inference_configs_run():
    places = {"dataset_dir": f"{PAIRS}/t1", "output_dir": "new", "model": "calibrated"}
    assert run_config("bundles/t1t2/inference.json", **places, precision="float32") == 0
    assert_same_volumes("new", "out")
    assert ugac_med("translate", f"{PAIRS}/t1", "other", config_file="overlays/inference.json") == 0
    assert json.loads(Path("other/person7.json").read_bytes())["settings"]["air_level"] == 0.05
    places = {"dataset_dir": "scenes/testA", "output_dir": "drawn", "model": "run_pictures"}
    assert run_config("bundles/pictures/inference.json", **places) == 0
    assert any(Path("drawn").glob("*translation.png"))


@pytest.mark.parametrize("own_config", [False, True])
@pytest.mark.parametrize("name", DATA)
def test_an_unfinished_training_resumes(name, own_config, caplog, capsys):
    run, overlay = Path(f"unfinished_{name}"), f"overlays/{name}.json"
    before = Checkpoint.load(run)
    if own_config:
        config = f"bundles/{'pictures' if name == 'pictures' else 't1t2'}/train.json"
        words = ("--config_file", str([config, overlay]), *DATA[name], "--output_dir", run)
        assert monai_bundle("run", "training", *words) == 0
    else:
        assert ugac_med("train", *DATA[name], config_file=overlay, output_dir=run) == 0
    assert f"resuming from step {before.step}" in caplog.text + capsys.readouterr().err
    after = Checkpoint.load(run)
    assert (after.finished, after.step) == (True, before.settings["max_steps"])
    # The optimiser went on counting, so its state was taken over.
    assert after.learner["generator_optimizer"]["state"][0]["step"] == after.step
    source = "scenes/testA" if name == "pictures" else f"{PAIRS}/t1"
    assert ugac_med("translate", source, "new", "--no-report", model=run) == 0


@pytest.mark.parametrize("name", ["scans", "pictures"])
def test_a_finished_training_is_left_alone_and_refuses_other_settings(name, capsys):
    model = Path(f"run_{name}/model.pt")
    before = model.read_bytes()
    words = ("train", *DATA[name], "--config_file", f"overlays/{name}.json")
    assert ugac_med(*words, output_dir=model.parent) == 0
    assert model.read_bytes() == before
    assert ugac_med(*words, output_dir=model.parent, seed=1) == 2
    assert "seed was 0 and is now 1" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("out", "words"),
    [
        ("out", ("--model", "calibrated")),
        ("pseudonymised", ("--model", "run_scans", "--pseudonymise")),
    ],
)
def test_an_output_folder_keeps_its_names_and_gives_a_report(out, words, capsys):
    def outputs():
        items = json.loads(Path(out, "manifest.json").read_bytes())["items"]
        return [(item["status"], item["outputs"]) for item in items]

    before = outputs()
    Path(out, "report.html").unlink()
    assert ugac_med("report", out) == 0
    assert Path(out, "report.html").exists()
    assert ugac_med("translate", f"{PAIRS}/t1", out, *words, precision="float32") == 0
    assert outputs() == before
    assert "2 done (2 by an earlier call)" in capsys.readouterr().out


def test_a_folder_of_the_first_shipped_model_goes_on_under_its_new_name(capsys):
    words = ("translate", f"{PAIRS}/t1", "out_shipped", "--no-report")
    assert ugac_med(*words, model="shipped-1", precision="float32") == 0
    assert "2 done (2 by an earlier call)" in capsys.readouterr().out


def test_an_evaluation_is_made_again_with_the_same_scores():
    def psnr():
        (model,) = json.loads(Path("scores/evaluation.json").read_bytes())["models"]
        return model["summary"]["psnr"]["mean"]

    before = psnr()
    assert ugac_med("evaluate", PAIRS, "scores", "--no-robustness", model="run_scans") == 0
    assert psnr() == pytest.approx(before, abs=0.05)


def test_a_model_is_calibrated_and_exported_again():
    assert ugac_med("calibrate", PAIRS, model="run_scans", output_dir="again") == 0
    assert ugac_med("export", "exported/t2_to_t1", "bundles_again") == 0
    words = ("translate", f"{PAIRS}/t1", "new", "--no-report")
    assert ugac_med(*words, model="bundles_again/t1_to_t2", precision="float32") == 0
    assert_same_volumes("new", "out")


def test_every_class_of_the_configs_keeps_its_name():
    configs = "".join(path.read_text("utf-8") for path in Path("bundles").rglob("*.json"))
    targets = set(re.findall(r'"_target_": "(ugac_med[\w.]+)"', configs))
    assert len(targets) == 19
    assert all(callable(pydoc.locate(target)) for target in targets)
