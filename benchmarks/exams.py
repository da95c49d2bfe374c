"""How the time and the memory to index a cohort grow: python -m benchmarks.exams [COUNT ...]

Each exam has three contrasts and a mask. The time is the process's own, so it leaves out the disk.
"""

import os
import resource
import sys
import tempfile
import time
from pathlib import Path

import nibabel as nib
import numpy as np

from ugac_med.exams import find_exams

LAYOUTS = {
    "BraTS": [f"C-{{0}}/C-{{0}}-{end}" for end in ("t1n", "t1c", "t2f", "seg")],
    "BIDS": [f"sub-{{0}}/anat/sub-{{0}}_{end}" for end in ("T1w", "ce-gad_T1w", "FLAIR", "mask")],
    "folders": [f"{folder}/case{{0}}" for folder in ("t1", "t1c", "flair", "mask")],
}


def seconds_to_index(names: list[str], count: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        scan, root = Path(folder, "scan.nii.gz"), Path(folder, "in")
        nib.save(nib.Nifti1Image(np.arange(512.0).reshape(8, 8, 8), np.eye(4)), scan)
        for path in (root / f"{name.format(n)}.nii.gz" for n in range(count) for name in names):
            path.parent.mkdir(parents=True, exist_ok=True)
            os.link(scan, path)
        start = time.process_time()
        lacking = [list(exam.missing(["t1", "t2", "flair"])) for exam in find_exams(root).exams]
        seconds = time.process_time() - start
    if lacking != [["t2"]] * count:
        raise SystemExit(f"Not each of {count} exams lacks its T2 alone.")
    return seconds


if __name__ == "__main__":
    for count in map(int, sys.argv[1:] or (200, 2000)):
        for layout, names in LAYOUTS.items():
            seconds = seconds_to_index(names, count)
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            print(f"{count:5} exams, {layout:8}{seconds:5.1f} s of CPU, peak so far {peak:.0f} MB")
