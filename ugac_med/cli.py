"""The ugac-med command. Each subcommand imports what it needs, so that the others start fast."""

import argparse
import functools
import gc
import importlib
import json
import logging
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from ugac_med import __version__, shipped
from ugac_med.command_line import check_arguments, command_line
from ugac_med.errors import UserError
from ugac_med.validation import suggestion

MODEL = "a training run, an exported bundle, shipped-1, shipped-2 or shipped"
DIRECTION = "such as t2_to_t1 or t1+t2_to_flair (default: from the model's first domain)"
PICTURES = "For photographs or maps in trainA/ and trainB/, add --medium pictures. "
SIDE_BY_SIDE = "for pictures: each file has domain A on its left half, and B on its right"
OVERRIDES = "Any other item of the bundle can be set too, as in --{}."
BATCH = "As a BIDS App: IN OUT participant. " + OVERRIDES.format("inferer::batch_size 8")
PAIRS = "exams with real scans of both contrasts, in any layout, or a data spec"
CONTRASTS = "what each exam should have, such as t1,t2,flair (default: all that the model knows)"
DEVICE = "auto (default), cpu, cuda, or a GPU such as cuda:1"
CONFIGS = {"complete": "complete", "translate": "inference", "train": "train"}


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        # An option that is not given stays out, so that each default stands in one place.
        self.flags: list[str] = []
        super().__init__(allow_abbrev=False, argument_default=argparse.SUPPRESS, **settings)

    def add_argument(self, *names: str, **settings: Any) -> argparse.Action:
        action = super().add_argument(*names, **settings)
        self.flags += action.option_strings
        convert = settings.get("type", str)

        @functools.wraps(convert, updated=())  # argparse names the type in its message
        def checked(text: str) -> Any:
            check_arguments({action.dest: text})
            return Path(text).expanduser() if convert is Path else convert(text)

        action.type = checked
        return action

    def refuse(self, word: str) -> NoReturn:
        if not word.startswith("-"):
            self.error(f"Unexpected argument {word}")
        flag = word.partition("=")[0]
        self.error(f"Unknown option {flag}{suggestion(flag, self.flags)}")

    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}. See {self.prog} --help.")


def main(argv: list[str] | None = None) -> NoReturn:
    logging.basicConfig(format="%(levelname)s: %(message)s")
    logging.getLogger("ugac_med").setLevel(logging.INFO)
    with command_line():
        arguments, others = _parser().parse_known_args(argv)
        options = vars(arguments)
        command, parser = options.pop("command"), options.pop("parser")
        if command in ("complete", "translate") and others and not others[0].startswith("-"):
            _check_level(others.pop(0), parser)
        if command in CONFIGS:
            result = _configured(command, options, _overrides(others, parser))
        elif others:
            parser.refuse(others[0])
        else:
            result = _plain(command, options)
        sys.exit(result if isinstance(result, int) else getattr(result, "exit_status", 0))


