"""What the first release stored opens and runs. freeze_1.py made the archive."""

import re
from pathlib import Path

import pytest

from tests.released import checks
from tests.runs import ugac_med
from ugac_med.engines.checkpoint import Checkpoint
from ugac_med.store.former_names import current_name

ARCHIVE = "format_1.tar.xz"
PAIRS = "scans/pairs"
DATA = {
    "scans": ("--data_spec", "spec.yaml"),
    "pictures": ("--dataset_dir", "scenes"),
    "defaults": ("--dataset_dir", "scans"),
}
pytestmark = pytest.mark.filterwarnings("ignore:parsing config_file")


def with_todays_names(overlay):
    """The step of the upgrade."""
    file = Path(f"overlays/{overlay}.json")
    file.write_text(re.sub(r"ugac_med[\w.]+", lambda old: current_name(old[0]), file.read_text()))
    return file


@pytest.mark.parametrize(
    ("model", "then"),
    [("calibrated", "out"), ("exported/t1_to_t2", "out"), ("shipped-1", "out_shipped")],
)
def test_a_model_and_its_calibration_give_the_same_volumes(model, then):
    words = ("translate", f"{PAIRS}/t1", "new", "--no-report")
    assert ugac_med(*words, model=model, precision="float32") == 0
    checks.assert_same_volumes("new", then)


@pytest.mark.parametrize("model", ["run_pictures", "exported_pictures/a_to_b"])
def test_a_model_of_pictures_gives_the_same_pictures(model):
    assert ugac_med("translate", "scenes/testA", "new", model=model, precision="float32") == 0
    checks.assert_same_pictures("new")


def test_a_bundle_that_is_exported_again_runs_by_its_own_config():
    assert ugac_med("export", "exported/t2_to_t1", "again") == 0
    assert checks.run_exported("again/t1_to_t2", dataset_dir=f"{PAIRS}/t1", output_dir="new") == 0
    checks.assert_same_volumes("new", "out")


@pytest.mark.parametrize("name", DATA)
def test_an_unfinished_training_resumes(name, caplog):
    run, overlay = Path(f"unfinished_{name}"), with_todays_names(name)
    before = Checkpoint.load(run)
    assert ugac_med("train", *DATA[name], config_file=overlay, output_dir=run) == 0
    assert f"resuming from step {before.step}" in caplog.text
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
    words = ("train", *DATA[name], "--config_file", with_todays_names(name))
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
    checks.assert_goes_on(f"{PAIRS}/t1", out, words, capsys)


def test_a_folder_of_the_first_shipped_model_goes_on_under_its_new_name(capsys):
    words = ("translate", f"{PAIRS}/t1", "out_shipped", "--no-report")
    assert ugac_med(*words, model="shipped-1", precision="float32") == 0
    assert "2 done (2 by an earlier call)" in capsys.readouterr().out


def test_an_evaluation_is_made_again_with_the_same_scores():
    checks.assert_evaluated_alike(PAIRS)


def test_a_model_is_calibrated_again():
    assert ugac_med("calibrate", PAIRS, model="run_scans", output_dir="again") == 0
    assert ugac_med("translate", f"{PAIRS}/t1", "new", "--no-report", model="again") == 0
