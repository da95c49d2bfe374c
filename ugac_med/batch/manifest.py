"""The list of what became of each input, as a file and as a closing summary."""

from collections import Counter
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

from ugac_med import __version__
from ugac_med.batch.terminal import printable
from ugac_med.errors import UserError
from ugac_med.io.atomic import write_json
from ugac_med.io.bids import read_json
from ugac_med.io.scan import OUTPUT_MARK

MANIFEST_FILE = "manifest.json"
MANIFEST_FORMAT = 1
MAX_LISTED = 20


@dataclass(frozen=True)
class Item:
    """One scan or unusable input. Paths are relative: `input` to IN, and the others to OUT."""

    input: str
    status: Literal["done", "skipped", "failed"]
    reason: str | None = None
    outputs: dict[str, str] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    trust: str = "ok"
    sidecar: str | None = None


@dataclass(frozen=True)
class Summary:
    """How a batch ended.

    Attributes:
        resumed: how many of the done items an earlier call had finished.
        problem: why the manifest could not be written, if so.
        report: the page, if one was written.
        report_problem: why none was, if one was wanted. It leaves the exit status alone.
    """

    items: tuple[Item, ...]
    output_dir: Path
    resumed: int = 0
    problem: str | None = None
    report: Path | None = None
    report_problem: str | None = None

    @property
    def counts(self) -> Counter[str]:
        return Counter(item.status for item in self.items)

    @property
    def exit_status(self) -> int:
        return 0 if self.counts["done"] and not self.counts["failed"] and not self.problem else 1

    def __str__(self) -> str:
        counts = self.counts
        # Skipped inputs are routine, unless they are all there is.
        explained = ("failed",) if counts["done"] else ("failed", "skipped")
        notes = [
            f"{status}: {item.input}: {item.reason}"
            for status in explained
            for item in self.items
            if item.status == status
        ]
        notes += [
            f"review: {item.input}: {' '.join(item.warnings)}"
            for item in self.items
            if item.status == "done" and item.trust == "review"
        ]
        lines = notes[:MAX_LISTED]
        if len(notes) > MAX_LISTED:
            lines.append(f"... and {len(notes) - MAX_LISTED} more.")
        earlier = f" ({self.resumed} by an earlier call)" if self.resumed else ""
        lines.append(
            f"{counts['done']} done{earlier}, {counts['skipped']} skipped, "
            f"{counts['failed']} failed."
        )
        if not self.items:
            lines.append("Nothing was usable: no DICOM or NIfTI file was found.")
        elif not counts["done"] and not counts["failed"]:
            lines.append("Nothing was usable.")
        if warned := sum(bool(item.warnings) for item in self.items):
            lines.append(f"{warned} with warnings.")
        lines.append(self.problem or f"Details: {self.output_dir / MANIFEST_FILE}")
        if self.report or self.report_problem:
            lines.append(self.report_problem or f"Report: {self.report}")
        return "\n".join(map(printable, lines))


def write_manifest(
    items: list[Item], output_dir: Path, *, complete: bool, pseudonymised: bool
) -> None:
    content = {
        "format": MANIFEST_FORMAT,
        "written_by": {"name": OUTPUT_MARK, "version": __version__},
        "complete": complete,
        "pseudonymised": pseudonymised,
        "items": [asdict(item) for item in items],
    }
    write_json(content, output_dir / MANIFEST_FILE)


def read_manifest(output_dir: Path) -> tuple[list[Item], bool]:
    """The items, and whether their call ran to its end. Raises UserError."""
    path = output_dir / MANIFEST_FILE
    if not path.is_file():
        raise UserError(f"There is no {path}. Give the output folder of `ugac-med translate`.")
    content = read_json(path)
    try:
        items = [Item(**item | {"warnings": tuple(item["warnings"])}) for item in content["items"]]
        if content["format"] == MANIFEST_FORMAT and all(map(_is_sound, items)):
            return items, bool(content["complete"])
    except (KeyError, TypeError, AttributeError):
        pass
    raise UserError(
        f"{path} is damaged, or not from this version of {OUTPUT_MARK}. "
        "Move it, and run `ugac-med translate` again."
    )


def _is_sound(item: Item) -> bool:
    if item.status != "done":
        return item.status in ("skipped", "failed") and item.sidecar is None
    return all(isinstance(path, str) for path in (item.sidecar, *item.outputs.values()))
