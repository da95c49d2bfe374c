"""What the report adds to a batch in time and bytes, and how fast a large index opens.

    python -m benchmarks.report [--input FOLDER]

By default the scans are simulated heads, enlarged to the size of a whole-head scan and given noise
at that size. The index is opened in Chromium and in Firefox: see `make test-tools`.
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.command import ugac_med, write_heads
from tests.report import chromium, firefox
from ugac_med.data.simulation import simulate_head
from ugac_med.findings import Kind
from ugac_med.report.page import write_page
from ugac_med.report.preview import OUTPUT_KINDS, make_preview
from ugac_med.report.rows import Row
from ugac_med.report.store import Store

SLICES = 150
OPENINGS = 5
WARNING = Kind("long", "warning", "It has a warning of {count} letters, on one line or two.")
BROWSERS = {"Chromium": chromium, "Firefox": firefox}
# The second frame after loading begins once the first has been painted.
UNTIL_PAINTED = """
requestAnimationFrame(() => requestAnimationFrame(() => arguments[0](performance.now())));
"""


def measure_batch(scans: Path, folder: Path, rounds: int) -> None:
    """Whole processes, taking turns: previews are made while the network runs."""
    seconds = np.array(
        [
            [
                ugac_med("translate", scans, folder / f"{number}{name}", *flags).seconds
                for name, flags in (("with", []), ("without", ["--no-report"]))
            ]
            for number in range(rounds)
        ]
    )
    shown, plain = np.median(seconds, axis=0)
    print(f"time: {shown:.1f} s against {plain:.1f} s, so the report adds {shown / plain - 1:.0%}")
    store = Store(folder / "0with")
    keys = [record.stem for record in store.scans.glob("*.json")]
    sizes = [sum(file.stat().st_size for file in store.scans.glob(f"{key}*")) for key in keys]
    shared = sum(file.stat().st_size for file in (store.page, *store.folder.glob("*.*")))
    print(f"size: at most {max(sizes) / 1e6:.2f} MB a scan, and {shared / 1e6:.2f} MB for all")


def measure_index(out: Path, count: int) -> None:
    """Each row has files of its own. Their voxels are left out, as the index never loads them."""
    out.mkdir()
    store = Store(out)
    store.claim()
    kinds = ("source", *OUTPUT_KINDS)
    preview = make_preview(dict.fromkeys(kinds, simulate_head(0, "t1")))
    preview = replace(preview, packed={kind: {} for kind in kinds})
    rows = []
    for number in range(count):
        name = f"sub-{number:04d}/anat/sub-{number:04d}_T1w"
        stored = store.save(f"{name}.json", "0" * 64, preview)
        row = Row(
            f"{name}.nii.gz",
            "done",
            f"{stored.key}-00000000",
            (WARNING(count=number),),
            target="t2",
            expected_error=0.3 + number / 1e4,
            files={kind: f"{name}_{kind}.nii.gz" for kind in kinds},
            settings={"direction": "t1_to_t2"},
            preview=stored,
        )
        rows.append(row)
    page = write_page(store, rows, complete=True)
    for name, program in BROWSERS.items():
        seconds = []
        with program.start() as browser:
            program.resize(browser, 1366, 768)
            for _ in range(OPENINGS):
                browser.get("about:blank")
                browser.get(page.as_uri())
                seconds.append(browser.execute_async_script(UNTIL_PAINTED) / 1000)
        print(
            f"index of {count:,} scans in {name}: opens in "
            f"{np.median(seconds):.2f} s (the slowest of {OPENINGS}: {max(seconds):.2f} s)"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure the cost of the batch report.")
    parser.add_argument("--rounds", type=int, default=3, help="0 leaves the batch out")
    parser.add_argument("--input", type=Path, help="scans to use instead of simulated heads")
    parser.add_argument("--heads", type=int, default=3, help="how many to simulate")
    parser.add_argument("--rows", type=int, default=2000, help="of the index; 0 leaves it out")
    options = parser.parse_args()
    for program in BROWSERS.values():
        if options.rows and not program.is_installed():
            raise SystemExit(program.MISSING)
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        if options.rounds:
            scans = options.input or write_heads(folder / "in", options.heads, SLICES)
            measure_batch(scans, folder, options.rounds)
        if options.rows:
            measure_index(folder / "index", options.rows)


if __name__ == "__main__":
    main()
