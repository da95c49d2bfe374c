"""What stands side by side in the view of a synthetic scan: all the scans of its exam."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ugac_med.report.preview import Layer, numbered, shown_kinds
from ugac_med.report.rows import Row, contrasts_in


def columns_of(row: Row, exam: Sequence[Row]) -> list[dict[str, Any]]:
    """For static/voxels.js. `exam` has the rows of the exam's synthetic scans."""
    if not row.preview:
        return []
    sources, target = contrasts_in(row.settings)[0], row.target.upper()
    labels = {
        **{numbered("source", n): f"Input {c.upper()}" for n, c in enumerate(sources, 1)},
        **{numbered("beside", n): f"Real {c.upper()}" for n, c in enumerate(row.preview.beside, 1)},
        "translation": f"Synthetic {target}",
        "real": f"Real {target}",
        "error": "Error ÷ σ",
        "uncertainty": "Uncertainty σ",
        "scale": "Scale α",
        "shape": "Shape β",
    }
    layers = row.preview.layers
    columns = {
        kind: _column(kind, labels.get(kind, kind), row, kind, layer)
        for kind, layer in layers.items()
    }
    for kind in (kind for kind, layer in layers.items() if layer.rescaled):
        columns[kind]["sharesWindow"] = True
    siblings = [
        each
        for each in exam
        if each is not row and each.preview and "translation" in each.preview.layers
    ]
    if siblings and "uncertainty" in columns:
        columns["uncertainty"]["label"] = f"σ of the {target}"
    # Outputs lie in the world of their first input, which this preview has registered.
    inputs = {name: layers.get(numbered("source", n)) for n, name in enumerate(row.inputs, 1)}
    inputs[row.name] = next(iter(layers.values()))
    for number, sibling in enumerate(siblings, 1):
        kind, label = numbered("sibling", number), f"Synthetic {sibling.target.upper()}"
        columns[kind] = _column(kind, label, sibling, "translation", inputs.get(sibling.name))
    return [columns[kind] for kind in shown_kinds(columns)]


def _column(kind: str, label: str, row: Row, role: str, moved_as: Layer | None) -> dict[str, Any]:
    """`role` is the kind that the volume has in the preview of `row`."""
    motion = moved_as.motion if moved_as else None
    place = {} if motion == np.eye(4).tolist() else {"motion": motion}
    return {"kind": kind, "label": label, "id": row.id, "target": row.target, "role": role, **place}
