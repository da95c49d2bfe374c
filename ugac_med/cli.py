"""The ugac-med command. Each subcommand imports what it needs, so that the others start fast."""

import argparse
import functools
import gc
import json
import logging
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from ugac_med import __version__, shipped
from ugac_med.command_line import check_arguments, command_line
from ugac_med.errors import UserError
from ugac_med.validation import suggestion

if TYPE_CHECKING:
    from ugac_med.workflows.bundle import Bundle

MODEL = "a training run, an exported bundle, or shipped"
DIRECTION = "such as t2_to_t1 or t1+t2_to_flair (default: from the model's first domain)"
PICTURES = "For photographs or maps in trainA/ and trainB/, add --medium pictures. "
SIDE_BY_SIDE = "for pictures: each file has domain A on its left half, and B on its right"
OVERRIDES = "Any other item of the bundle can be set too, as in --generator::dropout 0.2."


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
        if command in (_train, _translate):
            options["overrides"] = _overrides(others, parser, "config_file" in options)
        elif others:
            parser.refuse(others[0])
        sys.exit(command(**options))


def _parser() -> _Parser:
    parser = _Parser(prog="ugac-med", description="MRI contrast translation with uncertainty.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(function: Any, summary: str, epilog: str | None = None) -> Any:
        name = function.__name__.lstrip("_")
        subparser = commands.add_parser(name, help=summary, description=summary, epilog=epilog)
        subparser.set_defaults(command=function, parser=subparser)
        return subparser.add_argument

    add = command(_translate, "translate the scans in a file or folder", OVERRIDES)
    add("dataset_dir", metavar="IN", help="DICOM, NIfTI, MGZ, NRRD or MHA, at any depth")
    add("output_dir", metavar="OUT")
    add("--model", metavar="RUN", help=f"{MODEL} (default)")
    add("--direction", help=DIRECTION)
    _add_selection_options(add)
    add("--maps", nargs="+", metavar="MAP", help="such as translation,uncertainty (default: all)")
    add("--int16", action="store_true", help="store the volumes as scaled 16-bit numbers")
    add("--epistemic", metavar="N", help="N passes with dropout, for epistemic and total maps")
    add("--dicom", action="store_true", help="also write DICOM series for DICOM inputs")
    add("--pseudonymise", action="store_true", help="write neutral names, and a separate key")
    add("--side_by_side", action="store_true", help=SIDE_BY_SIDE)
    add("--no-report", dest="report", action="store_false", help="write no report.html")
    _add_bundle_options(add)

    add = command(_inspect, "list what is there, what would be used, and why not the rest")
    add("source", metavar="IN", type=Path)
    add("--direction", help="its sources are looked for (default: the shipped model's)")
    _add_selection_options(add)

    add = command(_train, "train or adapt a model, or resume that", PICTURES + OVERRIDES)
    add("--dataset_dir", metavar="DIR", help="holds t1/ and t2/ (default: simulated heads)")
    add("--pairs_dir", metavar="DIR", help="the same, where scans of one name are one person's")
    add("--data_spec", metavar="FILE", help="says which scans make each domain")
    add("--model", metavar="RUN", help=f"start from {MODEL} (default: random weights)")
    add("--label_maps", metavar="DIR", help="also learn from scans simulated from these")
    add("--side_by_side", action="store_true", help=SIDE_BY_SIDE)
    add("--output_dir", metavar="RUN", help="default: runs/t1t2, or runs/simulated")
    add("--recipe", help="anchored, adapt, paired (by default as the data suit), ugac or cyclegan")
    add("--max_steps", metavar="N", help="optimiser steps in all")
    add("--max_minutes", metavar="M", help="wall-clock budget, preparation included")
    add("--seed")
    add(
        "--tracking_uri", metavar="URI", help="default: MLFLOW_TRACKING_URI, or sqlite:///mlflow.db"
    )
    _add_bundle_options(add)

    add = command(_evaluate, "measure accuracy, calibration and robustness against real pairs")
    add("pairs", metavar="PAIRS", type=Path, help="a folder with t1/ and t2/, BIDS, or a data spec")
    add("--dataset_dir", metavar="DIR", type=Path, help="replaces the root of a data spec")
    add("output_dir", metavar="OUT", type=Path)
    add("--model", dest="models", metavar="RUN", action="append", help="repeat it to compare")
    add("--direction", help=DIRECTION)
    add("--keep_maps", action="store_true", help="keep the registered real scan and the errors")
    add("--side_by_side", action="store_true", help=SIDE_BY_SIDE)
    add("--no-robustness", dest="robustness", action="store_false", help="skip the perturbations")
    add("--seed", type=int)
    add("--device", help="auto (default), cpu or cuda")
    add("--tracking_uri", metavar="URI")
    _add_trust_option(add)

    add = command(_calibrate, "fit the width of the intervals to a site's own pairs")
    add("pairs", metavar="PAIRS", type=Path, help="a folder with t1/ and t2/, BIDS, or a data spec")
    add("--dataset_dir", metavar="DIR", type=Path, help="replaces the root of a data spec")
    add("--model", metavar="RUN", help=f"{MODEL} (default)")
    add("--output_dir", metavar="NEW", type=Path, help="for the calibrated copy of the model")
    add("--in_place", action="store_true", help="store the calibration in RUN instead")
    _add_trust_option(add)
    add("--device", help="auto (default), cpu or cuda")

    add = command(_report, "gather a batch's jobs into one manifest, and build its report")
    add("output_dir", metavar="OUT", type=Path)

    add = command(_regions, "write each labelled region's volume, mean translation and mean σ")
    add("output_dir", metavar="OUT", type=Path, help="of ugac-med translate; gets regions.csv")
    add("labels", metavar="LABELS", type=Path, help="label maps, named like the inputs")

    add = command(_export, "write a standard MONAI bundle for each direction of a model")
    add("model", metavar="RUN", help=MODEL)
    add("output_dir", metavar="OUT", type=Path, help="gets OUT/t1_to_t2, and so on")
    add("--onnx", action="store_true", help="also write each generator as an ONNX file")
    _add_trust_option(add)

    add = command(_demo, "train briefly on simulated heads, and translate some more")
    add("folder", metavar="OUT", type=Path)
    add("--max_steps", metavar="N")
    return parser


def _add_selection_options(add: Any) -> None:
    add("--select", help="contrast (default) skips scans of other contrasts; all does not")
    labels = ("--participant_label", "--participant-label")  # BIDS apps spell it both ways
    add(*labels, nargs="+", action="extend", metavar="LABEL", help="these BIDS subjects alone")
    add("--only_missing", action="store_true", help="skip people who have the target contrast")


def _add_trust_option(add: Any) -> None:
    add("--trust_classes", action="store_true", help="let the model run classes of other packages")


def _add_bundle_options(add: Any) -> None:
    _add_trust_option(add)
    add("--device", help="auto (default), cpu or cuda")
    add("--precision", help="auto (default), float32 or bfloat16")
    add(
        "--config_file", type=shipped.find, action="append", help="an overlay on the shipped bundle"
    )


def _overrides(words: list[str], parser: _Parser, has_overlay: bool) -> dict[str, Any]:
    """--id value and --id=value, where a value is JSON or else text."""
    overrides = {}
    remaining, typed = iter(words), " ".join(words)
    for word in remaining:
        if not word.startswith("--"):
            parser.refuse(word)
        key, equals, text = word.removeprefix("--").partition("=")
        # The bundle refuses any other unknown item, but knows no flag such as --no-report.
        may_be_item = has_overlay or key.partition("::")[0] in shipped.ids() or f"@{key}" in typed
        if not may_be_item and suggestion(key, parser.flags):
            parser.refuse(word)
        text = text if equals else next(remaining, "true")
        check_arguments({key: text})
        try:
            overrides[key] = json.loads(text)
        except json.JSONDecodeError:
            overrides[key] = text
    return overrides


def _bundle(name: str, options: dict[str, Any]) -> "Bundle":
    from ugac_med.workflows.bundle import Bundle

    overlays, overrides = options.pop("config_file", []), options.pop("overrides")
    return Bundle.shipped(name, options, overlays, overrides)


def _translate(**options: Any) -> int:
    gc.disable()  # the imports make many objects, and next to no garbage
    from ugac_med.workflows.translate import translate

    gc.freeze()
    gc.enable()
    return translate(_bundle("inference", options))


def _inspect(source: Path, direction: str | None = None, **options: Any) -> int:
    from ugac_med.workflows.inspect import describe

    text, status = describe(source, direction or shipped.DIRECTION, **options)
    print(text)
    return status


def _train(**options: Any) -> int:
    started = time.monotonic()
    from ugac_med.workflows.train import train

    train(_bundle("train", options), started)
    return 0


def _evaluate(**options: Any) -> int:
    from ugac_med.workflows.evaluate import evaluate

    evaluate(**options)
    return 0


def _calibrate(**options: Any) -> int:
    from ugac_med.workflows.calibrate import calibrate

    calibrate(**options)
    return 0


def _report(output_dir: Path) -> int:
    from ugac_med.batch.run import rebuild_report

    print(rebuild_report(output_dir))
    return 0


def _regions(**options: Any) -> int:
    from ugac_med.workflows.regions import regions

    return regions(**options)


def _export(**options: Any) -> int:
    from ugac_med.workflows.export import export

    export(**options)
    return 0


def _demo(folder: Path, **options: Any) -> int:
    started = time.monotonic()
    from ugac_med.workflows.demo import demo

    return demo(folder, options, started)
