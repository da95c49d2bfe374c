"""The page of a batch, and the files that it loads."""

import os
from collections import Counter
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from ugac_med import __version__
from ugac_med.io.atomic import atomic_path
from ugac_med.report.colours import batch_scales, thumbnail
from ugac_med.report.rows import Row, as_csv, least_trusted_first, rarest_reasons_first
from ugac_med.report.store import REPORT_FOLDER, Store

THUMBNAIL_QUALITY = 85


def write_page(
    store: Store, rows: list[Row], settings: Mapping[str, Any], *, complete: bool
) -> Path:
    """Write the report into a claimed store. `settings` is the model's part of a sidecar."""
    rows = least_trusted_first(rarest_reasons_first(rows))
    previews = [row.preview for row in rows if row.preview]
    scales = batch_scales(preview.layers for preview in previews)
    store.prune({preview.key for preview in previews})
    # Every build writes these afresh and the page last, so they need not be written atomically.
    for preview in previews:
        with Image.open(store.scans / f"{preview.key}.png") as tiles:
            picture = thumbnail(tiles, preview.layers, scales)
        picture.save(store.scans / f"{preview.key}.jpg", quality=THUMBNAIL_QUALITY)
    for kind, scale in scales.items():
        scale.bar().save(store.folder / f"bar-{kind}.png")
    for asset in files(__package__).joinpath("static").iterdir():
        (store.folder / asset.name).write_bytes(asset.read_bytes())
    # The mark at the start makes Excel read UTF-8.
    (store.folder / "scans.csv").write_bytes(as_csv(rows).encode("utf-8-sig", "backslashreplace"))

    template = _environment().get_template("batch.html")
    page = template.render(
        rows=rows,
        counts=Counter(row.verdict for row in rows),
        scales=scales,
        scales_json={
            kind: {"low": scale.low, "high": scale.high, "colours": scale.colours.ravel().tolist()}
            for kind, scale in scales.items()
        },
        model=_describe_model(settings),
        complete=complete,
        assets=REPORT_FOLDER,
        version=__version__,
    )
    with atomic_path(store.page) as temporary:
        temporary.write_bytes(page.encode(errors="backslashreplace"))  # a name may be no Unicode
    return store.page


def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("ugac_med.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["link"] = lambda path: "./" + quote(os.fsencode(path))
    return environment


def _describe_model(settings: Mapping[str, Any]) -> dict[str, Any]:
    model = settings.get("model", {})
    facts = model if isinstance(model, dict) else {"name": model}
    source, _, target = str(settings.get("direction", "")).partition("_to_")
    return {
        "source": source.upper(),
        "target": target.upper(),
        "units": settings.get("units"),
        **{key: facts.get(key) for key in ("name", "sha256", "recipe", "steps", "simulated")},
    }
