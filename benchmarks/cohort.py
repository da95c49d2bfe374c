"""What a cohort costs in concurrent jobs, apart from the model: time, memory, and the report.

    python -m benchmarks.cohort [--scans 2000] [--jobs 20] [--folder DIR]

The model is a stand-in that multiplies by two, and the scans have 24 x 24 x 12 voxels. So this
measures the batch's own work: finding, hashing, locking, writing, previews and records.
"""

import argparse
import contextlib
import json
import multiprocessing
import os
import resource
import tempfile
import time
from pathlib import Path

from tests.batch.stand_in import StandIn
from tests.dicom_builders import save_nifti
from ugac_med.batch.run import rebuild_report, run_batch

SHAPE = (24, 24, 12)


def write_cohort(root: Path, scans: int) -> list[str]:
    labels = [f"{number:05d}" for number in range(scans)]
    for seed, label in enumerate(labels):
        save_nifti(root / f"sub-{label}/anat/sub-{label}_T1w.nii.gz", seed, SHAPE)
    (root / "dataset_description.json").write_text('{"Name": "cohort", "BIDSVersion": "1.10.0"}')
    return labels


def work(root: Path, out: Path, labels: list[str] | None) -> tuple[float, float]:
    """One job, or with no labels the report. Gives its CPU seconds and its peak memory in MB."""
    with (
        open(os.devnull, "w") as nowhere,  # noqa: PTH123
        contextlib.redirect_stdout(nowhere),
        contextlib.redirect_stderr(nowhere),
    ):
        if labels:
            model = StandIn(before=lambda _: model.seen.clear())
            assert run_batch(root, out, model, participant_label=labels).exit_status == 0
        else:
            rebuild_report(out)
    usage = resource.getrusage(resource.RUSAGE_SELF)
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000


def measure(title: str, root: Path, out: Path, shares: list[list[str] | None]) -> None:
    """The processes are forked, so that their imports are not counted."""
    started = time.perf_counter()
    with multiprocessing.get_context("fork").Pool(len(shares), maxtasksperchild=1) as pool:
        costs = pool.starmap(work, [(root, out, share) for share in shares], chunksize=1)
    seconds, memory = time.perf_counter() - started, sorted(peak for _, peak in costs)
    print(
        f"{title}: {seconds:.1f} s, {sum(cpu for cpu, _ in costs):.1f} s of CPU; a process needs "
        f"{memory[len(memory) // 2]:.0f} MB, and at most {memory[-1]:.0f}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scans", type=int, default=2000)
    parser.add_argument("--jobs", type=int, default=20)
    parser.add_argument("--folder", help="on the file system to measure")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        root, out = Path(folder, "in"), Path(folder, "out")
        labels = write_cohort(root, options.scans)
        shares = [labels[job :: options.jobs] for job in range(options.jobs)]
        measure(f"{options.scans} scans in {options.jobs} jobs", root, out, shares)
        measure("ugac-med report", root, out, [None])
        manifest = json.loads((out / "manifest.json").read_text())
        done = {item["sidecar"] for item in manifest["items"] if item["status"] == "done"}
        print(f"the manifest has {len(done)} done; complete: {manifest['complete']}")


if __name__ == "__main__":
    main()
