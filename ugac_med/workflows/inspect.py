"""A table of what an input holds and what would be used, from headers alone."""

from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

from ugac_med.batch.request import Options
from ugac_med.batch.selection import Candidate, check_input, input_root, select_scans
from ugac_med.errors import UserError
from ugac_med.io.checks import format_shape
from ugac_med.io.contrast import identify
from ugac_med.io.scan import Scan
from ugac_med.text import printable

HEADINGS = ("verdict", "input", "name", "voxels", "voxel size (mm)", "contrast", "note")
VERDICTS = {"skipped": "skip", "failed": "fail"}


class Description(NamedTuple):
    text: str
    exit_status: int


def describe(input_path: Path, direction: str, **given: Any) -> Description:
    """The table, and the exit status: 1 if nothing is usable or something would fail, else 0."""
    options, (sources, _, target) = Options.of(**given), direction.partition("_to_")
    if not (target and all(sources.split("+"))):
        raise UserError(f"{direction} is no direction. Give it as SOURCE_to_TARGET.")
    check_input(input_path, options)
    root = input_root(input_path)
    candidates = select_scans(input_path, sources.split("+"), target, options)
    rows = [_row(candidate, root) for candidate in candidates]
    if not rows:
        return Description("Nothing is usable: no DICOM or NIfTI file was found.", 1)
    counts = Counter(row[0] for row in rows)
    closing = f"{counts['use']} to use, {counts['skip']} to skip, {counts['fail']} would fail."
    status = 0 if counts["use"] and not counts["fail"] else 1
    return Description(f"{_table([HEADINGS, *rows])}\n\n{closing}", status)


def _row(candidate: Candidate, root: Path) -> tuple[str, ...]:
    found, verdict = candidate.found, candidate.verdict
    if isinstance(verdict, Scan):
        others = [f"With {scan.path.relative_to(root).as_posix()}." for scan in candidate.others]
        word, note = "use", " ".join([*others, *candidate.warnings, *verdict.warnings])
    else:
        word, note = VERDICTS[verdict.status], verdict.reason
        if verdict.related:
            note += f" See {verdict.related.relative_to(root).as_posix()}."
    voxels = size = ""
    if isinstance(found, Scan):
        voxels, size = format_shape(found.shape), "×".join(f"{mm:.3g}" for mm in found.spacing)
    finding = identify(found.acquisition)
    contrast = finding.contrast if finding else ""
    cells = (word, found.path.relative_to(root).as_posix(), found.name, voxels, size, contrast)
    return tuple(map(printable, (*cells, note)))


def _table(rows: list[tuple[str, ...]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
