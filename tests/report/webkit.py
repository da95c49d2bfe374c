"""WebKitGTK, which has Safari's engine. It cannot run headless, so it gets a screen of its own."""

import os
import shutil
import subprocess
from contextlib import contextmanager

from selenium import webdriver

MISSING = "WebKit's driver or Xvfb is not on the PATH: apt-get install webkit2gtk-driver xvfb"


def is_installed():
    return bool(shutil.which("WebKitWebDriver") and shutil.which("Xvfb"))


@contextmanager
def start():
    command = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-screen", "0", "1600x1200x24"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as screen:
        try:
            environment = os.environ | {"DISPLAY": f":{screen.stdout.readline().strip()}"}
            service = webdriver.WebKitGTKService(shutil.which("WebKitWebDriver"), env=environment)
            with webdriver.WebKitGTK(webdriver.WebKitGTKOptions(), service) as browser:
                yield browser
        finally:
            screen.terminate()
