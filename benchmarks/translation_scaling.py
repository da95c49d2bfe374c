"""How the memory and time of `ugac-med translate` grow with a scan and with a batch.

python -m benchmarks.translation_scaling
"""

import argparse
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.command import Cost, ugac_med, write_heads

WHOLE_HEAD, SLAB = 180, 78
FEW, MANY = 4, 40


def cost_of(count: int, slices: int) -> Cost:
    with tempfile.TemporaryDirectory() as folder:
        scans = write_heads(Path(folder, "in"), count, slices)
        cost = ugac_med("translate", scans, Path(folder, "out"), "--device=cpu")
    print(f"{count} × 256 × 256 × {slices}: {cost.seconds:.1f} s, {cost.peak_gb:.2f} GB")
    return cost


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    print(f"ugac-med --help: {median(ugac_med('--help').seconds for _ in range(5)):.2f} s")
    cost_of(1, WHOLE_HEAD)
    cost_of(FEW, WHOLE_HEAD)
    few, many = cost_of(FEW, SLAB), cost_of(MANY, SLAB)
    print(
        f"{MANY} scans against {FEW}: {many.seconds / few.seconds:.1f} × the time, "
        f"{many.peak_gb / few.peak_gb:.2f} × the memory"
    )


if __name__ == "__main__":
    main()
