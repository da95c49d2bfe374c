"""The files of an evaluation. No earlier one is ever lost."""

import csv
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from itertools import count
from pathlib import Path

from filelock import Timeout

from ugac_med.errors import UserError, writing_to
from ugac_med.evaluation.kept import MAPS_FOLDER
from ugac_med.evaluation.results import Evaluation
from ugac_med.io.atomic import PARTIAL_SUFFIX, locked, remove
from ugac_med.io.json_file import read_json, write_json
from ugac_med.text import csv_cell, printable

JSON_FILE, REPORT_FILE, EARLIER_FOLDER = "evaluation.json", "report.html", "earlier"
RUNNING = "running"
TABLES = ("summary", "subjects", "robustness", "regions", "structures")
FILES = (JSON_FILE, REPORT_FILE, *(f"{table}.csv" for table in TABLES))


@contextmanager
def new_results(folder: Path, keep_maps: bool) -> Iterator[Path]:
    """Yield an empty folder. If the block succeeds, its files move into `folder`."""
    if folder.exists() and not folder.is_dir():
        raise UserError(f"{folder} is a file. Give a folder for the results.")
    with writing_to(folder):
        for name in (*FILES, *[MAPS_FOLDER] * keep_maps):
            if (folder / name).exists() and name not in _earlier_files(folder):
                raise UserError(
                    f"{folder / name} is not from an evaluation, and would be replaced. "
                    "Choose another folder."
                )
        folder.mkdir(parents=True, exist_ok=True)
        for lock in list(folder.glob(f".*{PARTIAL_SUFFIX}/{RUNNING}")):
            with suppress(Timeout):  # else its evaluation was killed, and may have left scans
                locked(lock).release()
                remove(lock.parent)
        staging = tempfile.TemporaryDirectory(PARTIAL_SUFFIX, ".", folder)
    with staging, ExitStack() as stack:
        stack.callback(locked(Path(staging.name, RUNNING)).release)
        yield Path(staging.name)
        with writing_to(folder):
            _set_aside(folder)
            _move((*FILES, MAPS_FOLDER), Path(staging.name), folder)


def write_tables(evaluation: Evaluation, folder: Path) -> None:
    write_json(asdict(evaluation), folder / JSON_FILE)
    results = (*evaluation.models, *evaluation.floors)
    summary = [
        {"model": result.name, "score": key, **asdict(estimate)}
        for result in results
        for key, estimate in result.summary.items()
    ]
    subjects = [
        {"subject": each.name, "model": result.name, "registered": each.registered}
        | result.subjects[each.name]
        for each in evaluation.subjects
        for result in results
    ]
    robustness = [
        {"subject": subject, "model": model.name, "perturbation": kind, "level": step.level} | row
        for model in evaluation.models
        for kind, curve in model.robustness.items()
        for step in curve
        for subject, row in step.subjects.items()
    ]
    by_label = (
        [
            {"subject": subject, "model": model.name, "label": int(label)} | row
            for model in evaluation.models
            for label, region in getattr(model, field).items()
            for subject, row in region.subjects.items()
        ]
        for field in ("regions", "structures")
    )
    for table, rows in zip(TABLES, (summary, subjects, robustness, *by_label), strict=True):
        if rows:
            _write_csv(rows, folder / f"{table}.csv")


def _write_csv(rows: Sequence[Mapping[str, object]], path: Path) -> None:
    with path.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(key for row in rows for key in row)))
        writer.writeheader()
        writer.writerows({key: csv_cell(value) for key, value in row.items()} for row in rows)


def _earlier_files(folder: Path) -> tuple[str, ...]:
    earlier = read_json(folder / JSON_FILE)
    return (*FILES, *[MAPS_FOLDER] * bool(earlier.get("maps"))) if "floors" in earlier else ()


def _set_aside(folder: Path) -> None:
    if names := _earlier_files(folder):
        direction = re.sub(r"[^\w+-]", "_", str(read_json(folder / JSON_FILE).get("direction")))
        places = (folder / EARLIER_FOLDER / f"{direction}_{number}" for number in count(1))
        place = next(place for place in places if not place.exists())
        place.mkdir(parents=True)
        _move(names[::-1], folder, place)  # the JSON last: it vouches for the others
        print(printable(f"The earlier evaluation is now in {place}"))


def _move(names: Sequence[str], source: Path, destination: Path) -> None:
    for name in names:
        if (source / name).exists():
            (source / name).rename(destination / name)
