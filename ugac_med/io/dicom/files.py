"""Single DICOM files: knowing one by its content, and reading its header without its pixels."""

import os
import struct
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from pydicom import Dataset, config, dcmread
from pydicom.filereader import read_partial
from pydicom.uid import DeflatedExplicitVRLittleEndian

from ugac_med.io import packed
from ugac_med.io.scan import OUTPUT_MARK

PREAMBLE_BYTES = 128
# Without a preamble, a file starts with a low tag of the meta or the identifying group.
BARE_STARTS = (b"\x02\x00", b"\x08\x00", b"\x00\x08")
PIXEL_TAGS = {0x7FE00008, 0x7FE00009, 0x7FE00010}
UNDEFINED_LENGTH = 0xFFFFFFFF
ITEM, END_OF_ITEMS = b"\xfe\xff\x00\xe0", b"\xfe\xff\xdd\xe0"

# What `quietly` changes holds for the whole process, so one thread must not undo it for another.
_one_at_a_time = threading.RLock()


@dataclass(frozen=True)
class Pixels:
    """A file's pixel data. `length` is in bytes, and None where they are compressed."""

    length: int | None
    is_whole: bool


def has_dicom_mark(start: bytes) -> bool:
    return start[PREAMBLE_BYTES : PREAMBLE_BYTES + 4] == b"DICM"


def may_be_dicom(start: bytes) -> bool:
    """From a file's first 132 bytes."""
    return has_dicom_mark(start) or (start.startswith(BARE_STARTS) and 0 in start[2:4])


@contextmanager
def quietly() -> Iterator[None]:
    """pydicom warns of each value that breaks the standard, and quotes it: a name, perhaps."""
    with (
        _one_at_a_time,
        warnings.catch_warnings(action="ignore"),
        config.disable_value_validation(),
    ):
        was_disabled, config.logger.disabled = config.logger.disabled, True
        try:
            yield
        finally:
            config.logger.disabled = was_disabled


def read_header(path: Path, tags: list[int] | None = None) -> tuple[Dataset, Pixels | None]:
    """The header, or just `tags` of it. On a damaged file, pydicom may raise anything."""
    lengths: list[int] = []

    def at_pixels(tag: int, vr: str | None, length: int) -> bool:
        if int(tag) in PIXEL_TAGS:
            lengths.append(length)
        return bool(lengths)

    with packed.opened(path) as file:
        header = read_partial(file, at_pixels, force=True, specific_tags=tags)
        if not lengths:
            return header, None
        length = lengths[-1]
        if header.file_meta.get("TransferSyntaxUID") == DeflatedExplicitVRLittleEndian:
            return header, Pixels(length, is_whole=True)  # it has just been unpacked to its end
        is_explicit = file.read(8)[4:6] in (b"OB", b"OW", b"OF", b"OD", b"UN")
        start = file.seek(4 if is_explicit else 0, os.SEEK_CUR)
        if length == UNDEFINED_LENGTH:
            return header, Pixels(None, _fragments_are_whole(file))
        return header, Pixels(length, start + length <= file.seek(0, os.SEEK_END))


def read_whole(path: Path) -> Dataset:
    with packed.opened(path) as file:
        return dcmread(file, force=True)


def is_marked_as_output(header: Dataset) -> bool:
    return header.get("ManufacturerModelName") == OUTPUT_MARK


def is_earlier_output(path: Path) -> bool:
    try:
        with quietly():
            return is_marked_as_output(read_header(path)[0])
    except Exception:
        return False


def _fragments_are_whole(file: BinaryIO) -> bool:
    while len(head := file.read(8)) == 8 and head.startswith(ITEM):
        file.seek(struct.unpack("<I", head[4:])[0], os.SEEK_CUR)
    return head.startswith(END_OF_ITEMS)
