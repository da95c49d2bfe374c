"""What the report adds to a batch in time and bytes, and how fast a large index opens.

    python -m benchmarks.report [--model RUN] [--input FOLDER]

By default the scans are simulated heads, enlarged to the size of a whole-head scan and given noise
at that size. The report's time is taken inside the batch: the difference of two batches would be
mostly noise. The index is opened in Chromium, which must be on the PATH with its driver.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from scipy import ndimage

from tests.report import chromium
from ugac_med import Translator
from ugac_med.batch.reporting import Reporter
from ugac_med.batch.run import Summary, run_batch
from ugac_med.data.simulation import NOISE, simulate_head
from ugac_med.io.nifti import write_nifti
from ugac_med.report.page import write_page
from ugac_med.report.preview import KINDS, make_preview
from ugac_med.report.rows import Row
from ugac_med.report.store import Store
from ugac_med.volume import Volume

SHAPE = (256, 256, 150)
SPACING_MM = (0.9375, 0.9375, 1.2)
OPENINGS = 5
# The second frame after loading begins once the first has been painted.
UNTIL_PAINTED = """
requestAnimationFrame(() => requestAnimationFrame(() => arguments[0](performance.now())));
"""


class Stopwatch:
    """Sums wall and CPU seconds over the calls of the functions that it wraps."""

    def __init__(self) -> None:
        self.seconds = np.zeros(2)

    def wrap(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def timed(*arguments: Any, **options: Any) -> Any:
            self.seconds -= (time.perf_counter(), time.process_time())
            result = function(*arguments, **options)
            self.seconds += (time.perf_counter(), time.process_time())
            return result

        return timed


def write_heads(folder: Path, count: int) -> Path:
    for subject in range(count):
        small = simulate_head(subject, "t1").voxels
        voxels = ndimage.zoom(small, np.divide(SHAPE, small.shape), order=1)
        noise = np.random.default_rng(subject).normal(0, NOISE * voxels.mean(), SHAPE)
        head = Volume(np.abs(voxels + noise).astype(np.float32), np.diag([*SPACING_MM, 1]))
        write_nifti(head, folder / f"sub-{subject:02d}_T1w.nii.gz")
    return folder


def measure_batch(scans: Path, out: Path, model: Translator) -> None:
    batch, report = Stopwatch(), Stopwatch()
    steps = {name: report.wrap(getattr(Reporter, name)) for name in ("add_new", "write")}
    with patch.multiple(Reporter, **steps):
        summary: Summary = batch.wrap(run_batch)(scans, out, model)
    done, store = summary.counts["done"], Store(out)
    keys = [script.stem for script in store.scans.glob("*.js")]
    if not summary.report or not done or len(keys) != done:
        raise SystemExit("The batch gave no whole report.")
    rest = batch.seconds - report.seconds
    for clock, added, without in zip(("wall", "CPU"), report.seconds, rest, strict=True):
        print(
            f"{clock}: the report adds {added / done:.2f} s to {without / done:.2f} s a scan: "
            f"{added / without:.1%}"
        )
    sizes = [sum(file.stat().st_size for file in store.scans.glob(f"{key}.*")) for key in keys]
    shared = sum(file.stat().st_size for file in (store.page, *store.folder.glob("*.*")))
    print(f"size: at most {max(sizes) / 1e6:.2f} MB a scan, and {shared / 1e6:.2f} MB for all")


def measure_index(out: Path, count: int) -> None:
    """Each row has files of its own. Their voxels are left out, as the index never loads them."""
    out.mkdir()
    store = Store(out)
    store.claim()
    preview = replace(make_preview(dict.fromkeys(KINDS, simulate_head(0, "t1"))), voxels={})
    rows = []
    for number in range(count):
        name = f"sub-{number:04d}/anat/sub-{number:04d}_T1w"
        files = {kind: f"{name}_{kind}.nii.gz" for kind in KINDS}
        reasons = ("It has a warning of about the usual length, which takes one line or two.",)
        stored = store.save(f"{name}.json", "", preview)
        rows.append(Row(f"{name}.nii.gz", "done", reasons, files=files, preview=stored))
    build = Stopwatch()
    page = build.wrap(write_page)(store, rows, {"direction": "t1_to_t2"}, complete=True)
    seconds = []
    with chromium.start() as browser:
        chromium.resize(browser, 1366, 768)
        for _ in range(OPENINGS):
            browser.get("about:blank")
            browser.get(page.as_uri())
            seconds.append(browser.execute_async_script(UNTIL_PAINTED) / 1000)
    print(
        f"index of {count:,} scans: built in {build.seconds[1]:.1f} s of CPU, and opens in "
        f"{np.median(seconds):.2f} s (the slowest of {OPENINGS}: {max(seconds):.2f} s)"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure the cost of the batch report.")
    parser.add_argument("--model", help="a training run; default: the shipped model")
    parser.add_argument("--input", type=Path, help="scans to use instead of simulated heads")
    parser.add_argument("--heads", type=int, default=3, help="how many to simulate")
    parser.add_argument("--rows", type=int, default=1000, help="of the index; 0 leaves it out")
    options = parser.parse_args()
    if options.rows and not chromium.is_installed():
        raise SystemExit(chromium.MISSING)
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        scans = options.input or write_heads(folder / "in", options.heads)
        measure_batch(scans, folder / "out", Translator.load(options.model))
        if options.rows:
            measure_index(folder / "index", options.rows)


if __name__ == "__main__":
    main()
