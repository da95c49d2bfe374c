"""One scan, from its files to its outputs and sidecar."""

import json
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ugac_med.batch.layout import DICOM_KIND_SUFFIX, Place
from ugac_med.batch.medium import Medium
from ugac_med.batch.model import BatchModel, BatchResult
from ugac_med.batch.sidecar import Identity, Sidecar, read_sidecar, write_sidecar
from ugac_med.errors import ScanError
from ugac_med.io import atomic
from ugac_med.io.dicom import files as dicom_files
from ugac_med.io.dicom.scan import DicomScan
from ugac_med.io.scan import OUTPUT_MARK, Scan
from ugac_med.volume import Volume

DICOM_KINDS = ("translation", "uncertainty")
NO_STUDY = "No DICOM was written: the input is NIfTI, so it has no study to join."


@dataclass(frozen=True)
class Job:
    """`position` is the scan's place in the manifest."""

    position: int
    scan: Scan
    identity: Identity
    place: Place
    dicom: bool
    warnings: tuple[str, ...]

    def finished_earlier(self, model: BatchModel) -> Sidecar | None:
        """The sidecar of an earlier call, if its input and settings hold and nothing is lost."""
        earlier = read_sidecar(self.place.sidecar)
        if not (
            earlier
            and earlier.identity.content == self.identity.content
            and _canonical(earlier.settings) == _canonical(self._settings(model))
            and all(_size(self.place.output(kind)) == size for kind, size in earlier.sizes.items())
        ):
            return None
        if earlier.identity != self.identity:  # it was moved or renamed
            write_sidecar(replace(earlier, identity=self.identity), self.place.sidecar)
        return earlier

    def write(
        self, model: BatchModel, source: Volume, result: BatchResult
    ) -> tuple[Sidecar, dict[str, Volume]]:
        """The sidecar, and the volumes with their source.

        Raises ScanError, or OSError if an output cannot be written.
        """
        volumes = {kind: _checked(kind, made, source) for kind, made in result.volumes.items()}
        warnings = [*self.warnings, *source.warnings, *result.warnings]
        series = {}
        if isinstance(self.scan, DicomScan):
            volumes["source"] = source
            if self.dicom:
                series = {kind: volumes[kind] for kind in DICOM_KINDS if kind in volumes}
        elif self.dicom:
            warnings.append(NO_STUDY)
        kinds = [*volumes, *(kind + DICOM_KIND_SUFFIX for kind in series)]
        paths = {kind: self.place.output(kind) for kind in kinds}

        self._clear(kinds)
        try:
            for kind, volume in volumes.items():
                self.place.medium.write(kind, volume, paths[kind], _description(kind))
            if series:
                warnings += self._write_dicom(series, model.target)
            sidecar = Sidecar(
                self.identity,
                self._settings(model),
                files={kind: path.name for kind, path in paths.items()},
                sizes={kind: _size(path) for kind, path in paths.items()},
                warnings=tuple(dict.fromkeys(warnings)),
                trust=result.trust,
                expected_error=result.expected_error,
            )
            write_sidecar(sidecar, self.place.sidecar)
        except BaseException:
            for path in paths.values():  # half a set would pass for a whole one
                atomic.remove(path)
            raise
        return sidecar, {"source": source, **volumes}

    def _settings(self, model: BatchModel) -> dict[str, Any]:
        direction = f"{model.source}_to_{model.target}"
        return {"direction": direction, **model.provenance, "dicom": self.dicom}

    def _clear(self, kinds: list[str]) -> None:
        """Remove an earlier call's outputs, its sidecar first, so that old and new never mix."""
        earlier = read_sidecar(self.place.sidecar)
        recorded = list(earlier.sizes) if earlier else []
        for kind in (*kinds, *recorded):
            path, medium = self.place.output(kind), self.place.medium
            if os.path.lexists(path) and not _is_ours(path, medium, recorded=kind in recorded):
                raise ScanError(
                    f"A file that {OUTPUT_MARK} did not write is where its {kind} goes. "
                    "Move that file, or choose another output folder."
                )
        self.place.sidecar.unlink(missing_ok=True)
        for kind in (*kinds, *recorded):
            atomic.remove(self.place.output(kind))

    def _write_dicom(self, volumes: dict[str, Volume], contrast: str) -> list[str]:
        from ugac_med.io.dicom.writer import DerivedSeriesWriter  # highdicom is slow to import

        assert isinstance(self.scan, DicomScan)
        writer = DerivedSeriesWriter(self.scan, contrast)
        for kind, volume in volumes.items():
            writer.write(volume, kind, self.place.output(kind + DICOM_KIND_SUFFIX))
        return writer.warnings


def _checked(kind: str, made: Volume, source: Volume) -> Volume:
    if not np.isfinite(made.voxels).all():
        raise ScanError(f"The model's {kind} holds values that are not finite.")
    return source.with_voxels(made.voxels)


def _description(kind: str) -> str:
    if kind == "source":
        return f"{OUTPUT_MARK} source, as read"
    return f"{OUTPUT_MARK} {kind}: synthetic, for research only"


def _is_ours(path: Path, medium: Medium, *, recorded: bool) -> bool:
    """What a sidecar records is ours even if it is too damaged to show our mark."""
    if not path.is_dir():
        return recorded or medium.is_earlier_output(path)
    return all(
        (recorded and file.match("[0-9]*.dcm")) or dicom_files.is_earlier_output(file)
        for file in path.glob("[!.]*")
    )


def _size(path: Path) -> int:
    """The bytes in a file or a folder of slices; 0 if it is gone."""
    files = path.glob("*.dcm") if path.is_dir() else [path]
    return sum(file.stat().st_size for file in files if file.is_file())


def _canonical(settings: dict[str, Any]) -> str:
    """Equal before and after a trip through JSON, which changes tuples and number keys."""
    return json.dumps(json.loads(json.dumps(settings)), sort_keys=True)
