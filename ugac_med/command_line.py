"""What every command shares, whether `ugac-med` or `python -m monai.bundle` starts it."""

import logging
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any, TextIO

from ugac_med.errors import UserError, one_line_errors
from ugac_med.text import printable

PATH_ARGUMENTS = {
    *("dataset_dir", "output_dir", "pairs_dir", "label_maps", "data_spec", "config_file"),
    *(
        "model",
        "models",
        "source",
        "pairs",
        "labels",
        "folder",
        "table",
        "write_table",
        "decisions",
    ),
}
# How a progress bar goes back to draw itself again.
REDRAWING = re.compile(r"\r|(\x1b\[A)+\Z")


@contextmanager
def command_line() -> Iterator[None]:
    """Errors take one line, and nothing that is printed or logged can steer the terminal."""
    with ExitStack() as restored:
        output, errors = _Escaping(sys.stdout), _Escaping(sys.stderr)
        for handler in logging.root.handlers:
            if isinstance(handler, logging.StreamHandler) and handler.stream is sys.stderr:
                restored.callback(setattr, handler, "stream", handler.setStream(errors))
        with redirect_stdout(output), redirect_stderr(errors), one_line_errors():
            yield


def check_arguments(arguments: Mapping[str, Any]) -> None:
    """Refuse an empty value, as an unset variable gives, and a path that can name nothing."""
    for name, given in arguments.items():
        for value in given if isinstance(given, list) else [given]:
            if value == "":
                raise UserError(f"The value of {name} is empty. Is a variable of yours not set?")
            if name in PATH_ARGUMENTS and isinstance(value, str):
                _check_path(value)


def _check_path(text: str) -> None:
    try:
        Path(text).expanduser().stat()
    except RuntimeError:
        raise UserError(f"{text} starts with the home of a user who does not exist.") from None
    except (FileNotFoundError, NotADirectoryError):
        pass  # the command knows whether it must exist
    except OSError as error:
        raise UserError(f"The path {text} cannot be used: {error.strerror}.") from None


class _Escaping:
    """A stream that shows control characters, and those that its encoding lacks, as escapes."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        start = redrawing.end() if (redrawing := REDRAWING.match(text)) else 0
        shown = text[:start] + "\n".join(map(printable, text[start:].split("\n")))
        encoding = self._stream.encoding or "utf-8"
        self._stream.write(shown.encode(encoding, "backslashreplace").decode(encoding))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