def _parser() -> _Parser:
    parser = _Parser(prog="ugac-med", description="MRI contrast translation with uncertainty.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, summary: str, epilog: str | None = None) -> Any:
        subparser = commands.add_parser(name, help=summary, description=summary, epilog=epilog)
        subparser.set_defaults(command=name, parser=subparser)
        return subparser.add_argument

    add = command("complete", "give every exam the contrasts that it lacks", BATCH)
    _add_batch_options(add)
    add("--contrasts", nargs="+", metavar="NAME", help=CONTRASTS)

    summary = "translate the scans in a file or folder, in one direction"
    add = command("translate", summary, BATCH)
    _add_batch_options(add)
    add("--direction", help=DIRECTION)
    _add_selection_options(add)
    add("--side_by_side", action="store_true", help=SIDE_BY_SIDE)

    add = command("inspect", "list what is there, what would be used, and why not the rest")
    add("source", metavar="IN", type=Path)
    add("--contrasts", nargs="+", metavar="NAME", help=CONTRASTS)
    add("--direction", help="show what translate would do in it, and not what complete would")
    _add_selection_options(add)
    _add_people_option(add)
    _add_exam_options(add)
    add("--write_table", metavar="CSV", type=Path, help="write the guesses, to correct for --table")

    summary = "train or adapt a model, or resume that"
    add = command("train", summary, PICTURES + OVERRIDES.format("generator::dropout 0.2"))
    add("--dataset_dir", metavar="DIR", help="holds t1/ and t2/ (default: simulated heads)")
    add("--pairs_dir", metavar="DIR", help="the same, where scans of one name are one person's")
    add("--data_spec", metavar="FILE", help="says which scans make each domain")
    add("--model", metavar="RUN", help=f"start from {MODEL} (default: random weights)")
    add("--label_maps", metavar="DIR", help="also learn from scans simulated from these")
    add("--side_by_side", action="store_true", help=SIDE_BY_SIDE)
    add(
        "--output_dir",
        metavar="RUN",
        help="default: runs/ and the contrasts, as in runs/t1t2, or runs/t1t2_adapted from a model",
    )
    add("--recipe", help="such as adapt, paired, ugac or cyclegan (default: as the data suit)")
    add("--max_steps", metavar="N", help="optimiser steps in all")
    add("--max_minutes", metavar="M", help="of training; preparing and scoring come on top")
    add("--domains", help="the contrasts to learn, such as t1,t2,t1c; new ones join the model")
    add(
        "--direction",
        help="adapt this one alone, such as t2_to_t1 (default: all that the scans teach)",
    )
    add("--hold_out", metavar="SHARE", help="of the people, to judge the training (default: 0.2)")
    add("--seed")
    add(
        "--tracking_uri", metavar="URI", help="default: MLFLOW_TRACKING_URI, or sqlite:///mlflow.db"
    )
    add("--track_pictures", action="store_true", help="also send it pictures of the training scans")
    _add_bundle_options(add)

    add = command("evaluate", "measure accuracy, calibration and robustness against real pairs")
    add("pairs", metavar="PAIRS", type=Path, help=PAIRS)
    add("--dataset_dir", metavar="DIR", type=Path, help="replaces the root of a data spec")
    add("output_dir", metavar="OUT", type=Path)
    add("--model", dest="models", metavar="RUN", action="append", help="repeat it to compare")
    add("--direction", help=DIRECTION)
    _add_exam_options(add)
    add("--segmenter", metavar="COMMAND", help="segments {input} into {output}, for Dice scores")
    add("--keep_maps", action="store_true", help="keep the registered real scan and the errors")
    add("--side_by_side", action="store_true", help=SIDE_BY_SIDE)
    add("--no-robustness", dest="robustness", action="store_false", help="skip the perturbations")
    add("--seed", type=int)
    add("--device", help=DEVICE)
    add("--tracking_uri", metavar="URI")
    _add_trust_option(add)

    add = command("calibrate", "fit the width of the intervals to a site's own pairs")
    add("pairs", metavar="PAIRS", type=Path, help=PAIRS)
    add("--dataset_dir", metavar="DIR", type=Path, help="replaces the root of a data spec")
    add("--model", metavar="RUN", help=f"{MODEL} (default)")
    add("--output_dir", metavar="NEW", type=Path, help="for the calibrated copy of the model")
    _add_exam_options(add)
    add("--in_place", action="store_true", help="store the calibration in RUN instead")
    _add_trust_option(add)
    add("--device", help=DEVICE)

    add = command("report", "gather a batch's jobs into one manifest, and build its report")
    add("output_dir", metavar="OUT", type=Path)
    add("--decisions", metavar="CSV", type=Path, help="saved from the report; they go into OUT")

    add = command("regions", "write each labelled region's volume, mean translation and mean σ")
    add("output_dir", metavar="OUT", type=Path, help="of ugac-med translate; gets regions.csv")
    add("labels", metavar="LABELS", type=Path, help="label maps, named like the inputs")

    add = command("export", "write a standard MONAI bundle for each direction of a model")
    add("model", metavar="RUN", help=MODEL)
    add("output_dir", metavar="OUT", type=Path, help="gets OUT/t1_to_t2, and so on")
    add("--onnx", action="store_true", help="also write each generator as an ONNX file")
    _add_trust_option(add)

    add = command("demo", "complete simulated exams with thick slices, and adapt a model briefly")
    add("folder", metavar="OUT", type=Path)
    add("--max_steps", metavar="N")
    return parser


def _add_batch_options(add: Any) -> None:
    add("dataset_dir", metavar="IN", help="DICOM, NIfTI, MGZ, NRRD or MHA, at any depth")
    add("output_dir", metavar="OUT")
    add("--model", metavar="RUN", help=f"{MODEL} (default)")
    _add_exam_options(add)
    _add_people_option(add)
    add("--maps", nargs="+", metavar="MAP", help="such as translation,uncertainty (default: all)")
    add("--int16", action="store_true", help="store the volumes as scaled 16-bit numbers")
    add("--epistemic", metavar="N", help="N passes with dropout, for epistemic and total maps")
    add("--dicom", action="store_true", help="also write DICOM series for DICOM inputs")
    add("--pseudonymise", action="store_true", help="write neutral names, and a separate key")
    add("--no-report", dest="report", action="store_false", help="write no report.html")
    _add_bundle_options(add)


def _add_exam_options(add: Any) -> None:
    add("--spacing", metavar="MM", type=float, help="synthetic scans get cubic voxels of this size")
    add("--table", metavar="CSV", type=Path, help="path, person and contrast, instead of guesses")


def _add_people_option(add: Any) -> None:
    labels = ("--participant_label", "--participant-label")  # BIDS Apps spell it both ways
    add(*labels, nargs="+", action="extend", metavar="LABEL", help="these BIDS subjects alone")


def _add_selection_options(add: Any) -> None:
    add("--select", help="contrast (default) skips scans of other contrasts; all does not")
    add("--only_missing", action="store_true", help="skip people who have the target contrast")


def _add_trust_option(add: Any) -> None:
    add("--trust_classes", action="store_true", help="let the model run classes of other packages")


def _add_bundle_options(add: Any) -> None:
    _add_trust_option(add)
    add("--device", help=DEVICE)
    add("--precision", help="auto (default), float32 or bfloat16")
    add(
        "--config_file", type=shipped.find, action="append", help="an overlay on the shipped bundle"
    )


def _check_level(word: str, parser: _Parser) -> None:
    """A BIDS App's third argument."""
    if word != "participant":
        parser.error(f"Unexpected argument {word}: the only level of analysis is participant")


def _overrides(words: list[str], parser: _Parser) -> dict[str, Any]:
    """--id value and --id=value, where a value is JSON or else text."""
    overrides = {}
    remaining = iter(words)
    for word in remaining:
        if not word.startswith("--"):
            parser.refuse(word)
        key, equals, text = word.removeprefix("--").partition("=")
        # The bundle refuses any other unknown item, but knows no flag such as --no-report.
        if f"--{key.replace('_', '-')}" in parser.flags:
            parser.refuse(word)
        text = text if equals else next(remaining, "true")
        check_arguments({key: text})
        try:
            overrides[key] = json.loads(text)
        except json.JSONDecodeError:
            overrides[key] = text
    return overrides


def _plain(command: str, options: dict[str, Any]) -> Any:
    if command == "inspect":
        from ugac_med.workflows.inspect import describe

        description = describe(options.pop("source"), **options)
        print(description.text)
        return description
    if command == "report":
        from ugac_med.batch.run import rebuild_report

        print(rebuild_report(**options))
        return 0
    return _function(command)(**options)


def _configured(command: str, options: dict[str, Any], overrides: dict[str, Any]) -> Any:
    """MONAI takes seconds to import, so it is left out unless the config has work for it."""
    overlays = options.pop("config_file", [])
    if command != "train":
        # By default an idle thread spins, on the core that is writing the last scan.
        os.environ.setdefault("OMP_WAIT_POLICY", "passive")
        os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
        from ugac_med.workflows.settings import CompleteSettings, TranslateSettings

        kind = CompleteSettings if command == "complete" else TranslateSettings
        items = _plain_items(overlays, overrides)
        if items is not None and items.keys() <= kind.model_fields.keys() - {"medium"}:
            settings = kind.of(**items | options)
            return _function(command)(settings)
    from ugac_med.workflows.bundle import Bundle

    return Bundle.shipped(CONFIGS[command], options, overlays, overrides).run()


def _plain_items(overlays: list[Path], overrides: dict[str, Any]) -> dict[str, Any] | None:
    """None if they hold a component, a reference or an expression, or are no plain JSON."""
    try:
        given = [*(dict(json.loads(file.read_bytes())) for file in overlays), overrides]
    except (OSError, TypeError, ValueError):
        return None
    items: dict[str, Any] = {}
    for key, value in (pair for each in given for pair in each.items()):
        if key.startswith("inferer::"):
            items.setdefault("inferer", {})[key.removeprefix("inferer::")] = value
        elif key == "inferer":
            return None
        else:
            items[key] = value
    return None if re.search(r'"([$@%]|_\w+_")', json.dumps(items)) else items


def _function(command: str) -> Callable[..., Any]:
    """Each command is the function of its name, in the module of its name."""
    gc.disable()  # the imports make many objects, and next to no garbage
    module = importlib.import_module(f"ugac_med.workflows.{command}")
    gc.freeze()
    gc.enable()
    return getattr(module, command)
