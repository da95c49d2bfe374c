"""The stored pixels of DICOM files.

JPEG in all its kinds is decoded in a child process. On a corrupt stream, GDCM may end the process
that it runs in, or print a complaint and return wrong pixels as though all were well.
"""

import os
import pickle
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydicom import Dataset, uid
from pydicom.pixels import get_decoder, pixel_array

from ugac_med.errors import ScanError
from ugac_med.io.dicom.files import quietly, read_whole
from ugac_med.io.scan import DamagedFileError

SYNTAX_OF_ENCODING = {  # by (implicit VR, little endian)
    (True, True): uid.ImplicitVRLittleEndian,
    (False, True): uid.ExplicitVRLittleEndian,
    (False, False): uid.ExplicitVRBigEndian,
}
UNDECODABLE = "A DICOM file's pixels cannot be decoded: it is truncated or damaged."
# libjpeg's words for a stream that it finished by guessing.
COMPLAINTS = (b"corrupt jpeg", b"premature end")


class PixelReader(ExitStack):
    """Reads files one by one. Use it in a `with` block, which ends the child process."""

    _child: "subprocess.Popen[bytes] | None" = None

    def __enter__(self) -> Self:
        return self

    def read(self, path: Path) -> np.ndarray:
        """(frames, rows, columns), before any rescale, with padding masked. Raises ScanError."""
        try:
            with quietly():
                dataset = _read_file(path)
                syntax = dataset.file_meta.TransferSyntaxUID
                _check_syntax(syntax)
                in_child = syntax.is_compressed and syntax != uid.RLELossless
                stored = self._decode_in_child(path) if in_child else pixel_array(dataset)
                stored = _padding_masked(stored, dataset)
        except (ScanError, MemoryError):
            raise
        except Exception as error:  # pydicom has no one type for a file that it cannot decode
            cause = getattr(error, "strerror", None) if isinstance(error, PermissionError) else None
            message = f"A DICOM file cannot be read: {cause}." if cause else UNDECODABLE
            raise DamagedFileError(message, path) from None
        return stored.reshape(-1, *stored.shape[-2:])

    def _decode_in_child(self, path: Path) -> np.ndarray:
        if self._child is None or self._child.poll() is not None:
            self._complaints = self.enter_context(tempfile.TemporaryFile("a+b"))  # noqa: SIM115
            self._child = self.enter_context(
                subprocess.Popen(
                    [sys.executable, "-P", "-m", __name__],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=self._complaints,
                    env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                )
            )
            self.callback(self._child.kill)
        child: Any = self._child
        self._complaints.truncate(0)
        pickle.dump(path, child.stdin)
        child.stdin.flush()
        try:
            stored = pickle.load(child.stdout)
        except (EOFError, pickle.UnpicklingError):
            child.wait()
            stored = None
        self._complaints.seek(0)
        printed = self._complaints.read().lower()
        if stored is None or any(complaint in printed for complaint in COMPLAINTS):
            raise DamagedFileError(UNDECODABLE, path)
        return stored


def _read_file(path: Path) -> Dataset:
    dataset = read_whole(path)
    if not dataset.file_meta.get("TransferSyntaxUID"):
        encoding: Any = dataset.original_encoding
        dataset.file_meta.TransferSyntaxUID = SYNTAX_OF_ENCODING[encoding]
    if dataset.file_meta.TransferSyntaxUID == uid.JPEGExtended12Bit:
        # pydicom keeps 12 bits from GDCM, whose one codec for both syntaxes does decode them.
        dataset.file_meta.TransferSyntaxUID = uid.JPEGBaseline8Bit
    return dataset


def _padding_masked(stored: np.ndarray, dataset: Dataset) -> np.ndarray:
    ends = [dataset.get(keyword) for keyword in ("PixelPaddingValue", "PixelPaddingRangeLimit")]
    # The cast mends a negative value that was saved as unsigned, as scanners do.
    padding = np.array([end for end in ends if isinstance(end, int)]).astype(stored.dtype)
    return np.ma.masked_inside(stored, padding.min(), padding.max()) if padding.size else stored


def _check_syntax(syntax: uid.UID) -> None:
    with suppress(NotImplementedError):
        if get_decoder(syntax).is_available:
            return
    name = syntax.name if syntax.type else "a private transfer syntax"
    raise ScanError(f"Its pixels are in {name}, which cannot be decoded. Export it uncompressed.")


def _serve() -> None:
    """The child: a path in, its pixels or None out, until the parent closes the pipe."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # the codecs print to both streams
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        path = pickle.load(sys.stdin.buffer)
        stored = None
        with suppress(Exception), quietly():
            stored = pixel_array(_read_file(path))
        pickle.dump(stored, replies)
        replies.flush()


if __name__ == "__main__":
    _serve()
