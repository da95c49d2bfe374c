"""Errors that are the user's to fix. They are shown as one line, with no traceback."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ugac_med.text import printable


class UserError(Exception):
    """A wrong call. The message names the cause and the way out."""


class ScanError(UserError):
    """A scan that cannot be read or translated. In a batch it fails alone."""


@contextmanager
def one_line_errors() -> Iterator[None]:
    """End the process on a UserError or Ctrl-C. MONAI lets a SystemExit pass as it is."""
    try:
        yield
    except UserError as error:
        print(printable(f"ugac-med: {error}"), file=sys.stderr)
        raise SystemExit(2) from None
    except KeyboardInterrupt:
        raise SystemExit(130) from None


@contextmanager
def writing_to(output_dir: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = error.strerror or error
        raise UserError(
            f"Cannot write to {output_dir}: {cause}. Fix that, or choose another folder."
        ) from error
