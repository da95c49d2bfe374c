"""MONAI's command, without the 10 s that a new process takes to import it."""

import logging
import multiprocessing
import os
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


def start_monai_bundle(log, *words):
    """A process that can be killed, forked from one that has done the imports."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["ugac_med.engines.trainer"])
    process = context.Process(target=_run_into, args=(log, words))
    process.start()
    return process


def _run_into(log, words):
    os.dup2(os.open(log, os.O_WRONLY), 2)
    sys.exit(monai_bundle(*words))
