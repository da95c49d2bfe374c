"""What a batch prints at its end, and its exit status."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from ugac_med.batch.manifest import MANIFEST_FILE, ExamRecord, Item
from ugac_med.findings import grouped
from ugac_med.text import printable

MAX_LISTED = 20
MAX_WARNINGS = 5
LEFT_TO_OTHERS = "Other jobs are running. The last to end writes the manifest and the report."


@dataclass(frozen=True)
class Summary:
    """How a batch ended.

    Attributes:
        resumed: how many of the done items an earlier call had finished.
        exams: for `complete`, the table of people against contrasts.
        lacks_nothing: whether somebody already had what was wanted, which is no failure.
        problem: why the manifest could not be written, if so.
        report: the page, if one was written.
        report_problem: why none was, if one was wanted. It leaves the exit status alone.
        others_running: whether it was a job of an array, and not the last to end.
    """

    items: tuple[Item, ...]
    output_dir: Path
    resumed: int = 0
    exams: tuple[ExamRecord, ...] = ()
    lacks_nothing: bool = False
    problem: str | None = None
    report: Path | None = None
    report_problem: str | None = None
    others_running: bool = False

    @property
    def counts(self) -> Counter[str]:
        return Counter(item.status for item in self.items)

    @property
    def exit_status(self) -> int:
        return 0 if self._had_use and not self.counts["failed"] and not self.problem else 1

    @property
    def _had_use(self) -> bool:
        return self.lacks_nothing or bool(self.counts["done"])

    def __str__(self) -> str:
        counts = self.counts
        earlier = f" ({self.resumed} by an earlier call)" if self.resumed else ""
        lines = [
            *_shortened(self._table(), MAX_LISTED),
            *_shortened(self._gaps(), MAX_WARNINGS),
            *_shortened(self._unchecked(), MAX_WARNINGS),
            *_shortened(self._warnings(), MAX_WARNINGS),
            *_shortened(self._notes(), MAX_LISTED),
            *self._directions(),
            f"{counts['done']} done{earlier}, {counts['skipped']} skipped, "
            f"{counts['failed']} failed.",
        ]
        if not self.items:
            lines.append("Nothing was usable: no DICOM or NIfTI file was found.")
        elif not self._had_use and not counts["failed"]:
            lines.append("Nothing was usable.")
        details = f"Details: {self.output_dir / MANIFEST_FILE}"
        lines.append(self.problem or (LEFT_TO_OTHERS if self.others_running else details))
        if self.report or self.report_problem:
            lines.append(self.report_problem or f"Report: {self.report}")
        return "\n".join(map(printable, lines))

    def _table(self) -> list[str]:
        """People against contrasts."""
        made = {item.sidecar: str(item.direction).rpartition("_to_")[0] for item in self.items}
        contrasts = list(dict.fromkeys(name for exam in self.exams for name in exam.contrasts))
        rows = [["person", *contrasts]] if self.exams else []
        for exam in self.exams:
            cells = {
                name: f"made from {made[cell.path]}" if cell.state == "made" else cell.state
                for name, cell in exam.contrasts.items()
            }
            rows.append([_whose(exam), *(cells.get(name, "") for name in contrasts)])
        widths = [max(map(len, column)) for column in zip(*rows[:MAX_LISTED], strict=True)]
        return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]

    def _gaps(self) -> list[str]:
        """What is missing and was not even tried."""
        tried = {(item.person, item.visit, item.target) for item in self.items}
        gaps = Counter(
            cell.why
            for exam in self.exams
            for name, cell in exam.contrasts.items()
            if cell.state == "missing" and (exam.person, exam.visit, name) not in tried
        )
        return [f"note: {count} of {len(self.exams)} exams: {why}" for why, count in gaps.items()]

    def _directions(self) -> list[str]:
        counts = Counter(item.direction for item in self.items if item.direction and item.sidecar)
        return [", ".join(f"{name}: {n}" for name, n in counts.most_common())] if counts else []

    def _notes(self) -> list[str]:
        """Skipped inputs are routine, unless they are all there is."""
        explained = ("failed",) if self._had_use else ("failed", "skipped")
        return [
            f"{status}: {_name(item, self.exams)}: {item.reason}"
            for status in explained
            for item in self.items
            if item.status == status
        ] + [
            f"review: {_name(item, self.exams)}: {' '.join(_own(item))}"
            for item in self.items
            if item.status == "done" and item.trust == "review"
        ]

    def _warnings(self) -> list[str]:
        """Of the inputs that get no note. Each kind stands once, the rarest first."""
        kinds = grouped({_name(i, self.exams): _own(i) for i in self.items if i.trust != "review"})
        return [
            f"warning: {first}{f' and {len(more)} more' if more else ''}: {text}"
            for text, (first, *more) in kinds
        ]

    def _unchecked(self) -> list[str]:
        notes = {
            str(number): [found for found in item.findings if found.severity == "unchecked"]
            for number, item in enumerate(self.items)
        }
        done = self.counts["done"]
        return [
            f"note: {len(names)} of {max(done, len(names))}: {text}"
            for text, names in reversed(grouped(notes))
        ]


def _own(item: Item) -> list[str]:
    return [finding for finding in item.findings if finding.severity != "unchecked"]


def _whose(exam: ExamRecord | Item) -> str:
    return f"{exam.person} {exam.visit}".strip()


def _name(item: Item, exams: tuple[ExamRecord, ...]) -> str:
    """In `complete`, one input may give several scans."""
    return f"{_whose(item)} {item.target}" if exams and item.target else item.input


def _shortened(lines: list[str], most: int) -> list[str]:
    return lines if len(lines) <= most else [*lines[:most], f"... and {len(lines) - most} more."]
