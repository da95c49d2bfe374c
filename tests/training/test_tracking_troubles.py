"""Real stores and MLflow's own server, each with one fault."""

import logging
import shutil
import sqlite3
import sys
import threading
import time
from contextlib import closing
from types import SimpleNamespace

import pytest
from mlflow import MlflowClient
from sqlalchemy import Engine, event
from werkzeug.serving import make_server

from ugac_med.errors import UserError
from ugac_med.tracking import Tracker

PASSWORD = "s3cr%40t"


@pytest.fixture
def database(tracking_uri, tmp_path):
    """A copy, since making a new one takes seconds."""
    MlflowClient(tracking_uri).search_experiments()
    return shutil.copy(tracking_uri.removeprefix("sqlite:///"), tmp_path / "own.db")


@pytest.fixture
def server(tracking_uri, tmp_path, monkeypatch):
    """`refused` maps a part of a path to the status that a proxy in front of it answers."""
    from mlflow.server import app, handlers

    monkeypatch.setenv("_MLFLOW_SERVER_FILE_STORE", tracking_uri)
    monkeypatch.setenv("_MLFLOW_SERVER_ARTIFACT_ROOT", "mlflow-artifacts:/")
    monkeypatch.setenv("_MLFLOW_SERVER_SERVE_ARTIFACTS", "true")
    monkeypatch.setenv("_MLFLOW_SERVER_ARTIFACT_DESTINATION", str(tmp_path / "served"))
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    monkeypatch.setattr(handlers, "_artifact_repo", None)
    monkeypatch.setattr("mlflow.tracking._tracking_service.utils._tracking_uri", None)
    monkeypatch.setattr(logging.getLogger("werkzeug"), "disabled", True)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "")  # the server sets both
    refused = {}

    def proxy(environ, respond):
        for part, status in refused.items():
            if part in environ["PATH_INFO"]:
                respond(status, [])
                return [f"<html>{status}</html>".encode()]
        return app(environ, respond)

    made = make_server("127.0.0.1", 0, proxy, threaded=True)
    MlflowClient(tracking_uri).search_experiments()
    threading.Thread(target=made.serve_forever, args=(0.01,)).start()
    yield SimpleNamespace(uri=f"http://me:{PASSWORD}@127.0.0.1:{made.port}", refused=refused)
    made.shutdown()


def track(uri, experiment):
    with Tracker.open(str(uri), experiment, "run") as tracker:
        for step in range(2):
            tracker.artifact(__file__)
            tracker.metrics({"loss": 1.0}, step)
    return tracker.run_id


def assert_whole(uri, run_id):
    client = MlflowClient(uri)
    assert client.get_run(run_id).info.status == "FINISHED"
    assert [metric.step for metric in client.get_metric_history(run_id, "loss")] == [0, 1]


def said(caplog):
    [message] = [r.getMessage() for r in caplog.records if r.name == "ugac_med.tracking"]
    return message


def test_a_server_gets_all_and_its_password_is_not_printed(server, tracking_uri, tmp_path, capfd):
    assert_whole(tracking_uri, track(server.uri, "served"))
    assert list((tmp_path / "served").rglob("*.py"))
    assert "s3cr" not in str(capfd.readouterr())


@pytest.mark.parametrize("status", ["413 Too Large", "500 Error"])
def test_a_refused_upload_blocks_nothing(status, server, tracking_uri, caplog):
    server.refused["mlflow-artifacts"] = status
    assert_whole(tracking_uri, track(server.uri, "served"))
    assert said(caplog).startswith("MLflow refused an artifact")
    assert status[:3] in said(caplog)
    assert "s3cr" not in caplog.text


@pytest.mark.parametrize(
    ("status", "words"),
    [("401 Unauthorized", "refused the run"), ("503 Away", "cannot be reached")],
)
def test_a_server_that_takes_nothing(status, words, server, caplog):
    server.refused["/"] = status
    assert track(server.uri, "served") is None
    assert words in caplog.records[0].getMessage()
    assert status[:3] in caplog.text
    assert "s3cr" not in caplog.text


def test_records_wait_for_a_server_that_comes_back(server, tracking_uri, caplog):
    with Tracker.open(server.uri, "served", "run") as tracker:
        server.refused["/"] = "503 Away"
        for step in range(2):
            tracker.metrics({"loss": 1.0}, step)
        wait_for("cannot be reached", caplog)
        server.refused.clear()
    assert_whole(tracking_uri, tracker.run_id)


def wait_for(words, caplog):
    deadline = time.monotonic() + 30
    while words not in caplog.text:
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.parametrize(("root", "cause"), [("file", "Not a directory"), ("s3", "boto3")])
def test_artifacts_with_nowhere_to_go(root, cause, tracking_uri, tmp_path, monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "boto3", None)  # so nothing can leave this machine
    (tmp_path / "file").touch()
    location = "s3://bucket/runs" if root == "s3" else (tmp_path / "file/runs").as_uri()
    MlflowClient(tracking_uri).create_experiment(root, location)
    assert_whole(tracking_uri, track(tracking_uri, root))
    assert cause in said(caplog)


def test_a_locked_database_is_waited_for(database, caplog):
    def impatient(connection, cursor, statement, parameters, *_):
        return statement.replace("busy_timeout = 20000", "busy_timeout = 10"), parameters

    uri = f"sqlite:///{database}"
    event.listen(Engine, "before_cursor_execute", impatient, retval=True)
    try:
        with (
            Tracker.open(uri, "locked", "run") as tracker,
            closing(sqlite3.connect(database)) as other,
        ):
            other.execute("BEGIN IMMEDIATE")
            for step in range(2):
                tracker.metrics({"loss": 1.0}, step)
            wait_for("database is locked", caplog)
    finally:
        event.remove(Engine, "before_cursor_execute", impatient)
    assert_whole(uri, tracker.run_id)
    assert said(caplog).startswith("MLflow is busy")


@pytest.mark.parametrize(
    ("uri", "cause"),
    [
        ("sqlite:///file:{}?mode=ro&uri=true", "readonly database"),
        ("sqlite:///{}/below.db", "File exists"),
        ("{}.folder", "use a database"),
    ],
)
def test_a_store_that_takes_no_run(uri, cause, database, caplog, capfd, monkeypatch):
    monkeypatch.chdir(database.parent)
    monkeypatch.delenv("MLFLOW_ALLOW_FILE_STORE", raising=False)
    assert track(uri.format(database), "refused") is None
    assert cause in said(caplog)
    assert "nothing tracked" in said(caplog)
    assert "Traceback" not in capfd.readouterr().err


def test_a_deleted_experiment_stays_deleted(tracking_uri, caplog):
    client = MlflowClient(tracking_uri)
    client.delete_experiment(client.create_experiment("gone"))
    run = client.get_run(track(tracking_uri, "gone"))
    assert client.get_experiment(run.info.experiment_id).name == "gone-2"
    assert client.get_experiment_by_name("gone").lifecycle_stage == "deleted"
    assert "was deleted" in said(caplog)


def test_an_unknown_kind_of_uri_is_a_wrong_call():
    with pytest.raises(UserError, match="no such kind") as raised:
        track(f"htp://me:{PASSWORD}@127.0.0.1", "typo")
    assert "s3cr" not in str(raised.value)
