"""The DICOM series among any files, whatever their names and folders."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from ugac_med.io import packed
from ugac_med.io.dicom.copies import gather_series
from ugac_med.io.dicom.files import PREAMBLE_BYTES, has_dicom_mark, may_be_dicom, quietly
from ugac_med.io.dicom.header import TRUNCATED, Instance, read_instance
from ugac_med.io.dicom.series import scans_of
from ugac_med.io.scan import DamagedFileError, Scan, Unusable

DICOM_SUFFIXES = (".dcm", ".dicom", ".ima", ".dcm.gz", ".ima.gz")
LOST_BESIDE = (
    "A file in its folder cannot be read. If that was its first or last slice, it is missing."
)


def find_series(paths: list[Path], modality: str) -> tuple[list[Scan | Unusable], list[Path]]:
    """What the DICOM files among `paths` make up, and the paths that are something else."""
    found: list[Scan | Unusable] = []
    instances, strangers = [], []
    lost: list[Unusable] = []
    with quietly():
        for path in paths:
            outcome = _read(path, modality)
            if isinstance(outcome, Unusable):
                lost.append(outcome)
            elif outcome is None:
                strangers.append(path)
            else:
                instances.append(outcome)
        owners = _Owners(instances)
        for path in strangers:
            if owners.series_named_like(path):
                lost.append(Unusable(path, "failed", TRUNCATED))
        for unusable in lost:
            if owner := owners.only_series_named_like(unusable.path):
                problem = DamagedFileError(unusable.reason, unusable.path)
                instances.append(
                    replace(owner, path=unusable.path, uid="", frames=(), problem=problem)
                )
            else:
                found.append(unusable)
        doubtful_folders = {unusable.path.parent for unusable in found}
        found += _assemble(instances, doubtful_folders)
    return found, [path for path in strangers if not owners.series_named_like(path)]


def _read(path: Path, modality: str) -> Instance | Unusable | None:
    try:
        start = packed.first_bytes(path, PREAMBLE_BYTES + 4)
        instance = read_instance(path, modality) if may_be_dicom(start) else None
    except OSError as error:
        return Unusable.unreadable(path, error)
    if instance or not (has_dicom_mark(start) or path.name.lower().endswith(DICOM_SUFFIXES)):
        return instance
    if not start:
        return Unusable(path, "failed", "A DICOM file is empty, so its slice is missing.")
    return Unusable(path, "failed", TRUNCATED)


def _assemble(instances: list[Instance], doubtful_folders: set[Path]) -> Iterator[Scan | Unusable]:
    for series in gather_series(sorted(instances, key=lambda instance: instance.path.parts)):
        in_doubt = any(instance.path.parent in doubtful_folders for instance in series.instances)
        for found in scans_of(series, (LOST_BESIDE,) if in_doubt else ()):
            count = len(series.instances)
            yield replace(found, file_count=count) if isinstance(found, Unusable) else found


class _Owners:
    """Which series a file that says nothing belongs to: IM0007 goes with IM0006 beside it."""

    def __init__(self, instances: list[Instance]) -> None:
        self._by_pattern: dict[tuple[Path, str], dict[object, Instance]] = defaultdict(dict)
        for instance in instances:
            if instance.frames:
                self._by_pattern[_pattern(instance.path)].setdefault(instance.series, instance)

    def series_named_like(self, path: Path) -> list[Instance]:
        return list(self._by_pattern.get(_pattern(path), {}).values())

    def only_series_named_like(self, path: Path) -> Instance | None:
        series = self.series_named_like(path)
        return series[0] if len(series) == 1 else None


def _pattern(path: Path) -> tuple[Path, str]:
    return path.parent, re.sub(r"\d+", "0", path.name)
