import json
import os

import pytest

from tests.report import chromium


@pytest.fixture(scope="package")
def running_chromium():
    if not chromium.is_installed():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(chromium.MISSING)
    with chromium.start() as browser:
        yield browser


@pytest.fixture
def browser(running_chromium):
    """Fails the test if its pages wrote to the console, or asked for anything not on disk."""
    running_chromium.get("about:blank")
    chromium.resize(running_chromium, 1366, 768)
    running_chromium.get_log("performance")
    yield running_chromium
    assert running_chromium.get_log("browser") == []
    events = [json.loads(e["message"])["message"] for e in running_chromium.get_log("performance")]
    schemes = {
        event["params"]["request"]["url"].partition(":")[0]
        for event in events
        if event["method"] == "Network.requestWillBeSent"
    }
    assert schemes - {"data"} == {"file"}
