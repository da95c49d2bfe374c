"""Every file under a folder, through links, past loops and past what cannot be opened."""

import errno
import os
import stat
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path

from pathspec import GitIgnoreSpec

from ugac_med.errors import UserError
from ugac_med.io import bids
from ugac_med.io.atomic import PARTIAL_SUFFIX
from ugac_med.io.scan import Unusable

BIDS_SIDE_FOLDER = "It is no part of the BIDS dataset's raw data. To use it, give it as the input."


def absolute(path: Path) -> Path:
    """Unlike Path.resolve, it follows no link, so the user's names stay."""
    return Path(os.path.abspath(path))  # noqa: PTH100


def walk(root: Path, leave_out: Path | None = None) -> Iterator[Path | Unusable]:
    """The regular files under `root`, in a fixed order. Each folder is entered once.

    `leave_out` is the resolved path of a folder not to enter.
    """
    entered: set[Path] = set()  # not inodes: some network drives give every folder the same one
    pending, is_listed = deque([root]), _bidsignore(root)
    while pending:
        path = pending.popleft()
        try:
            status = path.stat()
            if path != root and is_listed(path):
                if stat.S_ISDIR(status.st_mode) or ".nii" in path.suffixes:
                    yield Unusable(path, "skipped", "The dataset's .bidsignore lists it.")
            elif stat.S_ISREG(status.st_mode):
                yield path
            elif not stat.S_ISDIR(status.st_mode):
                yield Unusable(path, "skipped", "It is a pipe, socket or device, not a file.")
            elif (real := path.resolve()) in entered:
                yield Unusable(path, "skipped", "It links to a folder that is already searched.")
            elif path != root and real == leave_out:
                continue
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
    """Hidden files are second copies (git-annex), or are named like scans and are none (macOS)."""
    return name.startswith(".") or name == "__MACOSX" or name.endswith(PARTIAL_SUFFIX)


def _bidsignore(root: Path) -> Callable[[Path], bool]:
    """Whether the dataset's .bidsignore lists a path. `root` may be one subject's folder."""
    dataset = root.parent if root.name.startswith("sub-") and not bids.is_dataset(root) else root
    try:
        lines = (dataset / ".bidsignore").read_text("utf-8-sig", "replace").splitlines()
        patterns = GitIgnoreSpec.from_lines(lines)
    except OSError:
        return lambda _: False
    except ValueError as error:
        raise UserError(f"{dataset / '.bidsignore'} cannot be used: {error}.") from error
    return lambda path: patterns.match_file(f"{path.relative_to(dataset)}{'/' * path.is_dir()}")


def _explain(path: Path, error: OSError) -> Unusable:
    if error.errno == errno.ELOOP:
        return Unusable(path, "skipped", "It is a link that loops back to itself.")
    if error.errno == errno.ENOENT:
        return Unusable(path, "failed", "It is a broken link: its target is missing.")
    return Unusable.unreadable(path, error)
