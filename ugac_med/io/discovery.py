"""Find the scans in a folder from their headers, and explain whatever else looks like one."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from ugac_med.errors import UserError
from ugac_med.io.nifti_scan import find_nifti_scan, stem_and_kind
from ugac_med.io.scan import Scan, Unusable
from ugac_med.io.walk import walk

__all__ = ["Scan", "Unusable", "find_scans", "find_scans_among"]


def find_scans(root: Path, *, modality: str = "MR") -> list[Scan | Unusable]:
    if not os.path.lexists(root):
        raise UserError(f"There is no file or folder {root}. Check the path.")
    return find_scans_among([root], modality=modality)


def find_scans_among(files: Iterable[Path], *, modality: str = "MR") -> list[Scan | Unusable]:
    found: list[Scan | Unusable] = []
    for entry in dict.fromkeys(e for file in files for e in walk(Path(os.path.abspath(file)))):
        if isinstance(entry, Unusable):
            found.append(entry)
        elif stem_and_kind(entry)[1] == "nii":
            found.append(find_nifti_scan((entry,)))
    return sorted(found, key=lambda item: item.path)
