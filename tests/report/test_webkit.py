"""The whole way in WebKit, whose driver can neither download nor give its log."""

import os

import numpy as np
import pytest
from selenium.webdriver import Keys

from tests.report import webkit
from tests.report.page import Page, assert_true_of
from tests.report.phantom import SPOT, SPOT_MM
from tests.report.test_decisions import load, shown, written


def test_a_scan_is_shown_and_decided_from_disk(out, tmp_path):
    if not webkit.is_installed():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(webkit.MISSING)
    with webkit.start() as driver:
        page = Page(driver, None, None).visit(out)
        page.wait(lambda: page["td.picture img"].get_property("naturalWidth"))
        page.open("s9.nii")
        page.press("u", "r")
        np.testing.assert_allclose(page.numbers("position"), SPOT_MM, atol=3)
        assert_true_of(page.readout()["source"], SPOT)
        assert page.pixels("axial", "source").max() > 240
        page.press(Keys.ESCAPE)
        load(page, written(tmp_path, b"\xef\xbb\xbfsep=;\r\ninput;decision\r\ndim.nii;doubt\r\n"))
        page.run("addEventListener('beforeunload', (e) => e.stopImmediatePropagation(), true)")
        assert shown(page.visit(out)) == {"dim.nii": "doubted", "s9.nii": "rejected"}
