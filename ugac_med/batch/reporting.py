"""The report of a batch, from its manifest, its sidecars and its volumes."""

import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath

import nibabel as nib
import numpy as np
from nibabel.filebasedimages import ImageFileError

from ugac_med.batch.manifest import Item
from ugac_med.batch.sidecar import Sidecar, hash_files, read_sidecar
from ugac_med.errors import ScanError, UserError
from ugac_med.io.nifti import READ_ERRORS, affine_in_millimetres
from ugac_med.io.scan import Scan
from ugac_med.remarks import is_unchecked
from ugac_med.report.page import write_page
from ugac_med.report.preview import input_kind, make_preview, shown_kinds
from ugac_med.report.rows import Row
from ugac_med.report.store import Store, Stored
from ugac_med.volume import Volume

# How the warnings begin that are about the call, and say nothing against a scan.
ABOUT_THE_CALL = ("No DICOM was written", "Its DICOM outputs name", "The model was trained without")


class Reporter:
    """Many processes may add previews at once. Whoever calls `write` holds the folder's lock."""

    def __init__(self, output_dir: Path) -> None:
        self._output_dir = output_dir
        self._store = Store(output_dir)
        self._claimed = False

    def add_new(
        self, item: Item, sidecar: Sidecar, volumes: Mapping[str, Volume], real: Scan | None = None
    ) -> None:
        """Keep a preview while the volumes are in memory, which saves unpacking them again.

        `volumes` has the outputs, and the inputs as source, source2 and so on. `real` is the
        person's own scan of the target contrast.
        """
        with suppress(Exception):  # `write` tries again, and says what is wrong
            rounded = [kind for kind in shown_kinds(item.outputs) if self._is_rounded(item, kind)]
            self._save(item, sidecar, {**volumes, **self._read_outputs(item, rounded)}, real)

    def add_earlier(
        self, item: Item, sidecar: Sidecar, *scans: Scan, real: Scan | None = None
    ) -> None:
        """Make up for a preview that an earlier call left out, or made without these scans."""
        with suppress(Exception):
            inputs = {input_kind(number): scan for number, scan in enumerate(scans, 1)}
            stored = self._store.find(str(item.sidecar), _stamp(sidecar))
            exact = {kind for kind, layer in stored.layers.items() if layer.exact} if stored else ()
            if not stored or inputs.keys() - exact or stored.real != _fingerprint(real):
                volumes = self._read_outputs(item, shown_kinds(item.outputs))
                volumes |= {kind: scan.read() for kind, scan in inputs.items()}
                self._save(item, sidecar, volumes, real)

    def write(self, items: list[Item], *, complete: bool) -> Path:
        """Raises UserError if a user's file is in the way, and OSError."""
        self.claim()
        return write_page(self._store, list(map(self._row, items)), complete=complete)

    def claim(self) -> None:
        """Make the report's folder."""
        if not self._claimed:
            self._store.claim()
            self._claimed = True

    def _save(
        self, item: Item, sidecar: Sidecar, volumes: dict[str, Volume], real: Scan | None
    ) -> None:
        self.claim()
        if real:
            with suppress(Exception):  # a broken one costs its own picture alone
                volumes["real"] = real.read()
        preview = make_preview(volumes)
        self._store.save(str(item.sidecar), _stamp(sidecar), preview, _fingerprint(real))

    def _row(self, item: Item) -> Row:
        row = Row(
            item.input,
            item.status,
            reasons=tuple(text for text in item.warnings if not _is_note(text)),
            notes=tuple(filter(_is_note, item.warnings)),
            series=_series(item),
            file_count=item.file_count,
        )
        if item.status != "done":
            return replace(row, reasons=(str(item.reason), *row.reasons), notes=())
        sidecar = read_sidecar(self._output_dir / str(item.sidecar))
        lost = self._lost_outputs(item, sidecar)
        problems = list(lost.values())
        preview = None
        try:
            preview = self._preview(item, sidecar, shown_kinds(item.outputs.keys() - lost))
        except Exception as error:  # one scan's pictures must not cost the others theirs
            problems.insert(0, f"It cannot be shown. {explain(error)}")
        return replace(
            row,
            status="review" if problems or item.trust == "review" else "done",
            reasons=(*problems, *row.reasons),
            expected_error=item.expected_error,
            files={**item.outputs, "sidecar": str(item.sidecar)},
            settings=sidecar.settings if sidecar else {},
            preview=preview,
        )

    def _lost_outputs(self, item: Item, sidecar: Sidecar | None) -> dict[str, str]:
        """A sentence for each kind whose file is not the one that was written."""
        lost = {}
        for kind, name in item.outputs.items():
            path = self._output_dir / name
            if not path.exists():
                lost[kind] = f"Its {kind} is missing: {name}"
            elif sidecar and path.is_file() and path.stat().st_size != sidecar.sizes.get(kind):
                lost[kind] = f"Its {kind} was changed or damaged: {name}"
        return lost

    def _preview(self, item: Item, sidecar: Sidecar | None, kinds: list[str]) -> Stored:
        if not sidecar:
            raise ScanError(f"Its sidecar is missing or damaged: {item.sidecar}")
        if not kinds:
            raise ScanError("None of its volumes is there.")
        name, stamp = str(item.sidecar), _stamp(sidecar)
        stored = self._store.find(name, stamp)
        if stored and not stored.outdated and stored.layers.keys() >= set(kinds):
            return stored
        volumes, pictures = self._read_outputs(item, kinds), {}
        if stored and stored.outdated and "source" in stored.layers.keys() - kinds:
            pictures["source"] = self._store.kept_input(stored)
        return self._store.save(name, stamp, make_preview(volumes | pictures, inexact=pictures))

    def _read_outputs(self, item: Item, kinds: list[str]) -> dict[str, Volume]:
        return {kind: _read_output(self._output_dir / item.outputs[kind], kind) for kind in kinds}

    def _is_rounded(self, item: Item, kind: str) -> bool:
        """Whether the file holds other values than the memory does."""
        image = nib.load(self._output_dir / item.outputs[kind])
        return isinstance(image, nib.Nifti1Image) and image.get_data_dtype() != np.float32


def explain(error: Exception) -> str:
    """A sentence. It quotes no unforeseen message, since that may hold an input's path."""
    if isinstance(error, UserError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}."
    return f"There was an unexpected {type(error).__name__}."


def _is_note(warning: str) -> bool:
    return is_unchecked(warning) or warning.startswith(ABOUT_THE_CALL)


def _series(item: Item) -> str:
    """The first release's manifest does not name a series, but its outputs do."""
    name = PurePosixPath(str(item.sidecar)).stem
    named_by_outputs = "source" in item.outputs and name != item.input
    return item.series or (name if named_by_outputs else "")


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
    decisive = json.loads(json.dumps([*sidecar.identity.contents, sidecar.settings, sidecar.sizes]))
    return hashlib.sha256(json.dumps(decisive, sort_keys=True).encode()).hexdigest()


def _fingerprint(scan: Scan | None) -> str | None:
    with suppress(OSError):
        return hash_files(scan.files) if scan else None
    return None
