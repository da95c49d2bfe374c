"""The report's own files in an output folder. A preview outlives the call that made it."""

import hashlib
import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path

from ugac_med.errors import UserError
from ugac_med.io.json_file import read_json
from ugac_med.io.scan import OUTPUT_MARK
from ugac_med.report.atlas import Code
from ugac_med.report.preview import Layer, Preview

REPORT_FILE = "report.html"
REPORT_FOLDER = "report_files"
PAGE_MARK = f'<meta name="generator" content="{OUTPUT_MARK}">'.encode()
FOLDER_MARK = f".{OUTPUT_MARK}"
PREVIEW_FORMAT = 1
PARTS = (".js", ".png")


@dataclass(frozen=True)
class Stored:
    """A whole preview on disk. `key` names its files, and holds nothing of a user's text."""

    key: str
    layers: dict[str, Layer]


class Store:
    """Previews are known by the path of their scan's sidecar, relative to the output folder."""

    def __init__(self, output_dir: Path) -> None:
        self.output_dir = output_dir
        self.page = output_dir / REPORT_FILE
        self.folder = output_dir / REPORT_FOLDER
        self.scans = self.folder / "scans"

    def claim(self) -> None:
        """Make the folder. Raises UserError if a user's file is in the way."""
        if os.path.lexists(self.page) and not self._page_is_ours():
            raise _in_the_way(self.page)
        mark = self.folder / FOLDER_MARK
        # A copy may have dropped the hidden mark, but then the page vouches for its folder.
        is_ours = mark.exists() or self.page.exists()
        if self.folder.is_file() or (not is_ours and any(self.folder.glob("*"))):
            raise _in_the_way(self.folder)
        self.folder.mkdir(exist_ok=True)
        mark.touch()
        self.scans.mkdir(exist_ok=True)

    def withdraw_page(self) -> None:
        if self._page_is_ours():
            if self.folder.is_dir():
                (self.folder / FOLDER_MARK).touch()
            self.page.unlink()

    def save(self, sidecar: str, stamp: str, preview: Preview) -> Stored:
        """`stamp` stands for the outputs shown. The record comes last, and vouches for the rest.

        `find` notices a torn file, so none is flushed: that would slow a batch of small scans.
        """
        key = _key(sidecar)
        record = self.scans / f"{key}.json"
        record.unlink(missing_ok=True)
        # A script, since a page opened from disk may not fetch a file.
        script = f'Voxels.receive("{key}", {json.dumps(preview.voxels)});\n'
        record.with_suffix(".js").write_text(script)
        preview.tiles.save(record.with_suffix(".png"), compress_level=1)
        content = {
            "format": PREVIEW_FORMAT,
            "sidecar": sidecar,
            "stamp": stamp,
            "bytes": _sizes(record),
            "layers": {kind: asdict(layer) for kind, layer in preview.layers.items()},
        }
        record.write_text(json.dumps(content))
        return Stored(key, preview.layers)

    def find(self, sidecar: str, stamp: str) -> Stored | None:
        """None unless there is a whole preview of these very outputs."""
        key = _key(sidecar)
        record = self.scans / f"{key}.json"
        content = read_json(record)
        try:
            found = (content["format"], content["stamp"], content["bytes"])
            if found != (PREVIEW_FORMAT, stamp, _sizes(record)):
                return None
            layers = {
                kind: Layer(Code(**layer["code"]), tuple(layer["usual"]), layer["mean"])
                for kind, layer in content["layers"].items()
            }
        except (OSError, KeyError, TypeError, AttributeError):
            return None
        return Stored(key, layers)

    def prune(self, shown: set[str]) -> None:
        """Remove the pictures of scans whose outputs are gone. Those of earlier calls stay."""
        for path in list(self.scans.glob("[0-9a-f]" * 16 + ".*")):
            if path.stem not in shown:
                sidecar = read_json(path.with_suffix(".json")).get("sidecar")
                if not (isinstance(sidecar, str) and (self.output_dir / sidecar).exists()):
                    path.unlink()

    def _page_is_ours(self) -> bool:
        if not self.page.is_file():
            return False
        with self.page.open("rb") as file:
            return PAGE_MARK in file.read(1024)


def _key(sidecar: str) -> str:
    return hashlib.sha256(os.fsencode(sidecar)).hexdigest()[:16]


def _sizes(record: Path) -> list[int]:
    return [record.with_suffix(suffix).stat().st_size for suffix in PARTS]


def _in_the_way(path: Path) -> UserError:
    return UserError(f"{path} is not from {OUTPUT_MARK}, and the report goes there. Move it.")
