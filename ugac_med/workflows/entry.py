"""What the configs call: the few steps between MONAI's items and our plain functions."""

import pydoc
import re
import sys
from collections.abc import Callable
from pathlib import Path
from types import TracebackType
from typing import Any

from fire.parser import DefaultParseValue
from monai.bundle import ConfigParser
from monai.utils import ensure_tuple

from ugac_med.command_line import PATH_ARGUMENTS, check_arguments, command_line
from ugac_med.errors import UserError, one_line_errors
from ugac_med.workflows.bundle import RECORDED, Bundle, as_blueprint, explained, plain

TEXT_OPTIONS = (PATH_ARGUMENTS | {"tracking_uri"}) - {"config_file"}
LIST_OPTIONS = ("participant_label", "maps", "contrasts")
MONAI_OPTIONS = ("run_id", "init_id", "final_id", "meta_file", "logging_file", "tracking")


def typed(name: str) -> dict[str, Any]:
    """What only the command line tells. It refuses a mistyped id, which MONAI would ignore."""
    if not _is_command():
        return {}
    sys.excepthook = _show_wrong_setting
    with one_line_errors():
        return _of_command_line(name).typed


def settings(kind: str, typed: dict[str, Any], **items: Any) -> Any:
    """The typed settings of the class `kind`."""
    make: Any = pydoc.locate(kind)
    known = {key: value for key, value in typed.items() if key in make.model_fields}
    read = {key: value for key, value in items.items() if key not in known}
    return make(
        **known, **{k: as_blueprint(v) if k in RECORDED else plain(v) for k, v in read.items()}
    )


def run(command: Callable[[], Any]) -> None:
    with command_line():
        if status := getattr(command(), "exit_status", 0):
            sys.exit(status)


def inference(marker: object = None) -> None:
    """The entry of a bundle that was exported in format 2."""
    run(lambda: _of_command_line("inference", is_former=True).run())


def training(marker: object = None) -> None:
    """The same, for its training."""
    run(lambda: _of_command_line("train", is_former=True).run())


def _is_command() -> bool:
    program = Path(sys.argv[0]).parts[-3:]
    return program == ("monai", "bundle", "__main__.py") and sys.argv[1:2] == ["run"]


def _of_command_line(name: str, is_former: bool = False) -> Bundle:
    """Fire would turn a folder named 2024.10 into a number, and one named a,b into a tuple."""
    if not _is_command():
        raise UserError("An earlier ugac-med wrote this config. Export the bundle again.")
    texts: dict[str, list[str]] = {}
    values: list[str] = []
    for word in sys.argv[2:]:
        if word.startswith("--"):
            key, equals, text = word[2:].partition("=")
            values = texts[key.replace("-", "_")] = [text] if equals else []
        else:
            values.append(word)
    given: dict[str, Any]
    given = {key: DefaultParseValue(own[0]) if own else True for key, own in texts.items()}
    literals = {
        key: ",".join(own) if key in LIST_OPTIONS else own[0]
        for key, own in texts.items()
        if key in (*TEXT_OPTIONS, *LIST_OPTIONS) and own
        if own[0] != "null" and not own[0].startswith(("$", "@"))
    }
    check_arguments(literals)
    if "args_file" in given:
        given = ConfigParser.load_config_file(given.pop("args_file")) | given
    if "config_file" not in given:
        raise UserError("Give the config as --config_file.")
    files = [Path(file) for file in ensure_tuple(given.pop("config_file"))]
    overrides = {key: v for key, v in given.items() if key not in (*MONAI_OPTIONS, *literals)}
    return Bundle(name, files, overrides, literals, is_former=is_former)


def _show_wrong_setting(
    kind: type[BaseException], error: BaseException, traceback: TracebackType | None
) -> None:
    """MONAI builds the items before any of our code runs, and wraps what they raise."""
    if re.match(
        r"Cannot locate|Failed to (evaluate|instantiate)(?!.*workflows\.entry\.run)", str(error)
    ):
        with one_line_errors():
            raise explained(error)
    sys.__excepthook__(kind, error, traceback)
