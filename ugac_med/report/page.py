"""The page of a batch, and the files that it loads."""

import base64
import csv
import hashlib
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from ugac_med import __version__
from ugac_med.io.atomic import atomic_path
from ugac_med.report.colours import batch_scales, thumbnail
from ugac_med.report.columns import columns_of
from ugac_med.report.decisions import Decisions, Entry
from ugac_med.report.preview import shown_kinds
from ugac_med.report.rows import (
    COLUMNS,
    Exam,
    Row,
    least_trusted_first,
    rarest_reasons_first,
    sorts_among,
)
from ugac_med.report.store import PROBE_FILE, REPORT_FOLDER, TABLE_FILE, Store
from ugac_med.text import csv_cell

THUMBNAIL_QUALITY = 85
# They go into the page, so that its table works and says what is missing when it is moved alone.
STYLES = ("report", "viewer")
SCRIPTS = (
    *("page", "csv", "decisions", "decision-files", "table"),
    *("voxels", "stage", "moves", "gestures", "viewer"),
)


def write_page(
    store: Store,
    rows: list[Row],
    exams: Sequence[Exam] = (),
    *,
    complete: bool,
    pseudonymised: bool = False,
) -> Path:
    """Write the report into a claimed store."""
    rows = least_trusted_first(rarest_reasons_first(rows))
    decisions = Decisions.of(store.output_dir).decisions
    by_key = {row.key: row for row in rows if row.key}
    made = ([by_key[c.key] for c in exam.cells.values() if c.key in by_key] for exam in exams)
    together = {row.key: own for own in made for row in own}
    columns = [columns_of(row, together.get(row.key, ())) for row in rows]
    kinds = shown_kinds(column["kind"] for own in columns for column in own)

    previews = [(row.target, row.preview) for row in rows if row.preview]
    # Each contrast has its own range of values, and so of σ.
    scales = {
        target: batch_scales(preview.layers for own, preview in previews if own == target)
        for target in dict(previews)
    }
    # Every build writes these afresh and the page last, so they need not be written atomically.
    for target, preview in previews:
        with Image.open(store.scans / f"{preview.key}.png") as tiles:
            picture = thumbnail(tiles, preview.layers, scales[target], kinds)
        picture.save(store.scans / f"{preview.key}.jpg", quality=THUMBNAIL_QUALITY)
    Image.new("L", (1, 1)).save(store.folder / PROBE_FILE)  # how the page knows its folder
    _write_table(rows, decisions, store.folder / TABLE_FILE)

    reasons = sorts_among([row.reasons for row in rows])
    notes = sorts_among([row.notes for row in rows])
    data = {
        "assets": REPORT_FOLDER,
        "columns": COLUMNS,
        "pseudonymised": pseudonymised,
        "decisions": {row.id: dict(decisions[row.id]) for row in rows if row.id in decisions},
        "scales": {
            target: {kind: vars(s) | {"colours": s.colours.tolist()} for kind, s in own.items()}
            for target, own in scales.items()
        },
        "reasons": {name: list(map(int, group.names)) for name, group in (reasons | notes).items()},
        "rows": [
            {
                "cells": row.cells,
                "columns": own,
                "files": {kind: quote(os.fsencode(path)) for kind, path in row.files.items()},
            }
            for row, own in zip(rows, columns, strict=True)
        ],
    }
    page = (
        _environment()
        .get_template("batch.html")
        .render(
            rows=rows,
            by_key=by_key,
            exams=exams,
            contrasts=list(dict.fromkeys(name for exam in exams for name in exam.cells)),
            counts=Counter(row.status for row in rows),
            reasons=reasons,
            notes=notes,
            kinds=kinds,
            directions=[_in_words(each) for each in sorted({r.direction for r in rows}) if each],
            models=_distinct_models(rows),
            complete=complete,
            assets=REPORT_FOLDER,
            version=__version__,
            style=_joined(STYLES, "css"),
            script=_joined(SCRIPTS, "js"),
            data=data,
        )
    )
    with atomic_path(store.page) as temporary:
        temporary.write_bytes(page.encode(errors="backslashreplace"))  # a name may be no Unicode
    return store.page


def _write_table(rows: list[Row], decisions: Mapping[str, Entry], path: Path) -> None:
    # The mark at the start makes Excel read UTF-8.
    with path.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file:
        writer = csv.DictWriter(file, [*COLUMNS, *Entry.model_fields], quoting=csv.QUOTE_NONNUMERIC)
        writer.writeheader()
        for row in rows:
            cells = row.cells | dict(decisions.get(row.id, Entry()))
            writer.writerow({name: csv_cell(cell) for name, cell in cells.items()})


@cache  # with its compiled templates
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("ugac_med.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["hash"] = _hash
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment


def _joined(names: tuple[str, ...], suffix: str) -> str:
    folder = files(__package__) / "static"
    return "\n".join((folder / f"{name}.{suffix}").read_text("utf-8") for name in names)


def _hash(text: str) -> str:
    """As a content security policy names the one script or style that it lets run."""
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()


def _in_words(direction: str) -> str:
    return direction.upper().replace("+", " and ").replace("_TO_", " to synthetic ")


def _distinct_models(rows: list[Row]) -> list[dict[str, Any]]:
    """Jobs that share an output folder may have used several."""
    described = (_describe_model(row.settings) for row in rows if row.settings)
    return list({repr(model): model for model in described}.values())


def _describe_model(settings: Mapping[str, Any]) -> dict[str, Any]:
    model = settings.get("model", {})
    facts = model if isinstance(model, dict) else {"name": model}
    return {
        "units": settings.get("units"),
        **{key: facts.get(key) for key in ("name", "sha256", "recipe", "steps", "simulated")},
    }
