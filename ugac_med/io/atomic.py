"""Writes that either finish or leave the old file as it was, and locks around them."""

import errno
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import BaseFileLock, FileLock, SoftFileLock

PARTIAL_SUFFIX = ".ugac-partial"
MARKER_SUFFIX = ".held"
PROBE_BYTES = 1 << 20


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a temporary path beside `path`, which replaces it if the block succeeds.

    The temporary name does not end like `path`, so nothing mistakes it for a finished file.
    """
    temporary = _temporary_beside(path)
    try:
        with _naming_the_cause(temporary.parent):
            yield temporary
        _flush(temporary)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """Yield an empty folder, which becomes `path` if the block succeeds. `path` must not exist."""
    temporary = _temporary_beside(path)
    temporary.mkdir()
    try:
        with _naming_the_cause(temporary):
            yield temporary
        for file in temporary.iterdir():
            _flush(file)
        temporary.rename(path)
    finally:
        remove(temporary)


def locked(path: Path, *, wait: bool = False) -> BaseFileLock:
    """A lock that is held, for the caller to release. Raises filelock.Timeout if it is taken.

    Where the file system has no locks, a marker beside `path` stands in. One that a killed process
    left is cleared on the same machine alone.
    """
    timeout = -1 if wait else 0
    try:
        return FileLock(path).acquire(timeout).lock
    except OSError as error:
        if error.errno not in (errno.ENOLCK, errno.EOPNOTSUPP):
            raise
    return SoftFileLock(f"{path}{MARKER_SUFFIX}").acquire(timeout).lock


def remove_partial_files(folder: Path) -> None:
    """Remove what a killed process left in a folder. Nobody else may be writing there."""
    for leftover in list(folder.glob(f".*{PARTIAL_SUFFIX}")):
        remove(leftover)


def remove(path: Path) -> None:
    """Remove a file or a folder, if it is there. A folder loses its name before its files."""
    if path.is_dir():
        shutil.rmtree(path.rename(_temporary_beside(path)))
    else:
        path.unlink(missing_ok=True)


@contextmanager
def _naming_the_cause(folder: Path) -> Iterator[None]:
    """NumPy says of a short write only how short it was. One more write gets the reason."""
    try:
        yield
    except OSError as error:
        if error.strerror:
            raise
        with tempfile.TemporaryFile(dir=folder) as probe:
            probe.write(bytes(PROBE_BYTES))
        raise OSError(errno.EIO, f"a write stopped short ({error})") from error


def _temporary_beside(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".{uuid.uuid4().hex}{PARTIAL_SUFFIX}")


def _flush(path: Path) -> None:
    with path.open("rb+") as written:
        os.fsync(written.fileno())
