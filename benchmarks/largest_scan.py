"""The peak memory of each command for each voxel of its scans, which sets the limit on their size.

Each command runs on the same heads with few and with many slices. The difference gives the bytes
for a voxel, and from those follows the peak for a scan at the limit.

    python -m benchmarks.largest_scan PAIRS [--commands translate evaluate] [--slices 30 110]
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import nibabel as nib
import numpy as np
from nibabel.affines import rescale_affine
from scipy import ndimage

from ugac_med.io.checks import MAX_VOXELS

SIDE = 256
COMMANDS = {  # with the number of people: a batch holds three scans at once
    "translate": ("translate in/t1 out --epistemic 2", 4),
    "two-inputs": ("translate in out --direction t1+t2_to_flair --epistemic 2", 4),
    "train": ("train --dataset_dir in --output_dir out --max_steps 8", 2),
    "evaluate": ("evaluate in out", 1),
    "calibrate": ("calibrate in --output_dir out", 3),
}


def write_heads(pairs: Path, folder: Path, people: int, slices: int) -> None:
    for contrast in ("t1", "t2"):
        (folder / contrast).mkdir(parents=True)
        for path in sorted((pairs / contrast).iterdir())[:people]:
            head, shape = nib.load(path), (SIDE, SIDE, slices)
            zoom = np.divide(shape, head.shape)
            voxels = ndimage.zoom(head.get_fdata(dtype=np.float32), zoom, order=1)
            affine = rescale_affine(head.affine, head.shape, head.header.get_zooms() / zoom, shape)
            nib.save(nib.Nifti1Image(voxels, affine), folder / contrast / f"{path.name[:6]}.nii")


def peak_bytes(pairs: Path, name: str, slices: int) -> int:
    command, people = COMMANDS[name]
    with tempfile.TemporaryDirectory() as folder:
        write_heads(pairs, Path(folder, "in"), people, slices)
        words = [sys.executable, "-m", "ugac_med", *command.split()]
        process = subprocess.Popen(words, cwd=folder, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{name} failed.")
    return 1024 * usage.ru_maxrss


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs", type=Path, help="holds t1/ and t2/, with 240 mm across a slice")
    parser.add_argument("--commands", nargs="+", choices=COMMANDS, default=COMMANDS)
    parser.add_argument("--slices", nargs=2, type=int, default=(30, 110))
    arguments = parser.parse_args()
    few, many = (SIDE * SIDE * slices for slices in arguments.slices)
    for name in arguments.commands:
        low, high = (peak_bytes(arguments.pairs, name, slices) for slices in arguments.slices)
        each = (high - low) / (many - few)
        print(
            f"{name}: {low / 1e9:.2f} and {high / 1e9:.2f} GB, so {each:.0f} bytes for a voxel, "
            f"and {(high + each * (MAX_VOXELS - many)) / 1e9:.1f} GB at the limit"
        )


if __name__ == "__main__":
    main()
