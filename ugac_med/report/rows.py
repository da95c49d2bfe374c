"""The table of a batch: what each row says, in which order, and the same as a CSV file."""

import csv
import io
import math
import zlib
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from ugac_med.remarks import Group, grouped, kind_of
from ugac_med.report.store import Stored
from ugac_med.text import csv_cell

# Outputs that may mislead come before inputs that gave none.
STATUSES = ("review", "failed", "done", "skipped")
COLUMNS = (
    *("input", "series", "status", "mean_sigma", "reasons", "translation"),
    *("expected_error", "id"),
)


@dataclass(frozen=True)
class Row:
    """One item of the manifest.

    Attributes:
        status: one of STATUSES. "review" is done too.
        notes: what says nothing against the scan, and so stands once for the batch.
        series: the name of a DICOM series, which its first file's path does not tell.
        files: by kind, relative to the output folder.
        settings: the model's part of its sidecar.
    """

    name: str
    status: str
    reasons: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    series: str = ""
    file_count: int | None = None
    expected_error: float | None = None
    files: dict[str, str] = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=dict)
    preview: Stored | None = None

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
        """By COLUMNS. The id changes with the outputs, so a decision never passes to new ones."""
        return {
            "input": self.name,
            "series": self.series,
            "status": self.status,
            "mean_sigma": _rounded(self.sigma),
            "reasons": " ".join(self.reasons),
            "translation": self.files.get("translation", ""),
            "expected_error": _rounded(self.expected_error),
            "id": f"{self.preview.key}-{self.preview.stamp[:8]}" if self.preview else "",
        }


def least_trusted_first(rows: list[Row]) -> list[Row]:
    def rank(row: Row) -> tuple[float, ...]:
        error = row.expected_error or row.sigma or math.inf  # what cannot be shown has neither
        return STATUSES.index(row.status), -error, -len(row.reasons)

    return sorted(rows, key=rank)


def rarest_reasons_first(rows: list[Row]) -> list[Row]:
    """What sets a scan apart goes before the warnings that the whole batch has."""
    counts = Counter(kind_of(reason) for row in rows for reason in row.reasons)
    return [
        replace(row, reasons=tuple(sorted(row.reasons, key=lambda each: counts[kind_of(each)])))
        for row in rows
    ]


def kinds_among(sentences: list[tuple[str, ...]]) -> dict[str, Group]:
    """Of each row's sentences. A kind's name in an address lasts from one build to the next.

    The `names` of a group are the numbers of its rows.
    """
    kinds = {}
    for group in grouped({str(number): each for number, each in enumerate(sentences)}):
        kind = kind_of(group.text).replace("# to #", "#")
        kinds[f"{zlib.crc32(ascii(kind).encode()):08x}"] = group
    return kinds


def as_csv(rows: list[Row]) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, COLUMNS, quoting=csv.QUOTE_NONNUMERIC)
    writer.writeheader()
    writer.writerows({name: csv_cell(cell) for name, cell in row.cells.items()} for row in rows)
    return text.getvalue()


def _rounded(value: float | None) -> str | float:
    return "" if value is None else float(f"{value:.4g}")
