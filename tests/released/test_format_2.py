"""What the second release stored opens and runs. freeze_2.py made the archive."""

from pathlib import Path

import monai.bundle
import pytest
import torch

from tests.monai_command import own_logging
from tests.released import checks
from tests.runs import ugac_med
from ugac_med.engines.checkpoint import Checkpoint
from ugac_med.store.model_file import Model

ARCHIVE = "format_2.tar.xz"
DATA = {
    "scans": ("--dataset_dir", "scans"),
    "pairs": ("--pairs_dir", "pairs"),
    "adapted": ("--dataset_dir", "scans"),
    "pictures": ("--dataset_dir", "scenes"),
}
pytestmark = pytest.mark.filterwarnings("ignore:parsing config_file")


@pytest.mark.parametrize(
    ("model", "then"),
    [("calibrated", "out"), ("exported/t1_to_t2", "out"), ("shipped-2", "out_shipped")],
)
def test_a_model_and_its_calibration_give_the_same_volumes(model, then):
    words = ("translate", "pairs/t1", "new", "--no-report")
    assert ugac_med(*words, model=model, precision="float32") == 0
    checks.assert_same_volumes("new", then)


def test_a_model_of_two_inputs_gives_the_same_volumes():
    words = ("translate", "pairs", "new", "--no-report", "--direction", "t1+t2_to_flair")
    assert ugac_med(*words, model="run_pairs", precision="float32") == 0
    checks.assert_same_volumes("new/t1", "out_pairs/t1")


def test_exported_bundles_run_by_their_own_configs():
    assert checks.run_exported("exported/t1_to_t2", dataset_dir="pairs/t1", output_dir="new") == 0
    checks.assert_same_volumes("new", "out")
    places = {"dataset_dir": "scenes/testA", "output_dir": "drawn"}
    assert checks.run_exported("exported_pictures/a_to_b", **places) == 0
    checks.assert_same_pictures("drawn")


def test_an_exported_bundle_is_loaded_by_monai_and_adapted_by_its_own_config():
    with own_logging():
        network = monai.bundle.load("t2_to_t1", bundle_dir="exported", device="cpu")
    stored = Model.load(Path("run_scans/model.pt")).weights["t2_to_t1"]
    torch.testing.assert_close(network.state_dict(), stored, rtol=0, atol=0)
    brief = {"dataset_dir": "scans", "max_steps": 2, "reviews": 1, "patches::size": 32}
    assert checks.run_exported("exported/t2_to_t1", "train", output_dir="new", **brief) == 0
    assert len(Model.load(Path("new/model.pt")).lineage) == 1


@pytest.mark.parametrize("name", DATA)
def test_a_killed_training_ends_where_it_would_have(name, caplog):
    run = Path(f"killed_{name}")
    step = Checkpoint.load(run).step
    assert ugac_med("train", *DATA[name], config_file=f"overlays/{name}.json", output_dir=run) == 0
    assert f"resuming from step {step}" in caplog.text
    resumed, whole = (Model.load(Path(f"{kind}_{name}/model.pt")) for kind in ("killed", "run"))
    torch.testing.assert_close(resumed.weights, whole.weights, rtol=0, atol=1e-4)


def test_a_finished_training_is_left_alone():
    before = Path("run_scans/model.pt").read_bytes()
    words = ("train", *DATA["scans"], "--config_file", "overlays/scans.json")
    assert ugac_med(*words, output_dir="run_scans") == 0
    assert Path("run_scans/model.pt").read_bytes() == before


@pytest.mark.parametrize(
    ("out", "words"),
    [
        ("out", ("--model", "calibrated")),
        ("out_shipped", ("--model", "shipped-2")),
        ("pseudonymised", ("--model", "run_scans", "--pseudonymise")),
    ],
)
def test_an_output_folder_goes_on(out, words, capsys):
    checks.assert_goes_on("pairs/t1", out, words, capsys)


def test_a_killed_batch_is_finished(capsys):
    words = ("translate", "pairs/t1", "killed_out", "--model", "calibrated")
    assert ugac_med(*words, precision="float32") == 0
    assert "2 done (1 by an earlier call)" in capsys.readouterr().out


def test_an_evaluation_is_made_again_with_the_same_scores():
    checks.assert_evaluated_alike("pairs")
