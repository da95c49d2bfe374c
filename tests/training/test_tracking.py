import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from mlflow import MlflowClient
from sqlalchemy import Engine, event

from tests.runs import SMALL, ugac_med, write_heads
from ugac_med.engines.checkpoint import Checkpoint
from ugac_med.tracking import Tracker

SPEC = """
format: 1
domains:
  t1: {include: t1, validation: t1/person9.nii}
  t2: {include: t2, validation: t2/person9.nii}
"""


def test_a_run_records_everything_but_names(tracking_uri, tmp_path):
    data = write_heads(tmp_path / "secret", t1=(0, 9), t2=(1, 9))
    (data / "spec.yaml").write_text(SPEC)
    options = {"data_spec": data / "spec.yaml", "output_dir": tmp_path / "run", "max_steps": 4}
    assert ugac_med("train", tracking_uri=tracking_uri, **options, **SMALL) == 0

    client = MlflowClient(tracking_uri)
    run = client.get_run(Checkpoint.load(tmp_path / "run").run_id)
    assert run.info.status == "FINISHED"
    assert run.data.params["generator.widths"] == "[8, 8]"
    assert len(run.data.params["data.fingerprint"]) == 64
    assert {"versions.torch", "warning/t1_to_t2/collapse"} <= run.data.tags.keys()
    figures = ("cycle", "adversarial", "discriminator", "anchor", "mean_scale", "mean_shape")
    for direction in ("t1_to_t2", "t2_to_t1"):
        assert {f"{direction}/{name}" for name in figures} <= run.data.metrics.keys()
        assert 0 < run.data.metrics[f"validation/{direction}/cover90"] <= 1
    assert run.data.metrics["speed/steps_per_second"] > 0
    assert [item.path for item in client.list_artifacts(run.info.run_id)] == ["model.pt"]
    assert any((tmp_path / "run" / "pictures").iterdir())
    assert "person" not in str(run.data)
    assert "secret" not in str(run.data)


def test_pictures_are_tracked_for_whoever_asks(heads, tracking_uri, tmp_path):
    options = {"dataset_dir": heads, "output_dir": tmp_path, "tracking_uri": tracking_uri}
    words = ("train", "--track_pictures")
    assert ugac_med(*words, recipe="ugac", max_steps=1, **options, **SMALL) == 0
    run_id = Checkpoint.load(tmp_path).run_id
    assert len(MlflowClient(tracking_uri).list_artifacts(run_id, "pictures")) == 1


def test_a_new_store_outlasts_ctrl_c_and_starts_at_the_same_time(tmp_path):
    def interrupt(connection, cursor, statement, *_):
        if "CREATE TABLE experiment_tags" in statement:
            raise KeyboardInterrupt

    def track(name):
        with Tracker.open(uri, "together", name):
            pass

    uri = f"sqlite:///{tmp_path}/mlflow.db"
    event.listen(Engine, "after_cursor_execute", interrupt)
    with pytest.raises(KeyboardInterrupt):
        track("interrupted")
    event.remove(Engine, "after_cursor_execute", interrupt)
    assert not (tmp_path / "mlflow.db").exists()
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(track, "abc"))
    client = MlflowClient(uri)
    runs = client.search_runs([client.get_experiment_by_name("together").experiment_id])
    assert [run.info.status for run in runs] == ["FINISHED"] * 3


def test_a_server_that_is_down_costs_no_training(heads, tmp_path, caplog):
    with socket.socket() as ours:  # bound and not listening, so every call is refused
        ours.bind(("127.0.0.1", 0))
        uri = f"http://127.0.0.1:{ours.getsockname()[1]}"
        options = {"dataset_dir": heads, "output_dir": tmp_path, "tracking_uri": uri}
        assert ugac_med("train", recipe="ugac", max_steps=2, **options, **SMALL) == 0
    assert "MLflow cannot be reached" in caplog.text
    assert Checkpoint.load(tmp_path).finished


def test_records_wait_for_a_store_that_comes_back(tracking_uri, monkeypatch):
    log_batch, calls = MlflowClient.log_batch, []

    def flaky(*arguments, **keywords):
        calls.append(None)
        if len(calls) == 1:
            raise ConnectionError
        log_batch(*arguments, **keywords)

    monkeypatch.setattr(MlflowClient, "log_batch", flaky)
    with Tracker.open(tracking_uri, "outage", "run") as tracker:
        for step in range(3):
            tracker.metrics({"loss": 1.0}, step)
    history = MlflowClient(tracking_uri).get_metric_history(tracker.run_id, "loss")
    assert [metric.step for metric in history] == [0, 1, 2]


def test_a_run_that_the_store_lacks_is_started_anew(tracking_uri):
    with Tracker.open(tracking_uri, "moved", "run", run_id="0" * 32) as tracker:
        tracker.params({"seed": 3})
    assert MlflowClient(tracking_uri).get_run(tracker.run_id).data.params == {"seed": "3"}


@pytest.mark.parametrize("chosen", [None, "false"])
def test_telemetry_is_off_unless_the_user_chose(chosen):
    name = "MLFLOW_DISABLE_TELEMETRY"
    environment = {k: v for k, v in os.environ.items() if k != name}
    environment |= {name: chosen} if chosen else {}
    # The package itself must set it: any of its modules may import MLflow, by way of MONAI.
    script = f"import os, ugac_med; print(os.environ['{name}'])"
    seen = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert seen.strip() == (chosen or "true")
