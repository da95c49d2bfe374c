"""The report's own files in an output folder. A preview outlives the call that made it."""

import hashlib
import json
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from ugac_med.errors import UserError
from ugac_med.io.json_file import read_json
from ugac_med.io.scan import OUTPUT_MARK
from ugac_med.report.preview import OUTPUT_KINDS, Layer, Preview

REPORT_FILE = "report.html"
REPORT_FOLDER = "report_files"
TABLE_FILE, PROBE_FILE = "scans.csv", "present.png"
PAGE_MARK = f'<meta name="generator" content="{OUTPUT_MARK}">'.encode()
FOLDER_MARK = f".{OUTPUT_MARK}"
PREVIEW_FORMAT = 3
KEY_LENGTH = 16
FIRST_RELEASE_FILES = (
    *("report.css", "viewer.css", "table.js", "viewer.js", "voxels.js"),
    *(f"bar-{kind}.png" for kind in OUTPUT_KINDS),
)


@dataclass(frozen=True)
class Stored:
    """A whole preview on disk.

    Attributes:
        key: names its files, and holds nothing of a user's text.
        stamp: stands for the outputs shown.
        real: stands for the real scans shown that are no inputs.
        beside: the contrast of each layer of that family.
        format: an earlier one has no layers here, and must be made again: see `released.py`.
    """

    key: str
    stamp: str
    layers: dict[str, Layer] = field(default_factory=dict)
    real: str | None = None
    beside: Sequence[str] = ()
    format: int = PREVIEW_FORMAT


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

    def remove(self) -> None:
        """The page and every picture. What a user put there stays."""
        self.withdraw_page()
        if (self.folder / FOLDER_MARK).exists():
            own = [TABLE_FILE, PROBE_FILE, *FIRST_RELEASE_FILES, FOLDER_MARK]
            for path in [*self._previews(), *(self.folder / name for name in own)]:
                path.unlink(missing_ok=True)
            with suppress(OSError):
                self.scans.rmdir()
                self.folder.rmdir()

    def save(
        self,
        sidecar: str,
        stamp: str,
        preview: Preview,
        real: str | None = None,
        beside: Sequence[str] = (),
    ) -> Stored:
        """The record claims the other files before they are written, and vouches for them after.

        `find` notices a torn file, so none is flushed: that would slow a batch of small scans.
        """
        stored = Stored(key_of(sidecar), stamp, preview.layers, real, beside)
        record = self.scans / f"{stored.key}.json"
        earlier = read_json(record).get("layers", ())
        record.write_text(json.dumps({"sidecar": sidecar}))
        for kind in earlier:
            (self.scans / f"{stored.key}-{Path(kind).name}.js").unlink(missing_ok=True)
        scripts = {f"{stored.key}-{kind}": packed for kind, packed in preview.packed.items()}
        for name, content in {stored.key: preview.view, **scripts}.items():
            script = f'Voxels.receive("{name}", {json.dumps(content | {"stamp": stamp})});\n'
            (self.scans / f"{name}.js").write_text(script)
        preview.tiles.save(record.with_suffix(".png"), compress_level=1)
        content = asdict(stored) | {"sidecar": sidecar, "bytes": self._sizes(stored)}
        record.write_text(json.dumps(content))
        return stored

    def find(self, sidecar: str, stamp: str) -> Stored | None:
        """None unless there is a whole preview of these very outputs."""
        key = key_of(sidecar)
        record = read_json(self.scans / f"{key}.json")
        with suppress(OSError, KeyError, TypeError, AttributeError):
            if record["format"] in range(1, PREVIEW_FORMAT):
                stored = Stored(key, stamp, format=record["format"])
            else:
                layers = {kind: Layer(**layer) for kind, layer in record["layers"].items()}
                stored = Stored(key, stamp, layers, record["real"], record["beside"])
            found = record["format"], record["stamp"], record["bytes"]
            if found == (stored.format, stamp, self._sizes(stored)):
                return stored
        return None

    def prune(self, shown: set[str], *, keep_unlisted: bool) -> None:
        """Remove the pictures of scans whose outputs are gone, and maybe those of other calls."""
        for path in self._previews():
            key = path.name[:KEY_LENGTH]
            if key not in shown and not (keep_unlisted and self._is_wanted(key)):
                path.unlink(missing_ok=True)

    def _previews(self) -> list[Path]:
        return list(self.scans.glob("[0-9a-f]" * KEY_LENGTH + "[.-]*"))

    def _sizes(self, stored: Stored) -> list[int]:
        ends = (".js", ".png", *(f"-{kind}.js" for kind in stored.layers))
        return [(self.scans / f"{stored.key}{end}").stat().st_size for end in ends]

    def _is_wanted(self, key: str) -> bool:
        record = self.scans / f"{key}.json"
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


def key_of(name: str) -> str:
    return hashlib.sha256(os.fsencode(name)).hexdigest()[:KEY_LENGTH]


def _in_the_way(path: Path) -> UserError:
    return UserError(f"{path} is not from {OUTPUT_MARK}, and the report goes there. Move it.")
