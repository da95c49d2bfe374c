"""Every file under a folder, through links, past loops and past what cannot be opened."""

import errno
import os
import stat
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from ugac_med.io import bids
from ugac_med.io.atomic import PARTIAL_SUFFIX
from ugac_med.io.scan import Unusable

# These hold second copies of scans (git-annex), or files that are named like scans and are none.
IGNORED_NAMES = {".git", "__MACOSX"}
APPLE_DOUBLE_PREFIX = "._"
BIDS_SIDE_FOLDER = "It is no part of the BIDS dataset's raw data. To use it, give it as the input."


def absolute(path: Path) -> Path:
    """Unlike Path.resolve, it follows no link, so the user's names stay."""
    return Path(os.path.abspath(path))  # noqa: PTH100


def walk(root: Path) -> Iterator[Path | Unusable]:
    """The regular files under `root`, in a fixed order. Each folder is entered once."""
    entered: set[Path] = set()  # not inodes: some network drives give every folder the same one
    pending = deque([root])
    while pending:
        path = pending.popleft()
        try:
            status = path.stat()
            if stat.S_ISREG(status.st_mode):
                yield path
            elif not stat.S_ISDIR(status.st_mode):
                yield Unusable(path, "skipped", "It is a pipe, socket or device, not a file.")
            elif (real := path.resolve()) in entered:
                yield Unusable(path, "skipped", "It links to a folder that is already searched.")
            elif path != root and bids.is_side_folder(path, root):
                yield Unusable(path, "skipped", BIDS_SIDE_FOLDER)
            else:
                entered.add(real)
                _queue_entries(path, pending)
        except OSError as error:
            yield _explain(path, error)


def _queue_entries(folder: Path, pending: deque[Path]) -> None:
    with os.scandir(folder) as listing:
        entries = sorted((e for e in listing if not is_ignored(e.name)), key=lambda e: e.name)
    # Links wait until the end, so that a folder is known by its real name where it has one.
    pending.extend(folder / entry.name for entry in entries if entry.is_symlink())
    pending.extendleft(folder / entry.name for entry in entries[::-1] if not entry.is_symlink())


def is_ignored(name: str) -> bool:
    return (
        name in IGNORED_NAMES
        or name.startswith(APPLE_DOUBLE_PREFIX)
        or name.endswith(PARTIAL_SUFFIX)
    )


def _explain(path: Path, error: OSError) -> Unusable:
    if error.errno == errno.ELOOP:
        return Unusable(path, "skipped", "It is a link that loops back to itself.")
    if error.errno == errno.ENOENT:
        return Unusable(path, "failed", "It is a broken link: its target is missing.")
    return Unusable.unreadable(path, error)
