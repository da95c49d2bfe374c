"""Find the scans in a folder from their headers, and explain whatever else looks like one."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from ugac_med.errors import ScanError, UserError
from ugac_med.io import bids, other_formats, packed
from ugac_med.io.dicom.search import find_series
from ugac_med.io.nifti_scan import NIFTI_EXTENSION, find_nifti_scan, stem_and_kind
from ugac_med.io.scan import Acquisition, Found, Unusable
from ugac_med.io.walk import absolute, walk

SCAN_EXTENSION = re.compile(  # of every format in which one file is one scan
    "|".join([NIFTI_EXTENSION.pattern, *(rf"\{suffix}\Z" for suffix in other_formats.SUFFIXES)]),
    re.IGNORECASE,
)
ARCHIVES = (".zip", ".tar", ".tgz", ".tar.gz", ".7z", ".rar", ".bz2", ".xz", ".zst")
OTHER_FORMATS = (".nhdr", ".mhd", ".mnc", ".par", ".head", ".mif")
UNREAD_IN_ZIP = "Only DICOM is read in a zip archive. For its other scans or archives, unpack it."
NO_SCAN = "It is neither DICOM nor named like a scan's file."
OTHER_HALF = {"hdr": "img", "img": "hdr"}


def find_scans(root: Path, *, modality: str = "MR") -> list[Found]:
    """Every scan in a file, or under a folder, in the order of their paths, which are absolute.

    Earlier outputs are skipped, unless `root` itself is one. `modality` is that of DICOM to use.
    """
    if not os.path.lexists(root):
        raise UserError(f"There is no file or folder {root}. Check the path.")
    return find_scans_among([root], modality=modality, allow_output=root.is_file())


def find_scans_among(
    roots: Sequence[Path],
    *,
    modality: str = "MR",
    allow_output: bool = False,
    leave_out: Path | None = None,
) -> list[Found]:
    """As `find_scans`, for several files or folders. A series may be spread over them."""
    bids.json_names.cache_clear()
    found: list[Found] = []
    volumes: dict[tuple[Path, ...], None] = {}
    others, archives = [], []
    halves = _Halves()
    for entry in dict.fromkeys(
        entry for root in roots for entry in walk(absolute(root), leave_out)
    ):
        if isinstance(entry, Unusable):
            # Its name may still show that nobody wants it, as with data that git-annex left out.
            stem, kind = stem_and_kind(entry.path)
            found.append(replace(entry, acquisition=Acquisition(file_name=stem)) if kind else entry)
        elif stem_and_kind(entry)[1] == "nii":
            volumes[entry,] = None
        elif pair := halves.pair_of(entry):
            volumes[pair] = None
        elif entry.suffix.lower() in other_formats.SUFFIXES:
            found.append(other_formats.find_other_scan(entry))
        elif packed.is_zip(entry):
            try:
                others += packed.members(entry)
                archives.append(entry)
            except ScanError as error:
                found.append(Unusable(entry, "failed", str(error)))
        else:
            others.append(entry)
    found += [find_nifti_scan(files, allow_output=allow_output) for files in volumes]
    series, strangers = find_series(others, modality)
    found += series
    found += filter(None, (_explain_stranger(p) for p in strangers if packed.on_disk(p) == p))
    found += _explain_archives(archives, others, strangers)
    if not found and len(roots) == 1 and roots[0].is_file():
        return [Unusable(absolute(roots[0]), "skipped", NO_SCAN)]
    return sorted(found, key=lambda item: item.path.parts)


class _Halves:
    """Pairs .hdr with .img files in any letter case. Each folder is listed once."""

    def __init__(self) -> None:
        self._listed: dict[Path, dict[tuple[str, str], list[Path]]] = {}

    def pair_of(self, path: Path) -> tuple[Path, Path] | None:
        stem, kind = stem_and_kind(path)
        if not kind:
            return None
        if path.parent not in self._listed:
            self._listed[path.parent] = defaultdict(list)
            for sibling in sorted(path.parent.glob("*")):
                self._listed[path.parent][stem_and_kind(sibling)].append(sibling)
        partners = self._listed[path.parent][stem, OTHER_HALF[kind]]
        if not partners:
            return None
        # Where both a.hdr and a.hdr.gz lie beside a.img, like goes with like.
        partner = min(partners, key=lambda other: len(other.name) != len(path.name))
        return (path, partner) if kind == "hdr" else (partner, path)


def _explain_archives(
    archives: list[Path], files: list[Path], strangers: list[Path]
) -> Iterator[Unusable]:
    """One row for an archive that holds no DICOM, or holds scans in other forms too."""
    with_dicom = set(map(packed.on_disk, set(files) - set(strangers))) if archives else set()
    with_unread = {packed.on_disk(path) for path in strangers if _is_named_like_data(path)}
    for archive in archives:
        if archive in with_unread:
            yield Unusable(archive, "skipped", UNREAD_IN_ZIP)
        elif archive not in with_dicom:
            yield Unusable(archive, "skipped", "It is a zip archive that holds no DICOM.")


def _is_named_like_data(path: Path) -> bool:
    name = path.name.lower()
    return bool(SCAN_EXTENSION.search(name)) or name.endswith(ARCHIVES + OTHER_FORMATS)


def _explain_stranger(path: Path) -> Unusable | None:
    """None for a file that nobody would take for a scan."""
    stem, kind = stem_and_kind(path)
    if kind:
        return Unusable(path, "failed", f"Its .{OTHER_HALF[kind]} file is missing.", stem)
    if path.name.lower().endswith(ARCHIVES):
        return Unusable(path, "skipped", "It is an archive. Unpack it first.")
    if path.name.lower().endswith(OTHER_FORMATS):
        return Unusable(path, "skipped", "Its format is not supported. Convert it to NIfTI.")
    return None
