"""The page of a batch, and the files that it loads."""

import base64
import hashlib
import os
from collections import Counter
from collections.abc import Mapping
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
from ugac_med.report.preview import input_kind, shown_kinds
from ugac_med.report.rows import (
    COLUMNS,
    Row,
    as_csv,
    kinds_among,
    least_trusted_first,
    rarest_reasons_first,
)
from ugac_med.report.store import REPORT_FOLDER, Store

THUMBNAIL_QUALITY = 85
# They go into the page, so that its table works and says what is missing when it is moved alone.
STYLES = ("report", "viewer")
SCRIPTS = ("page", "csv", "decisions", "table", "voxels", "stage", "moves", "gestures", "viewer")


def write_page(store: Store, rows: list[Row], *, complete: bool) -> Path:
    """Write the report into a claimed store."""
    rows = least_trusted_first(rarest_reasons_first(rows))
    previews = [row.preview for row in rows if row.preview]
    scales = batch_scales(preview.layers for preview in previews)
    store.prune({preview.key for preview in previews})
    # Every build writes these afresh and the page last, so they need not be written atomically.
    for preview in previews:
        with Image.open(store.scans / f"{preview.key}.png") as tiles:
            picture = thumbnail(tiles, preview.layers, scales)
        picture.save(store.scans / f"{preview.key}.jpg", quality=THUMBNAIL_QUALITY)
    Image.new("L", (1, 1)).save(store.folder / "present.png")  # how the page knows its folder
    # The mark at the start makes Excel read UTF-8.
    (store.folder / "scans.csv").write_bytes(as_csv(rows).encode("utf-8-sig", "backslashreplace"))

    labels = {direction: _labels(direction) for direction in sorted(set(map(_direction, rows)))}
    reasons = kinds_among([row.reasons for row in rows])
    page = (
        _environment()
        .get_template("batch.html")
        .render(
            rows=rows,
            counts=Counter(row.status for row in rows),
            reasons=reasons,
            notes=kinds_among([row.notes for row in rows]).values(),
            kinds=shown_kinds(kind for preview in previews for kind in preview.layers),
            directions=[_in_words(direction) for direction in labels if direction],
            models=_distinct_models(rows),
            complete=complete,
            assets=REPORT_FOLDER,
            version=__version__,
            style=_joined(STYLES, "css"),
            script=_joined(SCRIPTS, "js"),
            data={
                "assets": REPORT_FOLDER,
                "columns": COLUMNS,
                "labels": labels,
                "scales": {
                    kind: {"low": each.low, "high": each.high, "colours": each.colours.tolist()}
                    for kind, each in scales.items()
                },
                "reasons": {name: list(map(int, group.names)) for name, group in reasons.items()},
                "rows": [_for_scripts(row) for row in rows],
            },
        )
    )
    with atomic_path(store.page) as temporary:
        temporary.write_bytes(page.encode(errors="backslashreplace"))  # a name may be no Unicode
    return store.page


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


def _for_scripts(row: Row) -> dict[str, Any]:
    return {
        "cells": row.cells,
        "direction": _direction(row),
        "files": {kind: quote(os.fsencode(path)) for kind, path in row.files.items()},
    }


def _direction(row: Row) -> str:
    return str(row.settings.get("direction", ""))


def _labels(direction: str) -> dict[str, str]:
    sources, _, target = direction.upper().partition("_TO_")
    return {
        **{input_kind(n): f"Input {name}" for n, name in enumerate(sources.split("+"), 1)},
        "translation": f"Synthetic {target}",
        "real": f"Real {target}",
        "uncertainty": "Uncertainty σ",
        "scale": "Scale α",
        "shape": "Shape β",
    }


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
