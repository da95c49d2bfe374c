"""How the time to find DICOM series grows with the number of files.

    python benchmarks/discovery.py

All files lie in one folder, in an order that mixes the series, as in a PACS dump. The time is the
process's CPU time with the files in the page cache, so it leaves out the disk.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
from pydicom import dcmread, uid
from pydicom.data import get_testdata_file

from ugac_med.io.discovery import find_scans
from ugac_med.io.scan import Scan

SLICES = 100


def write_dump(folder: Path, files: int) -> None:
    """Series of 100 slices, with the header of the MR image that comes with pydicom."""
    image = dcmread(str(get_testdata_file("MR_small.dcm", download=False)))
    image.ImageOrientationPatient = [1, 0, 0, 0, 1, 0]
    for index, name in enumerate(np.random.default_rng(0).permutation(files)):
        series, depth = divmod(index, SLICES)
        image.SeriesInstanceUID, image.SeriesNumber = f"2.25.{series + 1}", series + 1
        image.SOPInstanceUID, image.InstanceNumber = uid.generate_uid(), depth + 1
        image.ImagePositionPatient = [0, 0, depth]
        image.save_as(folder / f"IM{name:06d}")


def seconds_to_find(files: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        write_dump(Path(folder), files)
        start = time.process_time()
        found = find_scans(Path(folder))
        seconds = time.process_time() - start
    whole = [scan for scan in found if isinstance(scan, Scan) and len(scan.files) == SLICES]
    if len(whole) != files // SLICES:
        raise SystemExit(f"Found {len(whole)} whole series among {files} files.")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description="Time the search for DICOM series.")
    parser.add_argument("--files", type=int, nargs=2, default=(2_000, 20_000))
    sizes = parser.parse_args().files
    seconds = [seconds_to_find(files) for files in sizes]
    for files, taken in zip(sizes, seconds, strict=True):
        print(f"{files:7,} files: {taken:6.2f} s of CPU, {1000 * taken / files:.2f} ms a file")
    print(f"{sizes[1] / sizes[0]:g} × the files take {seconds[1] / seconds[0]:.1f} × the time")


if __name__ == "__main__":
    main()
