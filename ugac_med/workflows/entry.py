"""What `python -m monai.bundle run` calls."""

import argparse
import sys
import time
from pathlib import Path

from ugac_med.command_line import check_arguments, command_line
from ugac_med.workflows.bundle import Bundle

TEXT_OPTIONS = (
    "dataset_dir",
    "pairs_dir",
    "label_maps",
    "data_spec",
    "output_dir",
    "model",
    "tracking_uri",
)
LIST_OPTIONS = ("participant_label", "maps")


def training(marker: object = None) -> None:
    started = time.monotonic() - (time.process_time() if _is_command() else 0)
    from ugac_med.workflows.train import train  # MLflow is slow to import

    with command_line():
        train(Bundle.running("train", marker, _as_typed()), started)


def inference(marker: object = None) -> None:
    from ugac_med.workflows.translate import translate

    with command_line():
        if status := translate(Bundle.running("inference", marker, _as_typed())):
            sys.exit(status)


def _as_typed() -> dict[str, str]:
    """Fire would turn a folder named 2024.10 into a number, and one named a,b into a tuple."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for option in TEXT_OPTIONS:
        parser.add_argument(f"--{option}", f"--{option.replace('_', '-')}")
    for option in LIST_OPTIONS:
        parser.add_argument(f"--{option}", f"--{option.replace('_', '-')}", nargs="+")
    typed = vars(parser.parse_known_args(None if _is_command() else [])[0])
    check_arguments(typed)
    typed |= {option: ",".join(typed[option]) for option in LIST_OPTIONS if typed[option]}
    return {k: v for k, v in typed.items() if v not in (None, "null") and v[:1] not in ("$", "@")}


def _is_command() -> bool:
    return Path(sys.argv[0]).parts[-3:] == ("monai", "bundle", "__main__.py")
