"""The real scans in a preview of an earlier release. A NIfTI input has no other copy in OUT."""

import base64
import io
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from nibabel.affines import from_matvec
from PIL import Image

from ugac_med.report.packing import Packed, pack
from ugac_med.report.preview import OUTPUT_KINDS, THUMBNAIL_SIDE, Layer, Preview
from ugac_med.volume import Volume

GREYS = (0.0, 255.0)


def add_real_scans(preview: Preview, script: Path, preview_format: int) -> None:
    """Those that the preview lacks. They were never registered."""
    text = script.read_text()
    scan = json.loads(text[text.index("{") : text.rindex("}") + 1])
    for kind, packed in (_of_format_1 if preview_format == 1 else _of_format_2)(scan):
        if kind not in preview.layers:
            motion = np.eye(4).tolist() if kind == "source" else None
            preview.layers[kind] = Layer(packed["window"], 0.0, motion, bool(packed["labels"]))
            preview.packed[kind] = packed
    with Image.open(script.with_suffix(".png")) as tiles:
        preview.tiles.paste(tiles.crop((0, 0, THUMBNAIL_SIDE, THUMBNAIL_SIDE)))


def _of_format_1(scan: dict[str, Any]) -> Iterator[tuple[str, Packed]]:
    """It held slices in reading order in a JPEG, and knew places as fractions of the extent."""
    if source := scan["layers"].get("source"):
        width, height, depth = sides = np.array(source["sides"])
        jpeg = base64.b64decode(source["atlas"].partition(",")[2])
        atlas = np.asarray(Image.open(io.BytesIO(jpeg)), np.float32)
        rows = atlas.reshape(-1, height, atlas.shape[1] // width, width)
        stack = rows.swapaxes(1, 2).reshape(-1, height, width)[:depth]
        affine = _to_world(scan) @ from_matvec(np.diag(1 / sides), 0.5 / sides)
        yield "source", pack(Volume(stack.T, affine), GREYS) | {"labels": None}


def _of_format_2(scan: dict[str, Any]) -> Iterator[tuple[str, Packed]]:
    """It had today's bytes, but of evenly spread voxels. If some are left out, it is a picture."""
    for kind, layer in scan["layers"].items():
        if kind not in OUTPUT_KINDS:
            sides = [len(kept) for kept in layer.pop("kept")]
            steps = np.divide(scan["sides"], sides)
            to_index = np.linalg.inv(_to_world(scan) @ from_matvec(np.diag(steps), (steps - 1) / 2))
            labels = layer["labels"] if sides == scan["sides"] else None
            yield (
                kind,
                layer | {"sides": sides, "to_index": to_index[:3].tolist(), "labels": labels},
            )


def _to_world(scan: dict[str, Any]) -> np.ndarray:
    return np.vstack([scan["to_world"], [0, 0, 0, 1]])
