"""The report of a batch, from its manifest, its sidecars and its volumes."""

import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.filebasedimages import ImageFileError

from ugac_med.batch.manifest import Item
from ugac_med.batch.sidecar import Sidecar, read_sidecar
from ugac_med.errors import ScanError, UserError
from ugac_med.io.nifti import READ_ERRORS, affine_in_millimetres
from ugac_med.io.scan import Scan
from ugac_med.report.page import write_page
from ugac_med.report.preview import KINDS, make_preview
from ugac_med.report.rows import Row
from ugac_med.report.store import Store, Stored
from ugac_med.volume import Volume


class Reporter:
    """Whoever uses it, or the first of a team, holds the output folder's lock."""

    def __init__(self, output_dir: Path) -> None:
        self._output_dir = output_dir
        self._store = Store(output_dir)
        self._claimed = False

    def add_new(
        self, item: Item, sidecar: Sidecar, volumes: Mapping[str, Volume], real: Scan | None = None
    ) -> None:
        """Keep a preview while the volumes are in memory, which saves unpacking them again."""
        with suppress(Exception):  # `write` tries again, and says what is wrong
            self.claim()
            self._store.save(str(item.sidecar), _stamp(sidecar), make_preview(volumes))

    def add_earlier(
        self, item: Item, sidecar: Sidecar, *scans: Scan, real: Scan | None = None
    ) -> None:
        """Make up for a preview that an earlier call left out, or made without the input."""
        with suppress(Exception):
            self.claim()
            stored = self._store.find(str(item.sidecar), _stamp(sidecar))
            if not stored or "source" not in stored.layers:
                self.add_new(item, sidecar, {"source": scans[0].read(), **self._read_outputs(item)})

    def write(self, items: list[Item], *, complete: bool) -> Path:
        """Raises UserError if a user's file is in the way, and OSError."""
        self.claim()
        rows = []
        settings: dict[str, Any] = {}
        for item in items:
            sidecar = read_sidecar(self._output_dir / item.sidecar) if item.sidecar else None
            rows.append(self._row(item, sidecar))
            settings = sidecar.settings if sidecar else settings  # one call has one model
        return write_page(self._store, rows, settings, complete=complete)

    def claim(self) -> None:
        """Make the report's folder. Of several processes, one must do so before the others."""
        if not self._claimed:
            self._store.claim()
            self._claimed = True

    def _row(self, item: Item, sidecar: Sidecar | None) -> Row:
        if item.status != "done":
            return Row(item.input, item.status, (str(item.reason), *item.warnings))
        verdict = "review" if item.trust == "review" else "done"
        reasons, preview = item.warnings, None
        try:
            preview = self._preview(item, sidecar)
        except Exception as error:  # one scan's pictures must not cost the others theirs
            verdict, reasons = "review", (f"It cannot be shown. {explain(error)}", *reasons)
        name = PurePosixPath(str(item.sidecar)).stem
        series = name if "source" in item.outputs and name != item.input else ""
        files = {**item.outputs, "sidecar": str(item.sidecar)}
        return Row(item.input, verdict, reasons, series, files, preview)

    def _preview(self, item: Item, sidecar: Sidecar | None) -> Stored:
        if not sidecar:
            raise ScanError("Its sidecar is missing or damaged.")
        for kind, path in item.outputs.items():
            if not (self._output_dir / path).exists():
                raise ScanError(f"Its {kind} is missing.")
        name, stamp = str(item.sidecar), _stamp(sidecar)
        return self._store.find(name, stamp) or self._store.save(
            name, stamp, make_preview(self._read_outputs(item))
        )

    def _read_outputs(self, item: Item) -> dict[str, Volume]:
        return {
            kind: _read_output(self._output_dir / path, kind)
            for kind, path in item.outputs.items()
            if kind in KINDS
        }


def explain(error: Exception) -> str:
    """A sentence. It quotes no unforeseen message, since that may hold an input's path."""
    if isinstance(error, UserError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}."
    return f"There was an unexpected {type(error).__name__}."


def _read_output(path: Path, kind: str) -> Volume:
    """Not by the reader of inputs, which refuses a constant volume, as a β may be."""
    try:
        image = nib.load(path)
        assert isinstance(image, nib.Nifti1Image)
        voxels = image.get_fdata(dtype=np.float32).reshape(image.shape[:3])
        return Volume(voxels, affine_in_millimetres(image.header), geometry=image.header)
    except (*READ_ERRORS, ImageFileError) as error:
        raise ScanError(f"Its {kind} cannot be read.") from error


def _stamp(sidecar: Sidecar) -> str:
    """Changes with the outputs, but not when the input moves."""
    decisive = json.loads(json.dumps([sidecar.identity.content, sidecar.settings, sidecar.sizes]))
    return hashlib.sha256(json.dumps(decisive, sort_keys=True).encode()).hexdigest()
