"""Where a scan's names disagree, its voxels may decide."""

from collections.abc import Sequence

import numpy as np

from ugac_med.errors import ScanError
from ugac_med.exams.names import MASK
from ugac_med.io.scan import Scan

MOST_LABELS = 16


def decide(scan: Scan, rivals: Sequence[str]) -> str | None:
    """The one of `rivals` that it clearly is."""
    try:
        voxels = scan.read().voxels
    except ScanError:
        return None
    left = [c for c in rivals if (c == MASK) == (len(np.unique(voxels[::2, ::2])) <= MOST_LABELS)]
    return left[0] if len(left) == 1 else None
