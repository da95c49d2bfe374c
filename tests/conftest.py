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

# Beginnings of paths. These start first, so that xdist's workers end at about the same time.
SLOWEST = ("tests/training/", "tests/report/", "tests/workflows/", "tests/released/")


def pytest_collection():
    gc.disable()  # the imports make many objects, and next to no garbage


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: not item.nodeid.startswith(SLOWEST))


def pytest_collection_finish():
    gc.freeze()
    gc.enable()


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
