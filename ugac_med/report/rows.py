"""The tables of a batch: what each row says, and in which order."""

import zlib
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from ugac_med.findings import Finding, Group, grouped
from ugac_med.report.store import Stored

# Outputs that may mislead come before inputs that gave none.
STATUSES = ("review", "failed", "done", "skipped")
COLUMNS = (
    *("input", "series", "status", "mean_sigma", "reasons", "translation"),
    *("expected_error", "id", "person", "target", "unchecked", "codes"),
)


@dataclass(frozen=True)
class Row:
    """One item of the manifest.

    Attributes:
        status: one of STATUSES. "review" is done too.
        id: its key, a hyphen, and what changes with its outputs, so that a decision never passes
            to new ones. Empty if there is nothing to decide.
        notes: what says nothing against the scan.
        series: the name of a DICOM series, which its first file's path does not tell.
        files: by kind, relative to the output folder.
        settings: the model's part of its sidecar.
    """

    name: str
    status: str
    id: str = ""
    reasons: tuple[Finding, ...] = ()
    notes: tuple[Finding, ...] = ()
    series: str = ""
    file_count: int | None = None
    person: str = ""
    target: str = ""
    inputs: tuple[str, ...] = ()
    expected_error: float | None = None
    files: dict[str, str] = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=dict)
    preview: Stored | None = None

    @property
    def key(self) -> str:
        return self.id.partition("-")[0]

    @property
    def title(self) -> str:
        return f"{self.name} ({self.target})" if self.target else self.name

    @property
    def direction(self) -> str:
        return str(self.settings.get("direction", ""))

    @property
    def sigma(self) -> float | None:
        """The mean in the head."""
        layer = self.preview.layers.get("uncertainty") if self.preview else None
        return layer.mean if layer else None

    @property
    def is_warned(self) -> bool:
        return self.status == "done" and bool(self.reasons)

    @property
    def cells(self) -> dict[str, str | float]:
        """By COLUMNS."""
        return {
            "input": self.name,
            "series": self.series,
            "status": self.status,
            "mean_sigma": _rounded(self.sigma),
            "reasons": " ".join(self.reasons),
            "translation": self.files.get("translation", ""),
            "expected_error": _rounded(self.expected_error),
            "id": self.id,
            "person": self.person,
            "target": self.target,
            "unchecked": " ".join(self.notes),
            "codes": " ".join(dict.fromkeys(each.code for each in self.reasons + self.notes)),
        }


class Cell(NamedTuple):
    """One contrast of an exam: real, made or missing. `key` is that of its row, if it has one."""

    state: str
    why: str
    key: str = ""


class Exam(NamedTuple):
    name: str
    cells: dict[str, Cell]

    @property
    def is_incomplete(self) -> bool:
        return any(cell.state == "missing" for cell in self.cells.values())


def contrasts_in(settings: Mapping[str, Any]) -> tuple[list[str], str]:
    """The sources and the target of a sidecar's direction."""
    sources, _, target = str(settings.get("direction", "")).partition("_to_")
    return sources.split("+"), target


def least_trusted_first(rows: list[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: (STATUSES.index(row.status), not row.is_warned, row.name))


def rarest_reasons_first(rows: list[Row]) -> list[Row]:
    """What sets a scan apart goes before the warnings that the whole batch has."""
    counts = Counter(reason.sort for row in rows for reason in row.reasons)
    return [
        replace(row, reasons=tuple(sorted(row.reasons, key=lambda each: counts[each.sort])))
        for row in rows
    ]


def sorts_among(findings: list[tuple[Finding, ...]]) -> dict[str, Group]:
    """Of each row's findings. A sort's name in an address lasts from one build to the next.

    The `names` of a group are the numbers of its rows.
    """
    sorts: dict[str, dict[str, list[Finding]]] = defaultdict(dict)
    for number, own in enumerate(findings):
        for finding in own:
            name = f"{zlib.crc32(ascii(finding.sort).encode()):08x}"
            sorts[name].setdefault(str(number), []).append(finding)
    groups = [(name, grouped(members)[0]) for name, members in sorts.items()]
    return dict(sorted(groups, key=lambda named: len(named[1].names)))


def _rounded(value: float | None) -> str | float:
    return "" if value is None else float(f"{value:.4g}")
