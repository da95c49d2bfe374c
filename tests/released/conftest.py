import re
import tarfile
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def released(request, tmp_path, monkeypatch, tracking_uri):
    """The test runs among the files of its module's archive."""
    with tarfile.open(Path(__file__).with_name(request.module.ARCHIVE)) as archive:
        archive.extractall(tmp_path, filter="data")
    key = tmp_path / "pseudonymised" / "pseudonym_key.json"  # it alone holds whole paths
    key.write_text(re.sub(r'"/[^"]*?(?=(/scans)?/pairs)', f'"{tmp_path}', key.read_text()))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", tracking_uri)
