"""What `python -m monai.bundle run` calls."""

import argparse
import inspect
import sys
import time

from monai.bundle import ConfigParser

from ugac_med.command_line import check_arguments, command_line
from ugac_med.workflows.bundle import Bundle

TEXT_OPTIONS = ("dataset_dir", "data_spec", "output_dir", "model", "tracking_uri")
LIST_OPTIONS = ("participant_label", "maps")


def training() -> None:
    started = time.monotonic() - (time.process_time() if _is_command() else 0)
    from ugac_med.workflows.train import train  # MLflow is slow to import

    with command_line():
        train(_running_bundle("train"), started)


def inference() -> None:
    from ugac_med.workflows.translate import translate

    with command_line():
        if status := translate(_running_bundle("inference")):
            sys.exit(status)


def _running_bundle(name: str) -> Bundle:
    """An item gets only its own arguments, but checking and recording need the whole config."""
    callers = (info.frame.f_locals.get("self") for info in inspect.stack(0))
    parser = next(caller for caller in callers if isinstance(caller, ConfigParser))
    return Bundle(parser, name, _as_typed() if _is_command() else {})


def _as_typed() -> dict[str, str]:
    """Fire would turn a folder named 2024.10 into a number, and one named a,b into a tuple."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for option in TEXT_OPTIONS:
        parser.add_argument(f"--{option}", f"--{option.replace('_', '-')}")
    for option in LIST_OPTIONS:
        parser.add_argument(f"--{option}", f"--{option.replace('_', '-')}", nargs="+")
    typed = vars(parser.parse_known_args()[0])
    check_arguments(typed)
    typed |= {option: ",".join(typed[option]) for option in LIST_OPTIONS if typed[option]}
    return {k: v for k, v in typed.items() if v not in (None, "null") and v[:1] not in ("$", "@")}


def _is_command() -> bool:
    return getattr(sys.modules["__main__"].__spec__, "parent", None) == "monai.bundle"
