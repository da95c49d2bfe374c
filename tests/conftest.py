import os
from functools import cache

# Before torch is imported. The tests run in two processes, and start more.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.pop("MLFLOW_TRACKING_URI", None)

import pytest

from ugac_med.simulation import anatomy

# A head takes seconds to generate, and many tests want the same few.
_generated = cache(anatomy.generate_head)
anatomy.generate_head = lambda seed: _generated(seed).copy()

from tests.runs import write_heads  # noqa: E402


@pytest.fixture(scope="session")
def heads(tmp_path_factory):
    """Two T1 and three T2 scans, of five different simulated people."""
    return write_heads(tmp_path_factory.mktemp("heads"), t1=(0, 1), t2=(2, 3, 4))


@pytest.fixture(scope="session")
def tracking_uri(tmp_path_factory):
    return f"sqlite:///{tmp_path_factory.mktemp('mlflow')}/mlflow.db"
