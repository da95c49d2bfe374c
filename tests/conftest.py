import gc
import os
from pathlib import Path

# Before torch is imported. The tests run in two processes, and start more.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.pop("MLFLOW_TRACKING_URI", None)
os.environ["PYTHONPATH"] = os.pathsep.join(
    filter(None, [str(Path(__file__).with_name("startup")), os.environ.get("PYTHONPATH")])
)

import pytest

from tests import order, remembered


def pytest_collection(session):
    """Not at the top, where the workers would wait for xdist's leader to import torch."""
    if not session.config.pluginmanager.has_plugin("dsession"):
        gc.disable()  # the imports make many objects, and next to no garbage
        remembered.install()


def pytest_collection_modifyitems(config, items):
    if hasattr(config, "workerinput"):
        items.sort(key=lambda item: order.place_of(item.nodeid))


def pytest_xdist_make_scheduler(config, log):
    return order.Scheduling(config, log) if config.getoption("dist") == "loadfile" else None


def pytest_collection_finish():
    gc.freeze()
    gc.enable()


@pytest.fixture
def afresh(monkeypatch):
    """Nothing comes from an earlier call. See remembered.py."""
    monkeypatch.setattr(remembered, "is_on", False)


@pytest.fixture(scope="session")
def heads(tmp_path_factory):
    """Two T1 and three T2 scans, of five different simulated people."""
    from tests.runs import write_heads

    return write_heads(tmp_path_factory.mktemp("heads"), t1=(0, 1), t2=(2, 3, 4))


@pytest.fixture(scope="session")
def tracking_uri(tmp_path_factory):
    from sqlalchemy import Engine, event

    # A training commits dozens of times, and no test's store has to outlast a power cut.
    event.listen(Engine, "connect", lambda store, _: store.execute("PRAGMA synchronous = OFF"))
    return f"sqlite:///{tmp_path_factory.mktemp('mlflow')}/mlflow.db"
