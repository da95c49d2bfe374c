"""Firefox, headless, with nothing of its own on the network."""

import os
import shutil
from pathlib import Path

from selenium import webdriver

MISSING = "Firefox or geckodriver is not on the PATH: make test-tools"
INSTALLED_BY_MAKE = Path(__file__).parents[2] / ".venv/geckodriver/bin"
PREFERENCES = {
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "browser.download.folderList": 2,
    "browser.download.alwaysOpenPanel": False,
    "widget.gtk.overlay-scrollbars.enabled": True,
    # Starting a process for each page would take longer than the page's test.
    "dom.ipc.processPrelaunch.enabled": False,
    "dom.ipc.keepProcessesAlive.file": 1,
    "dom.ipc.keepProcessesAlive.web": 1,
    # A profile that is thrown away needs no record of its visits.
    "places.history.enabled": False,
    "browser.chrome.site_icons": False,
    "browser.sessionstore.interval": 3_600_000,
}


def _programs():
    folders = os.pathsep.join([*os.get_exec_path(), str(INSTALLED_BY_MAKE)])
    browser = shutil.which("firefox-esr") or shutil.which("firefox")
    return browser, shutil.which("geckodriver", path=folders)


def is_installed():
    return all(_programs())


def start(downloads=None):
    browser, driver = _programs()
    options = webdriver.FirefoxOptions()
    options.binary_location = browser
    options.add_argument("-headless")
    options.enable_bidi = True
    options.unhandled_prompt_behavior = "accept"
    for name, value in PREFERENCES.items():
        options.set_preference(name, value)
    if downloads:
        options.set_preference("browser.download.dir", str(downloads))
    # Given a driver, Selenium does not try to download one.
    return webdriver.Firefox(options, webdriver.FirefoxService(driver))


def resize(browser, width, height):
    viewport = {"width": width, "height": height}
    browser.browsing_context.set_viewport(context=browser.current_window_handle, viewport=viewport)
