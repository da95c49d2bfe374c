"""One piece of work for each core.

When PyTorch splits one batch among its threads, all wait for the slowest at every layer. That is
costly as soon as anything else wants a core, such as the writing of the last scan.
"""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import joblib
import torch


def keep_to_quota() -> None:
    """PyTorch counts the host's cores, though a container may be allowed the time of a few."""
    if not os.environ.get("OMP_NUM_THREADS"):
        torch.set_num_threads(min(torch.get_num_threads(), joblib.cpu_count()))


@contextmanager
def one_core_each() -> Iterator[ThreadPoolExecutor]:
    """As many threads as PyTorch would use. Work that has not begun by the end is dropped."""
    threads = torch.get_num_threads()
    pool = ThreadPoolExecutor(threads, initializer=_use_one_core)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)  # the last setting is also that of threads yet to start


@contextmanager
def map_over_cores() -> Iterator[Callable[..., Iterator[Any]]]:
    """A `map` in such threads, unless there is one core alone."""
    if torch.get_num_threads() == 1:
        yield map
    else:
        with one_core_each() as pool:
            yield pool.map


def _use_one_core() -> None:
    torch.get_num_threads()  # a thread's first call sets its number, and would undo ours
    torch.set_num_threads(1)
