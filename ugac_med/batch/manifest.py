"""The list of what became of each input, as a file and as a closing summary."""

from collections import Counter
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

from ugac_med import __version__
from ugac_med.batch.terminal import printable
from ugac_med.io.atomic import write_json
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
    """

    items: tuple[Item, ...]
    output_dir: Path
    resumed: int = 0
    problem: str | None = None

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
