"""What a batch prints at its end, and its exit status."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from ugac_med.batch.manifest import MANIFEST_FILE, Item
from ugac_med.batch.selection import HAS_REAL
from ugac_med.remarks import grouped, is_unchecked
from ugac_med.text import printable

MAX_LISTED = 20
MAX_WARNINGS = 5
LEFT_TO_OTHERS = "Other jobs are running. The last to end writes the manifest and the report."


@dataclass(frozen=True)
class Summary:
    """How a batch ended.

    Attributes:
        resumed: how many of the done items an earlier call had finished.
        problem: why the manifest could not be written, if so.
        report: the page, if one was written.
        report_problem: why none was, if one was wanted. It leaves the exit status alone.
        others_running: whether it was a job of an array, and not the last to end.
    """

    items: tuple[Item, ...]
    output_dir: Path
    resumed: int = 0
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
        """With --only_missing, a subject who lacks nothing is no reason to fail a job."""
        return any(i.status == "done" or str(i.reason).startswith(HAS_REAL) for i in self.items)

    def __str__(self) -> str:
        counts = self.counts
        earlier = f" ({self.resumed} by an earlier call)" if self.resumed else ""
        lines = [
            *_shortened(self._unchecked(), MAX_WARNINGS),
            *_shortened(self._warnings(), MAX_WARNINGS),
            *_shortened(self._notes(), MAX_LISTED),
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

    def _notes(self) -> list[str]:
        """Skipped inputs are routine, unless they are all there is."""
        explained = ("failed",) if self._had_use else ("failed", "skipped")
        return [
            f"{status}: {item.input}: {item.reason}"
            for status in explained
            for item in self.items
            if item.status == status
        ] + [
            f"review: {item.input}: {' '.join(_own(item))}"
            for item in self.items
            if item.status == "done" and item.trust == "review"
        ]

    def _warnings(self) -> list[str]:
        """Of the inputs that get no note. Each kind stands once, the rarest first."""
        kinds = grouped({item.input: _own(item) for item in self.items if item.trust != "review"})
        return [
            f"warning: {first}{f' and {len(more)} more' if more else ''}: {text}"
            for text, (first, *more) in kinds
        ]

    def _unchecked(self) -> list[str]:
        kinds = grouped({item.input: filter(is_unchecked, item.warnings) for item in self.items})
        return [f"note: {len(names)} of {self.counts['done']}: {text}" for text, names in kinds]


def _own(item: Item) -> list[str]:
    return [warning for warning in item.warnings if not is_unchecked(warning)]


def _shortened(lines: list[str], most: int) -> list[str]:
    return lines if len(lines) <= most else [*lines[:most], f"... and {len(lines) - most} more."]
