"""The peak memory of a whole training, for few scans and for many.

python -m benchmarks.training_memory SCANS [--counts 20 200] [OPTIONS OF ugac-med train]

SCANS holds t1/ and t2/ with NIfTI files, which are repeated until a domain has as many as asked.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

import nibabel as nib


def fill(scans: Path, count: int, folder: Path) -> None:
    """Each repeat lies a little elsewhere in space, or it would be known for a copy."""
    for domain in ("t1", "t2"):
        (folder / domain).mkdir()
        images = map(nib.load, cycle(sorted((scans / domain).glob("*.nii*"))))
        for number, image in enumerate(islice(images, count)):
            affine = image.affine.copy()
            affine[0, 3] += number
            nib.save(nib.Nifti1Image(image.dataobj, affine), folder / domain / f"{number}.nii")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scans", type=Path)
    parser.add_argument("--counts", type=int, nargs="+", default=[20, 200], help="to a domain")
    arguments, options = parser.parse_known_args()
    for count in arguments.counts:
        with tempfile.TemporaryDirectory() as folder:
            fill(arguments.scans, count, Path(folder))
            command = [sys.executable, "-m", "ugac_med", "train", "--dataset_dir", "."]
            started = time.perf_counter()
            process = subprocess.Popen([*command, "--max_steps", "400", *options], cwd=folder)
            _, status, usage = os.wait4(process.pid, 0)
            if status:
                sys.exit("The training failed.")
        minutes = (time.perf_counter() - started) / 60
        print(
            f"{count} scans to a domain: {usage.ru_maxrss * 1024 / 1e9:.2f} GB, {minutes:.1f} min"
        )


if __name__ == "__main__":
    main()
