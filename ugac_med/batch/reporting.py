"""The report of a batch, from its manifest, its sidecars and its volumes."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath

import nibabel as nib
import numpy as np
from nibabel.filebasedimages import ImageFileError

from ugac_med.batch.manifest import ExamRecord, Item, Manifest
from ugac_med.batch.sidecar import Sidecar, hash_files, read_sidecar
from ugac_med.errors import ScanError, UserError
from ugac_med.findings import Finding, Kind
from ugac_med.io.nifti import READ_ERRORS, affine_in_millimetres
from ugac_med.io.scan import Scan
from ugac_med.report import released
from ugac_med.report.decisions import take_decisions
from ugac_med.report.page import write_page
from ugac_med.report.preview import OUTPUT_KINDS, make_preview, numbered, shown_kinds
from ugac_med.report.rows import Cell, Exam, Row, contrasts_in
from ugac_med.report.store import PREVIEW_FORMAT, Store, Stored, key_of
from ugac_med.volume import Volume

OUTPUT_MISSING = Kind("output_missing", "review", "Its {kind} is missing: {path}")
OUTPUT_CHANGED = Kind("output_changed", "review", "Its {kind} was changed or damaged: {path}")
NOT_SHOWN = Kind("not_shown", "review", "It cannot be shown. {cause}")

Beside = Sequence[
    tuple[str, Scan]
]  # the exam's real scans that the model did not read, by contrast


class Reporter:
    """Many processes may add previews at once. Whoever calls `write` holds the folder's lock.

    With `pseudonymise`, the report holds no real scan, and loses those of earlier calls.
    """

    def __init__(self, output_dir: Path, pseudonymise: bool = False) -> None:
        self._output_dir, self._pseudonymise = output_dir, pseudonymise
        self._store = Store(output_dir)
        self._claimed = False

    def add_new(
        self,
        item: Item,
        sidecar: Sidecar,
        volumes: Mapping[str, Volume],
        real: Scan | None = None,
        beside: Beside = (),
    ) -> None:
        """Keep a preview while the volumes are in memory, which saves unpacking them again.

        `volumes` has the outputs, and the inputs as source, source2 and so on. `real` is the
        person's own scan of the target contrast, if the model did not read it.
        """
        with suppress(Exception):  # `write` tries again, and says what is wrong
            rounded = [kind for kind in self._kinds(item) if self._is_rounded(item, kind)]
            volumes = {**volumes, **self._read_outputs(item, rounded)}
            self._save(item, sidecar, volumes, real, beside)

    def add_earlier(
        self,
        item: Item,
        sidecar: Sidecar,
        *scans: Scan,
        real: Scan | None = None,
        beside: Beside = (),
    ) -> None:
        """Make up for a preview that an earlier call left out, or made without these scans."""
        if self._pseudonymise:
            return
        with suppress(Exception):
            inputs = {numbered("source", number): scan for number, scan in enumerate(scans, 1)}
            stored = self._store.find(str(item.sidecar), _stamp(sidecar))
            exact = {kind for kind, layer in stored.layers.items() if layer.exact} if stored else ()
            if not stored or inputs.keys() - exact or stored.real != _fingerprint(real, beside):
                volumes = self._read_outputs(item, self._kinds(item))
                volumes |= {kind: scan.read() for kind, scan in inputs.items()}
                self._save(item, sidecar, volumes, real, beside)

    def write(self, manifest: Manifest) -> Path:
        """Raises UserError if a user's file is in the way, and OSError."""
        self.claim()
        rows = list(map(self._row, manifest.items))
        shown = {row.preview.key for row in rows if row.preview}
        self._store.prune(shown, keep_unlisted=not self._pseudonymise)
        exams = list(map(_exam, manifest.exams))
        return write_page(
            self._store, rows, exams, complete=manifest.complete, pseudonymised=self._pseudonymise
        )

    def take_decisions(self, manifest: Manifest, path: Path) -> str:
        """Keep those of a CSV file, for the next `write`. Says what changed. Raises UserError."""
        self.claim()
        return take_decisions(path, self._output_dir, list(map(self._row, manifest.items)))

    def claim(self) -> None:
        """Make the report's folder."""
        if not self._claimed:
            self._store.claim()
            self._claimed = True

    def _kinds(self, item: Item) -> list[str]:
        return [kind for kind in shown_kinds(item.outputs) if self._may_show(kind)]

    def _may_show(self, kind: str) -> bool:
        return kind in OUTPUT_KINDS or not self._pseudonymise

    def _save(
        self,
        item: Item,
        sidecar: Sidecar,
        volumes: dict[str, Volume],
        real: Scan | None,
        beside: Beside,
    ) -> None:
        self.claim()
        others = {numbered("beside", n): scan for n, (_, scan) in enumerate(beside, 1)}
        for kind, scan in (others | {"real": real}).items():
            if scan and self._may_show(kind):
                with suppress(Exception):  # a broken one costs its own picture alone
                    volumes[kind] = scan.read()
        sources, target = contrasts_in(sidecar.settings)
        read = [numbered("source", n) for n, name in enumerate(sources, 1) if name == target]
        preview = make_preview(
            {kind: volume for kind, volume in volumes.items() if self._may_show(kind)},
            truth="real" if "real" in volumes or not read else read[0],
            calibrated=bool(sidecar.settings.get("window")),
        )
        shown = None if self._pseudonymise else _fingerprint(real, beside)
        contrasts = [contrast for contrast, _ in beside]
        self._store.save(str(item.sidecar), _stamp(sidecar), preview, shown, contrasts)

    def _row(self, item: Item) -> Row:
        row = Row(
            item.input,
            item.status,
            reasons=tuple(each for each in item.findings if each.severity != "unchecked"),
            notes=tuple(each for each in item.findings if each.severity == "unchecked"),
            series=_series(item),
            file_count=item.file_count,
            person=item.person or "",
            target=item.target or "",
            inputs=item.inputs,
        )
        if item.status != "done":
            key = key_of(json.dumps([row.name, row.series, row.target]))
            return replace(
                row,
                id=f"{key}-failed" if item.status == "failed" else "",
                reasons=(Finding.of(str(item.reason)), *row.reasons),
                notes=(),
            )
        sidecar = read_sidecar(self._output_dir / str(item.sidecar))
        lost = self._lost_outputs(item, sidecar)
        problems = list(lost.values())
        preview = None
        try:
            preview = self._preview(item, sidecar, [k for k in self._kinds(item) if k not in lost])
        except Exception as error:  # one scan's pictures must not cost the others theirs
            problems.insert(0, NOT_SHOWN(cause=explain(error)))
        settings = sidecar.settings if sidecar else {}
        return replace(
            row,
            status="review" if problems or item.trust == "review" else "done",
            id=f"{key_of(str(item.sidecar))}-{_stamp(sidecar)[:8] if sidecar else 'failed'}",
            reasons=(*problems, *row.reasons),
            target=row.target or contrasts_in(settings)[1],
            expected_error=item.expected_error,
            files={**item.outputs, "sidecar": str(item.sidecar)},
            settings=settings,
            preview=preview,
        )

    def _lost_outputs(self, item: Item, sidecar: Sidecar | None) -> dict[str, Finding]:
        """Each kind whose file is not the one that was written."""
        lost = {}
        for kind, name in item.outputs.items():
            path = self._output_dir / name
            if not path.exists():
                lost[kind] = OUTPUT_MISSING(kind=kind, path=name)
            elif sidecar and path.is_file() and path.stat().st_size != sidecar.sizes.get(kind):
                lost[kind] = OUTPUT_CHANGED(kind=kind, path=name)
        return lost

    def _preview(self, item: Item, sidecar: Sidecar | None, kinds: list[str]) -> Stored:
        if not sidecar:
            raise ScanError(f"Its sidecar is missing or damaged: {item.sidecar}")
        if not kinds:
            raise ScanError("None of its volumes is there.")
        name, stamp = str(item.sidecar), _stamp(sidecar)
        stored = self._store.find(name, stamp)
        if stored and stored.layers.keys() >= set(kinds):
            return stored
        preview = make_preview(self._read_outputs(item, kinds))
        if stored and stored.format < PREVIEW_FORMAT and not self._pseudonymise:
            released.add_real_scans(preview, self._store.scans / f"{stored.key}.js", stored.format)
        return self._store.save(name, stamp, preview)

    def _read_outputs(self, item: Item, kinds: list[str]) -> dict[str, Volume]:
        return {kind: _read_output(self._output_dir / item.outputs[kind], kind) for kind in kinds}

    def _is_rounded(self, item: Item, kind: str) -> bool:
        """Whether the file holds other values than the memory does."""
        image = nib.load(self._output_dir / item.outputs[kind])
        return isinstance(image, nib.Nifti1Image) and image.get_data_dtype() != np.float32


def remove_report(output_dir: Path) -> None:
    """The page and its copies of scans. The decisions stay."""
    Store(output_dir).remove()


def explain(error: Exception) -> str:
    """A sentence. It quotes no unforeseen message, since that may hold an input's path."""
    if isinstance(error, UserError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}."
    return f"There was an unexpected {type(error).__name__}."


def _exam(record: ExamRecord) -> Exam:
    cells = {
        contrast: Cell(cell.state, cell.why, key_of(str(cell.path)) if cell.state == "made" else "")
        for contrast, cell in record.contrasts.items()
    }
    return Exam(" · ".join(filter(None, (record.person, record.visit))), cells)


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


def _fingerprint(real: Scan | None, beside: Beside) -> str | None:
    scans = [*filter(None, [real]), *(scan for _, scan in beside)]
    with suppress(OSError):
        return hash_files(path for scan in scans for path in scan.files) if scans else None
    return None
