import itertools
import os
import shutil
import signal
import time
from tempfile import NamedTemporaryFile

import pytest
from filelock import FileLock
from mlflow import MlflowClient

from tests.monai_command import start_forked
from tests.runs import SMALL, bundle_command, same_weights, saved_step, ugac_med, write_heads
from ugac_med.engines.checkpoint import Checkpoint
from ugac_med.engines.cycle import CycleStep
from ugac_med.store.model_file import Model

PLAN = SMALL | {
    "max_steps": 90,
    "recipes::anchored::registrations": "[0,0.4]",
    "recipes::anchored::steps_between_registrations": 10,
    "augmentation::transforms::0": '{"_target_":"RandFlip","prob":0.5}',
    "augmentation::transforms::1": '{"_target_":"RandGaussianNoise","prob":0.5}',
}


@pytest.fixture(scope="module")
def plan(heads, tracking_uri):
    return PLAN | {"dataset_dir": heads, "tracking_uri": tracking_uri}


@pytest.fixture(scope="module")
def unbroken(plan, tmp_path_factory):
    run = tmp_path_factory.mktemp("unbroken")
    assert ugac_med("train", **plan, output_dir=run) == 0
    return run


def stop_when(reached, stop_signal, **options):
    """The log and the exit status of MONAI's command, in a process of its own."""
    with NamedTemporaryFile("r") as log:
        process = start_forked(bundle_command("training", **options)[2:], os.devnull, log.name)
        while not reached():
            assert process.is_alive(), log.read()
            time.sleep(0.02)
        os.kill(process.pid, stop_signal)
        process.join()
        return log.read(), process.exitcode


def test_stopping_in_every_phase_gives_the_weights_of_an_unbroken_run(plan, unbroken, tmp_path):
    def in_round(number):
        return lambda: any(tmp_path.glob(f"*/anchors/round{number}-*"))

    def past(step):
        return lambda: saved_step(tmp_path) >= step

    options = plan | {"output_dir": tmp_path, "checkpoint_seconds": 0.1}
    stop_when(in_round(0), signal.SIGKILL, **options)
    run_id = Checkpoint.load(tmp_path).run_id
    client = MlflowClient(plan["tracking_uri"])

    log, status = stop_when(past(1), signal.SIGINT, **options)
    assert status == 130
    assert "resuming from step 0" in log
    assert "same command again resumes" in log
    assert "Traceback" not in log
    assert client.get_run(run_id).info.status == "KILLED"

    stop_when(in_round(1), signal.SIGKILL, **options)
    stop_when(past(50), signal.SIGKILL, **options)
    assert not Checkpoint.load(tmp_path).finished
    assert ugac_med("train", **plan, output_dir=tmp_path) == 0
    assert same_weights(tmp_path, unbroken)
    assert Checkpoint.load(tmp_path).run_id == run_id
    assert client.get_run(run_id).info.status == "FINISHED"
    assert not any(tmp_path.glob("*/anchors"))


def test_another_seed_gives_other_weights(plan, unbroken, tmp_path):
    assert ugac_med("train", **plan, output_dir=tmp_path, seed=1) == 0
    assert not same_weights(tmp_path, unbroken)


def test_a_finished_run_is_left_alone_even_if_its_data_moved(plan, unbroken, tmp_path, caplog):
    before = {path: path.stat().st_mtime_ns for path in unbroken.rglob("*.p*")}
    moved = shutil.copytree(plan["dataset_dir"], tmp_path / "moved")
    assert ugac_med("train", **plan | {"dataset_dir": moved}, output_dir=unbroken) == 0
    assert "left alone" in caplog.text
    assert before == {path: path.stat().st_mtime_ns for path in unbroken.rglob("*.p*")}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"max_steps": 91}, "max_steps was 90 and is now 91"),
        ({"patches::count": 3}, "patches.count was 2 and is now 3"),
        ({"generator::dropout": 0.5}, "generator.dropout"),
        ({"recipes::anchored::cycle": 7}, "recipes.anchored.cycle"),
    ],
)
def test_changed_settings_are_refused_by_name(plan, unbroken, change, message, capsys):
    assert ugac_med("train", **plan | change, output_dir=unbroken) == 2
    assert message in capsys.readouterr().err


def test_changed_data_is_refused_by_name(plan, unbroken, tmp_path, capsys):
    write_heads(tmp_path, t1=(0, 9), t2=(2, 3, 5))
    (tmp_path / "t1" / "person9.nii").rename(tmp_path / "t1" / "person1.nii")
    assert ugac_med("train", **plan | {"dataset_dir": tmp_path}, output_dir=unbroken) == 2
    line = capsys.readouterr().err
    assert "t1/person1.nii (t1 training) has changed" in line
    assert "t2/person4.nii (t2 training) is gone" in line
    assert "t2/person5.nii (t2 training) is new" in line


def test_a_second_training_in_one_folder_is_refused(plan, tmp_path, capsys):
    with FileLock(tmp_path / ".lock"):
        assert ugac_med("train", **plan, output_dir=tmp_path) == 2
    assert "Another training" in capsys.readouterr().err


def test_a_loss_that_is_not_finite_leaves_the_good_weights(plan, tmp_path, monkeypatch, capsys):
    step, numbers = CycleStep.learn, itertools.count()

    def poisoned(self, batch, opened):
        if next(numbers) == 5:
            batch[0].source.fill_(float("nan"))
        return step(self, batch, opened)

    monkeypatch.setattr(CycleStep, "learn", poisoned)
    assert ugac_med("train", **plan, recipe="ugac", output_dir=tmp_path, checkpoint_seconds=0) == 2
    assert "no longer finite" in capsys.readouterr().err
    checkpoint, model = Checkpoint.load(tmp_path), Model.load(tmp_path / "model.pt")
    assert checkpoint.step == model.training["steps"] == 5
    assert all(
        value.isfinite().all() for weights in model.weights.values() for value in weights.values()
    )
    assert MlflowClient(plan["tracking_uri"]).get_run(checkpoint.run_id).info.status == "FAILED"


def test_the_memory_budget_does_not_change_the_weights(plan, unbroken, tmp_path):
    assert ugac_med("train", **plan, output_dir=tmp_path, memory_gb=0) == 0
    assert same_weights(tmp_path, unbroken)


@pytest.mark.parametrize("share", [0, 0.6])
def test_a_finished_runs_damaged_model_is_made_again(plan, unbroken, share, tmp_path, caplog):
    run = shutil.copytree(unbroken, tmp_path / "run")
    os.truncate(run / "model.pt", int(share * (run / "model.pt").stat().st_size))
    assert ugac_med("train", **plan, output_dir=run) == 0
    assert "damaged" in caplog.text
    assert same_weights(run, unbroken)
    assert Model.load(run / "model.pt").seen == Model.load(unbroken / "model.pt").seen
