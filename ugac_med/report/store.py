"""The report's own files in an output folder. A preview outlives the call that made it."""

import base64
import hashlib
import io
import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from scipy import ndimage

from ugac_med.errors import UserError
from ugac_med.io.json_file import read_json
from ugac_med.io.scan import OUTPUT_MARK
from ugac_med.report.preview import Layer, Preview
from ugac_med.volume import Volume

REPORT_FILE = "report.html"
REPORT_FOLDER = "report_files"
PAGE_MARK = f'<meta name="generator" content="{OUTPUT_MARK}">'.encode()
FOLDER_MARK = f".{OUTPUT_MARK}"
PREVIEW_FORMAT = 2
PARTS = (".js", ".png")


@dataclass(frozen=True)
class Stored:
    """A whole preview on disk.

    Attributes:
        key: names its files, and holds nothing of a user's text.
        stamp: stands for the outputs shown.
        real: stands for the real scan shown, if any.
        outdated: it must be made again from the outputs, with `Store.kept_input`.
    """

    key: str
    stamp: str
    layers: dict[str, Layer]
    real: str | None = None
    outdated: bool = False


class Store:
    """Previews are known by the path of their scan's sidecar, relative to the output folder.

    Many processes may claim a store and save into it at once.
    """

    def __init__(self, output_dir: Path) -> None:
        self.output_dir = output_dir
        self.page = output_dir / REPORT_FILE
        self.folder = output_dir / REPORT_FOLDER
        self.scans = self.folder / "scans"

    def claim(self) -> None:
        """Make the folder. Raises UserError if a user's file is in the way."""
        if self._page_is_ours() is False:
            raise _in_the_way(self.page)
        mark = self.folder / FOLDER_MARK
        # The mark is looked for last, since another process makes it before anything else.
        # A copy may have dropped it, but then the page vouches for its folder.
        is_filled = self.folder.is_file() or any(self.folder.glob("*"))
        is_ours = self.folder.is_dir() and (self.page.exists() or mark.exists())
        if is_filled and not is_ours:
            raise _in_the_way(self.folder)
        self.folder.mkdir(exist_ok=True)
        mark.touch()
        self.scans.mkdir(exist_ok=True)

    def withdraw_page(self) -> None:
        if self._page_is_ours():
            if self.folder.is_dir():
                (self.folder / FOLDER_MARK).touch()
            self.page.unlink(missing_ok=True)

    def save(self, sidecar: str, stamp: str, preview: Preview, real: str | None = None) -> Stored:
        """The record claims the other files before they are written, and vouches for them after.

        `find` notices a torn file, so none is flushed: that would slow a batch of small scans.
        """
        key = _key(sidecar)
        record = self.scans / f"{key}.json"
        record.write_text(json.dumps({"sidecar": sidecar}))
        script = f'Voxels.receive("{key}", {json.dumps(preview.voxels | {"stamp": stamp})});\n'
        record.with_suffix(".js").write_text(script)
        preview.tiles.save(record.with_suffix(".png"), compress_level=1)
        content = {
            "format": PREVIEW_FORMAT,
            "sidecar": sidecar,
            "stamp": stamp,
            "real": real,
            "outdated": False,
            "bytes": _sizes(record),
            "layers": {kind: asdict(layer) for kind, layer in preview.layers.items()},
        }
        record.write_text(json.dumps(content))
        return Stored(key, stamp, preview.layers, real)

    def find(self, sidecar: str, stamp: str) -> Stored | None:
        """None unless there is a whole preview of these very outputs."""
        key = _key(sidecar)
        record = self.scans / f"{key}.json"
        try:
            content = upgrade(read_json(record))
            found = (content["format"], content["stamp"], content["bytes"])
            if found != (PREVIEW_FORMAT, stamp, _sizes(record)):
                return None
            layers = {
                kind: Layer(tuple(layer["window"]), layer["mean"], layer["exact"])
                for kind, layer in content["layers"].items()
            }
            return Stored(key, stamp, layers, content["real"], content["outdated"])
        except (OSError, KeyError, TypeError, AttributeError):
            return None

    def kept_input(self, stored: Stored) -> Volume:
        """The picture of the input in an outdated preview, in grey levels.

        A NIfTI input has no other copy in the output folder.
        """
        script = (self.scans / f"{stored.key}.js").read_text()
        scan = json.loads(script[script.index("{") : script.rindex("}") + 1])
        width, height, depth = scan["layers"]["source"]["sides"]
        jpeg = base64.b64decode(scan["layers"]["source"]["atlas"].partition(",")[2])
        atlas = np.asarray(Image.open(io.BytesIO(jpeg)), np.float32)  # slices in reading order
        rows = atlas.reshape(-1, height, atlas.shape[1] // width, width)
        stack = rows.swapaxes(1, 2).reshape(-1, height, width)[:depth]
        zoom = np.divide(scan["native"][::-1], stack.shape)
        if (zoom != 1).any():
            stack = ndimage.zoom(stack, zoom, order=1, mode="nearest", grid_mode=True)
        # It knew places as fractions of the extent.
        to_fractions = np.diag([*(1 / np.array(scan["native"])), 1])
        to_fractions[:3, 3] = 0.5 / np.array(scan["native"])
        return Volume(stack.T, np.vstack([scan["to_world"], [0, 0, 0, 1]]) @ to_fractions)

    def prune(self, shown: set[str]) -> None:
        """Remove the pictures of scans whose outputs are gone. Those of other calls stay."""
        for path in list(self.scans.glob("[0-9a-f]" * 16 + ".*")):
            if path.stem not in shown and not self._is_wanted(path.with_suffix(".json")):
                path.unlink(missing_ok=True)

    def _is_wanted(self, record: Path) -> bool:
        sidecar = read_json(record).get("sidecar")
        if not isinstance(sidecar, str):
            return record.exists()  # another process may be writing it
        return (self.output_dir / sidecar).exists()

    def _page_is_ours(self) -> bool | None:
        """None if there is no page."""
        try:
            with self.page.open("rb") as file:
                return PAGE_MARK in file.read(1024)
        except FileNotFoundError:
            return False if self.page.is_symlink() else None
        except IsADirectoryError:
            return False


def upgrade(record: dict[str, Any]) -> dict[str, Any]:
    """A preview's record of any format, in today's.

    Format 1 held JPEGs, whose values are too far from the files to be shown. All that is of use in
    it is the picture of the input.
    """
    if record["format"] == 1:
        picture = asdict(Layer((0.0, 255.0), 0.0, exact=False))
        layers = {"source": picture} if "source" in record["layers"] else {}
        record = record | {"format": 2, "real": None, "outdated": True, "layers": layers}
    return record


def _key(sidecar: str) -> str:
    return hashlib.sha256(os.fsencode(sidecar)).hexdigest()[:16]


def _sizes(record: Path) -> list[int]:
    return [record.with_suffix(suffix).stat().st_size for suffix in PARTS]


def _in_the_way(path: Path) -> UserError:
    return UserError(f"{path} is not from {OUTPUT_MARK}, and the report goes there. Move it.")
