"""The table of a batch: what each row says, in which order, and the same as a CSV file."""

import csv
import io
from collections import Counter
from dataclasses import dataclass, field, replace

from ugac_med.report.store import Stored
from ugac_med.text import csv_cell

# Outputs that may mislead come before inputs that gave none.
VERDICTS = ("review", "failed", "done", "skipped")


@dataclass(frozen=True)
class Row:
    """One item of the manifest.

    Attributes:
        verdict: one of VERDICTS. "review" is done too.
        series: the name of a DICOM series, which its first file's path does not tell.
        files: by kind, relative to the output folder.
    """

    name: str
    verdict: str
    reasons: tuple[str, ...] = ()
    series: str = ""
    files: dict[str, str] = field(default_factory=dict)
    preview: Stored | None = None

    @property
    def sigma(self) -> float | None:
        """The mean in the head."""
        layer = self.preview.layers.get("uncertainty") if self.preview else None
        return layer.mean if layer else None


def least_trusted_first(rows: list[Row]) -> list[Row]:
    return sorted(
        rows, key=lambda row: (VERDICTS.index(row.verdict), -(row.sigma or 0), -len(row.reasons))
    )


def rarest_reasons_first(rows: list[Row]) -> list[Row]:
    """What sets a scan apart goes before the warnings that the whole batch has."""
    counts = Counter(reason for row in rows for reason in row.reasons)
    return [
        replace(row, reasons=tuple(sorted(row.reasons, key=counts.__getitem__))) for row in rows
    ]


def as_csv(rows: list[Row]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(["input", "series", "status", "mean_sigma", "reasons", "translation"])
    for row in rows:
        sigma = "" if row.sigma is None else float(f"{row.sigma:.4g}")
        cells = (row.name, row.series, row.verdict, sigma, " ".join(row.reasons))
        writer.writerow(map(csv_cell, (*cells, row.files.get("translation", ""))))
    return text.getvalue()
