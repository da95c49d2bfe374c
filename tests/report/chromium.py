"""Debian's Chromium, headless, with nothing of its own on the network."""

import os
import shutil

from selenium import webdriver

MISSING = "Chromium or its driver is not on the PATH: apt-get install chromium chromium-driver"
FLAGS = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update", "--hide-scrollbars"),
    *("--disable-dev-shm-usage", "--host-resolver-rules=MAP * ~NOTFOUND"),
    # Processes and frames made anew for each page, and a toolbar that nobody sees, take seconds.
    "--disable-features=RenderDocument,SpareRendererForSitePerProcess,BackForwardCache,"
    "ProactivelySwapBrowsingInstance,PaintHolding,"
    "InitialWebUI,WebUIReloadButton,WebUIOmniboxPopup,WebUIOmniboxAimPopup",
)


def is_installed():
    return bool(shutil.which("chromium") and shutil.which("chromedriver"))


def start(downloads=None):
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in FLAGS:
        options.add_argument(flag)
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")  # it does not start as root otherwise
    if downloads:
        options.add_experimental_option("prefs", {"download.default_directory": str(downloads)})
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    # Given a driver, Selenium does not try to download one.
    return webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))


def resize(browser, width, height):
    metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
