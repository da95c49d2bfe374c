"""Files inside a zip archive, and gzipped files. They are read in memory, never unpacked to disk.

A file in an archive has a path as though the archive were a folder: study.zip/DICOM/IM1.
"""

import errno
import gzip
import io
import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import IO, Any, BinaryIO

from ugac_med.errors import ScanError
from ugac_med.io.walk import is_ignored

GZIP_MAGIC = b"\x1f\x8b"
MAX_FILE_BYTES = 10**9
MAX_ARCHIVE_BYTES = 50 * 10**9
MAX_ARCHIVE_FILES = 200_000
ENCRYPTED_FLAG = 1
METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)  # zipfile puts no bound on the others' output
DAMAGE = (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError)


def is_zip(path: Path) -> bool:
    return path.suffix.lower() == ".zip"


def on_disk(path: Path) -> Path:
    """The archive that holds the file, or else the file itself."""
    return next((above for above in path.parents if is_zip(above) and above.is_file()), path)


def members(archive: Path) -> list[Path]:
    """The files in an archive, in order. Raises ScanError if it is damaged or past a limit."""
    try:
        return sorted(_index(archive)[1], key=lambda path: path.parts)
    except OSError as error:
        raise ScanError(f"It cannot be read: {error.strerror}.") from error


def first_bytes(path: Path, count: int) -> bytes:
    """Raises OSError."""
    with _stream(path) as stream:
        return stream.read(count)


@contextmanager
def opened(path: Path) -> Iterator[BinaryIO]:
    """The file's content, in which seeking is cheap. Raises OSError."""
    with _stream(path) as stream:
        if isinstance(stream, io.BufferedReader):
            yield stream
            return
        content = io.BytesIO()
        while piece := stream.read(1 << 20):
            if content.tell() + len(piece) > MAX_FILE_BYTES:
                limit = f"{MAX_FILE_BYTES / 1e9:g} GB"
                raise OSError(errno.EFBIG, f"it unpacks to more than the limit of {limit}")
            content.write(piece)
    content.seek(0)
    yield content


@contextmanager
def _stream(path: Path) -> Iterator[IO[bytes]]:
    stream: Any
    with as_stored(path) as stream:
        is_plain = isinstance(stream, io.BufferedReader)
        if is_plain and path.suffix.lower() == ".gz" and stream.peek(2).startswith(GZIP_MAGIC):
            with _naming_damage(), gzip.GzipFile(fileobj=stream) as stream:
                yield stream
        else:
            yield stream


@contextmanager
def as_stored(path: Path) -> Iterator[Any]:
    """The bytes of the file itself, whether it lies on disk or in an archive. Raises OSError."""
    stream: IO[bytes]
    if (archive := on_disk(path)) == path:
        with path.open("rb") as stream:
            yield stream
        return
    with _naming_damage():
        zipped, entries = _index(archive)
        if path not in entries:
            raise OSError(errno.ENOENT, "it is no longer in its archive")
        with zipped.open(entries[path]) as stream:
            yield stream


@contextmanager
def _naming_damage() -> Iterator[None]:
    try:
        yield
    except (*DAMAGE, ScanError, NotImplementedError, ValueError) as error:
        raise OSError(errno.EIO, "its packed data are truncated or damaged") from error


def _index(archive: Path) -> tuple[zipfile.ZipFile, dict[Path, zipfile.ZipInfo]]:
    state = archive.stat()
    # A forked process must not share its parent's place in the file.
    return _read_index(archive, (state.st_size, state.st_mtime_ns, state.st_ctime_ns, os.getpid()))


@lru_cache(maxsize=2)
def _read_index(
    archive: Path, version: object
) -> tuple[zipfile.ZipFile, dict[Path, zipfile.ZipInfo]]:
    try:
        zipped = zipfile.ZipFile(archive)
    except (*DAMAGE, NotImplementedError, ValueError) as error:
        raise ScanError("It is a truncated or damaged zip archive.") from error
    files = [entry for entry in zipped.infolist() if not entry.filename.endswith(("/", "\\"))]
    _check(files)
    entries = {}
    for entry in files:
        # Outputs mirror these paths, so none may lead out of the archive.
        parts = [part for part in re.split(r"[/\\:]", entry.filename) if part.strip(".")]
        if not parts or any(map(is_ignored, parts)):
            continue
        if (path := archive.joinpath(*parts)) in entries:
            raise ScanError("It is a zip archive with two files of one name. Unpack it first.")
        entries[path] = entry
    return zipped, entries


def _check(files: list[zipfile.ZipInfo]) -> None:
    size = sum(entry.file_size for entry in files)
    if len(files) > MAX_ARCHIVE_FILES or size > MAX_ARCHIVE_BYTES:
        raise ScanError(
            f"It is a zip archive of {len(files):,} files and {size / 1e9:.3g} GB; the limits are "
            f"{MAX_ARCHIVE_FILES:,} files and {MAX_ARCHIVE_BYTES / 1e9:g} GB. Unpack it first."
        )
    if any(entry.flag_bits & ENCRYPTED_FLAG for entry in files):
        raise ScanError("It is a zip archive with a password. Unpack it first.")
    if any(entry.compress_type not in METHODS for entry in files):
        raise ScanError(
            "It is a zip archive packed by a method other than deflate. Unpack it first."
        )
