"""MONAI's command and torchrun, without the seconds that a new process takes to import them."""

import logging
import multiprocessing
import os
import runpy
import sys
from contextlib import contextmanager
from subprocess import CompletedProcess
from tempfile import NamedTemporaryFile
from unittest import mock

PRELOADED = [
    "ugac_med.engines.trainer",
    "ugac_med.workflows.evaluator",
    "ugac_med.workflows.train",
    "ugac_med.workflows.translate",
    "fire",
    "matplotlib.backends.backend_agg",
    "mlflow.store.tracking.sqlalchemy_store",
    "torch._dynamo",
    "torch.distributed.run",
]
TORCHRUN = ["torch.distributed.run", "--nproc_per_node=2", "--monitor_interval=0.05"]
TORCHRUN += ["--rdzv_backend=c10d", "--rdzv_endpoint=127.0.0.1:0", "--local_addr=127.0.0.1"]
# Followed by a script. The ranks then have torchrun's imports.
FORKING_TORCHRUN = [*TORCHRUN, "--start_method=fork", "--run_path"]


@contextmanager
def own_logging():
    """A bundle's logging.conf replaces the handlers of the whole process."""
    with mock.patch.object(logging.root, "handlers", []):
        yield


def monai_bundle(*words):
    """The exit status of `python -m monai.bundle WORDS`."""
    return _run_module("monai.bundle", *words)


def start_forked(words, stdout, stderr, cwd=None):
    """`python -m WORDS` in a process of its own, forked from one that has done the imports."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(PRELOADED)
    places = (stdout, stderr, cwd or os.curdir)
    process = context.Process(target=_run_into, args=(words, dict(os.environ), *places))
    process.start()
    return process


def run_forked(words, cwd=None, timeout=300):
    with NamedTemporaryFile("r") as stdout, NamedTemporaryFile("r") as stderr:
        process = start_forked(words, stdout.name, stderr.name, cwd)
        process.join(timeout)
        process.terminate()
        return CompletedProcess(words, process.exitcode, stdout.read(), stderr.read())


def _run_module(name, *words):
    with own_logging(), mock.patch.object(sys, "argv", [name, *map(str, words)]):
        try:
            runpy.run_module(name, run_name="__main__", alter_sys=True)
        except SystemExit as stop:
            return stop.code
    return 0


def _run_into(words, environment, stdout, stderr, cwd):
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(cwd)
    for number, path in enumerate((stdout, stderr), 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND), number)
    sys.exit(_run_module(*words))
