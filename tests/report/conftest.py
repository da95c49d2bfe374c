import json
import os
import shutil
from contextlib import ExitStack
from functools import cache

import pytest

from tests.batch.stand_in import translate
from tests.report import chromium, firefox
from tests.report.page import Page
from tests.report.phantom import MARKUP, Doubter, save_phantom

BROWSERS = {"chromium": chromium, "firefox": firefox}


@pytest.fixture(scope="package")
def running(tmp_path_factory):
    """Starts each browser once, when it is first needed."""

    @cache
    def start(name):
        if not BROWSERS[name].is_installed():
            (pytest.fail if os.environ.get("CI") else pytest.skip)(BROWSERS[name].MISSING)
        downloads = tmp_path_factory.mktemp("downloads")
        driver = stack.enter_context(BROWSERS[name].start(downloads))
        page = Page(driver, BROWSERS[name].resize, downloads)
        if name == "firefox":
            driver.script.add_javascript_error_handler(lambda error: page.errors.append(error.text))
        return page

    with ExitStack() as stack:
        yield start


@pytest.fixture(params=BROWSERS)
def browser(request, running):
    """Fails the test if a script failed, or a page asked for anything that is not on disk."""
    page = running(request.param)
    page.errors.clear()
    page.resize(1366, 650)  # what a browser leaves of a small laptop's screen
    yield page
    page.run("localStorage.clear()")
    if request.param == "chromium":
        page.errors += [
            entry["message"]
            for entry in page.driver.get_log("browser")
            if entry["level"] == "SEVERE" and entry["source"] != "intervention"
            if "ERR_FILE_NOT_FOUND" not in entry["message"]
        ]
        log = page.driver.get_log("performance")
        events = [json.loads(entry["message"])["message"] for entry in log]
        sent = [event for event in events if event["method"] == "Network.requestWillBeSent"]
        schemes = {event["params"]["request"]["url"].partition(":")[0] for event in sent}
        assert "file" in schemes and schemes <= {"file", "data", "blob"}
    assert page.errors == []


@pytest.fixture(scope="package")
def out(tmp_path_factory):
    """A batch whose folder has been moved, and whose inputs are gone."""
    root = tmp_path_factory.mktemp("report")
    save_phantom(root / "in/s9.nii")
    save_phantom(root / "in/s10.nii", axes="ILP", gain=1.5)
    save_phantom(root / "in" / MARKUP, gain=0.75)
    save_phantom(root / "in/dim.nii", gain=0.25)
    save_phantom(root / "in/sub-01_T2w.nii")
    (root / "in/broken.nii").write_text("no scan")
    translate(root / "in", root / "out", Doubter())
    shutil.rmtree(root / "in")
    return (root / "out").rename(root / "moved #1")


@pytest.fixture
def page(browser, out):
    return browser.visit(out)
