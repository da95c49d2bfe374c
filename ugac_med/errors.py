"""Errors that are the user's to fix. They are shown as one line, with no traceback."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ugac_med.text import printable

OUT_OF_MEMORY = "The memory ran out. Close other programs, or ask the cluster for more."


class UserError(Exception):
    """A wrong call. The message names the cause and the way out."""


class ScanError(UserError):
    """A scan that cannot be read or translated. In a batch it fails alone."""


@contextmanager
def one_line_errors() -> Iterator[None]:
    """End the process on a UserError, a lack of memory or Ctrl-C. MONAI lets a SystemExit pass."""
    try:
        yield
    except UserError as error:
        print(printable(f"ugac-med: {error}"), file=sys.stderr)
        raise SystemExit(2) from None
    except KeyboardInterrupt:
        raise SystemExit(130) from None
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        print(f"ugac-med: {OUT_OF_MEMORY}", file=sys.stderr)
        raise SystemExit(1) from None


def is_out_of_memory(error: BaseException | None) -> bool:
    """Of it or its causes. PyTorch and ITK say so in the text of a RuntimeError alone."""
    if error is None:
        return False
    says_so = isinstance(error, RuntimeError) and re.search("(out of|allocate) memory", str(error))
    return bool(says_so) or isinstance(error, MemoryError) or is_out_of_memory(error.__cause__)


@contextmanager
def writing_to(output_dir: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = error.strerror or error
        raise UserError(
            f"Cannot write to {output_dir}: {cause}. Fix that, or choose another folder."
        ) from error
