"""One batch for each core.

When PyTorch splits one batch among its threads, all wait for the slowest at every layer. That is
costly as soon as anything else wants a core, such as the writing of the last scan.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import torch


@contextmanager
def map_over_cores() -> Iterator[Callable[..., Iterator[Any]]]:
    """A `map` that keeps as many cores busy as PyTorch would."""
    threads = torch.get_num_threads()
    if threads == 1:
        yield map
        return
    try:
        with ThreadPoolExecutor(threads, initializer=_use_one_core) as pool:
            yield pool.map
    finally:
        torch.set_num_threads(threads)  # the last setting is also that of threads yet to start


def _use_one_core() -> None:
    torch.get_num_threads()  # a thread's first call sets its number, and would undo ours
    torch.set_num_threads(1)
