"""The JSON and CSV files of an evaluation."""

import csv
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

from ugac_med.errors import UserError
from ugac_med.evaluation.kept import remove_earlier_maps
from ugac_med.evaluation.results import Evaluation, upgrade
from ugac_med.io.atomic import atomic_path
from ugac_med.io.json_file import read_json, write_json
from ugac_med.text import csv_cell

JSON_FILE = "evaluation.json"
SUMMARY_FILE, SUBJECTS_FILE, ROBUSTNESS_FILE = "summary.csv", "subjects.csv", "robustness.csv"
REGIONS_FILE, REPORT_FILE = "regions.csv", "report.html"
FILES = (JSON_FILE, SUMMARY_FILE, SUBJECTS_FILE, ROBUSTNESS_FILE, REGIONS_FILE, REPORT_FILE)


def prepare_folder(folder: Path) -> None:
    """Before the long job: an earlier evaluation may be replaced, but nothing else."""
    if folder.exists() and not folder.is_dir():
        raise UserError(f"{folder} is a file. Give a folder for the results.")
    taken = [name for name in FILES if (folder / name).exists()]
    if taken and not upgrade(read_json(folder / JSON_FILE)):
        raise UserError(
            f"{folder / taken[0]} is not from an evaluation by this version, and would be "
            "replaced. Choose another folder."
        )
    folder.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=folder).close()  # raises OSError if it cannot be written to


def write_files(evaluation: Evaluation, folder: Path) -> None:
    write_json(asdict(evaluation), folder / JSON_FILE)
    remove_earlier_maps(folder, evaluation.maps)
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
    regions = [
        {"subject": subject, "model": model.name, "label": int(label)} | row
        for model in evaluation.models
        for label, region in model.regions.items()
        for subject, row in region.subjects.items()
    ]
    _write_csv(summary, folder / SUMMARY_FILE)
    _write_csv(subjects, folder / SUBJECTS_FILE)
    for rows, name in ((robustness, ROBUSTNESS_FILE), (regions, REGIONS_FILE)):
        if rows:
            _write_csv(rows, folder / name)
        else:  # one from an earlier evaluation would pass for this one's
            (folder / name).unlink(missing_ok=True)


def _write_csv(rows: Sequence[Mapping[str, object]], path: Path) -> None:
    columns = list(dict.fromkeys(key for row in rows for key in row))
    with (
        atomic_path(path) as temporary,
        temporary.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file,
    ):
        writer = csv.DictWriter(file, columns)
        writer.writeheader()
        writer.writerows({key: csv_cell(value) for key, value in row.items()} for row in rows)
