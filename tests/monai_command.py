"""MONAI's command in this process: starting another takes 10 s."""

import logging
import runpy
import sys
from contextlib import contextmanager
from unittest import mock


@contextmanager
def own_logging():
    """A bundle's logging.conf replaces the handlers of the whole process."""
    with mock.patch.object(logging.root, "handlers", []):
        yield


def monai_bundle(*words):
    """The exit status of `python -m monai.bundle WORDS`."""
    with own_logging(), mock.patch.object(sys, "argv", ["monai.bundle", *map(str, words)]):
        try:
            runpy.run_module("monai.bundle", run_name="__main__", alter_sys=True)
        except SystemExit as stop:
            return stop.code
    return 0
