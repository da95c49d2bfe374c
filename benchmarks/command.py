"""The whole ugac-med process, measured from outside, and full-size heads to give it. No torch."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ugac_med.data.simulation import NOISE, simulate_head
from ugac_med.io.nifti import write_nifti
from ugac_med.volume import Volume

SPACING_MM = (0.9375, 0.9375, 1.2)


class Cost(NamedTuple):
    """`peak_gb` is resident memory. Linux starts it at the peak of the calling process."""

    seconds: float
    peak_gb: float


def ugac_med(*words: object) -> Cost:
    command = [sys.executable, "-m", "ugac_med", *map(str, words)]
    with tempfile.TemporaryFile("w+") as printed:
        started = time.perf_counter()
        with subprocess.Popen(command, stdout=printed, stderr=printed) as process:
            _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        if status:
            printed.seek(0)
            raise SystemExit(printed.read())
    return Cost(seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9)


def write_heads(folder: Path, count: int, slices: int) -> Path:
    """Simulated heads of several widths, enlarged to 256 × 256 and given noise at that size."""
    for subject in range(count):
        rng = np.random.default_rng(subject)
        air = [(pixels, pixels) for pixels in (*rng.integers(16, size=2), 0)]
        small = np.pad(simulate_head(subject, "t1").voxels, air)
        voxels = ndimage.zoom(small, np.divide((256, 256, slices), small.shape), order=1)
        voxels += NOISE * voxels.mean() * rng.standard_normal(voxels.shape, np.float32)
        head = Volume(np.abs(voxels), np.diag([*SPACING_MM, 1]))
        write_nifti(head, folder / f"sub-{subject:02d}_T1w.nii.gz")
    return folder
