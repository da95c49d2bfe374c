"""What an input holds and what would be used, from the headers."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ugac_med.batch.request import Options
from ugac_med.batch.selection import Candidate, index_for, select_among
from ugac_med.errors import UserError
from ugac_med.exams import Entry, Exam, Index
from ugac_med.exams.table import write_table as write
from ugac_med.io.checks import format_shape
from ugac_med.io.scan import Scan
from ugac_med.text import printable

HEADINGS = ("verdict", "input", "name", "voxels", "voxel size (mm)", "contrast", "note")
VERDICTS = {"skipped": "skip", "failed": "fail"}
USUAL_CONTRASTS = ("t1", "t2", "flair")


class Description(NamedTuple):
    text: str
    exit_status: int


def describe(
    input_path: Path,
    direction: str | None = None,
    *,
    contrasts: Sequence[str] | None = None,
    write_table: Path | None = None,
    **given: Any,
) -> Description:
    """Each scan's verdict, and then people against contrasts.

    With a direction, the verdicts are those of translate, and else of either command.
    The exit status is 1 if nothing is usable or something would fail, else 0.
    """
    options, (joined, _, target) = Options.of(**given), (direction or "").partition("_to_")
    sources = joined.split("+")
    if direction and not (target and all(sources)):
        raise UserError(f"{direction} is no direction. Give it as SOURCE_to_TARGET.")
    wanted = list(
        contrasts or (dict.fromkeys([*sources, target]) if direction else USUAL_CONTRASTS)
    )
    index = index_for(input_path, [*wanted, *sources, target] if direction else wanted, options)
    if not index.entries:
        return Description("Nothing is usable: no DICOM or NIfTI file was found.", 1)
    if direction:
        verdicts = [_as_translated(c, index) for c in select_among(index, sources, target, options)]
    else:
        plain = select_among(index, ["t1"], "t2", options)  # as translate does by default
        verdicts = [
            _either(_as_completed(entry, wanted), _as_translated(candidate, index))
            for entry, candidate in zip(index.entries, plain, strict=True)
        ]
    rows = [_row(entry, *verdict) for entry, verdict in zip(index.entries, verdicts, strict=True)]
    counts = Counter(word for word, _ in verdicts)
    parts = [
        _table([HEADINGS, *rows]),
        _people(index.exams, wanted, options.spacing),
        f"{counts['use']} to use, {counts['skip']} to skip, {counts['fail']} would fail.",
    ]
    if write_table:
        write((e for e in index.entries if e.person or isinstance(e.found, Scan)), write_table)
        parts.append(f"Correct {printable(str(write_table))}, and give it as --table.")
    status = 0 if counts["use"] and not counts["fail"] else 1
    return Description("\n\n".join(filter(None, parts)), status)


def _either(completed: tuple[str, str], translated: tuple[str, str]) -> tuple[str, str]:
    if completed[0] != "use" and translated[0] == "use":
        return "use", f"By translate alone. {completed[1]} {translated[1]}".strip()
    return completed


def _as_translated(candidate: Candidate, index: Index) -> tuple[str, str]:
    verdict, root = candidate.verdict, index.root
    if isinstance(verdict, Scan):
        others = [f"With {scan.path.relative_to(root).as_posix()}." for scan in candidate.others]
        return "use", " ".join([*others, *candidate.warnings, *verdict.warnings])
    related = f" See {verdict.related.relative_to(root).as_posix()}." if verdict.related else ""
    return VERDICTS[verdict.status], verdict.reason + related


def _as_completed(entry: Entry, wanted: list[str]) -> tuple[str, str]:
    if entry.flaw:
        return "fail" if entry.flaw in ("broken", "unclear") else "skip", entry.reason
    if entry.contrast not in (*wanted, *USUAL_CONTRASTS) and not entry.stands_in_for("t1"):
        return "skip", entry.reason
    return "use", " ".join([entry.reason, *entry.findings, *entry.scan.warnings])


def _row(entry: Entry, verdict: str, note: str) -> tuple[str, ...]:
    found, voxels, size = entry.found, "", ""
    if isinstance(found, Scan):
        voxels, size = format_shape(found.shape), "×".join(f"{mm:.3g}" for mm in found.spacing)
    kind = f"{entry.kind}+C" if entry.stands_in_for("t1") else entry.kind
    return verdict, entry.name, found.name, voxels, size, kind, note


def _people(exams: list[Exam], wanted: list[str], spacing: float | None) -> str:
    held = [entry.contrast for exam in exams for entry in exam.scans() if entry.contrast]
    columns = list(dict.fromkeys([*wanted, *held]))
    rows = [(exam.name, *(_cell(exam, c, c in wanted, spacing) for c in columns)) for exam in exams]
    return _table([("person", *columns), *rows]) if rows else ""


def _cell(exam: Exam, contrast: str, is_wanted: bool, spacing: float | None) -> str:
    if not (scans := exam.scans(contrast)):
        is_broken = any((e.flaw, e.contrast) == ("broken", contrast) for e in exam.entries)
        return "broken" if is_broken else "missing" if is_wanted else "-"
    best = scans[0].scan.name + (f" (+{len(scans) - 1})" if scans[1:] else "")
    return f"too coarse: {best}" if is_wanted and exam.missing([contrast], spacing) else best


def _table(rows: list[tuple[str, ...]]) -> str:
    cells = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
