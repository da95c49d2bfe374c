"""Train every recipe for the same steps on several seeds, and score each against real pairs.

python -m benchmarks.comparison SCANS PAIRS OUT [--steps N] [--seeds N] [--config_file OVERLAY]

The same command again resumes. `ugac-med evaluate` takes the runs in OUT for a full report.
"""

import argparse
import json
import time
from pathlib import Path
from statistics import fmean

from ugac_med import Translator
from ugac_med.errors import one_line_errors
from ugac_med.evaluation.measure import Scores, measure, measure_floors
from ugac_med.evaluation.pairs import Pair
from ugac_med.evaluation.perturbations import PERTURBATIONS
from ugac_med.evaluation.subjects import find_subjects
from ugac_med.io.json_file import write_json
from ugac_med.workflows.bundle import Bundle
from ugac_med.workflows.train import train

VARIANTS = {
    "cyclegan": {"recipe": "cyclegan"},
    "ugac": {"recipe": "ugac"},
    "anchored_l1": {"recipe": "anchored", "recipes::anchored::uncertainty": False},
    "anchored": {"recipe": "anchored"},
}
NOISE = PERTURBATIONS["gaussian"]
NOISY_PSNR = f"psnr at noise {NOISE.levels[0]}"
COLUMNS = (
    "psnr",
    "ssim",
    "detail",
    "rho",
    "cover90",
    "amse_gaussian",
    "assim_gaussian",
    NOISY_PSNR,
)


def score(run: Path, pairs: list[Pair]) -> Scores:
    translator = Translator.load(run)
    rows = []
    for pair in pairs:
        measured = measure(pair, lambda scan: translator.translate_volume(scan).volumes, [NOISE])
        noisy = measured.robustness[NOISE.name][NOISE.levels[0]]
        rows.append(measured.scores | {NOISY_PSNR: noisy["psnr"]})
    return means(rows)


def means(rows: list[Scores]) -> Scores:
    return {key: fmean(row[key] for row in rows) for key in rows[0]}


def table(results: dict[str, list[Scores]]) -> str:
    """In Markdown: the mean over the seeds, ± half their range."""

    def cell(rows: list[Scores], key: str) -> str:
        if key not in rows[0]:
            return ""
        values = [row[key] for row in rows]
        digits = 2 if "psnr" in key else 4 if "amse" in key else 3
        spread = f" ± {(max(values) - min(values)) / 2:.{digits}f}" if len(rows) > 1 else ""
        return f"{fmean(values):.{digits}f}{spread}"

    lines = [["", *COLUMNS], ["---"] * (1 + len(COLUMNS))]
    lines += [[name, *(cell(rows, key) for key in COLUMNS)] for name, rows in results.items()]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("scans", "pairs", "out"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--config_file", type=Path, action="append", default=[])
    arguments = parser.parse_args()
    subjects, left_out = find_subjects(arguments.pairs, "t1", "t2")
    print(*left_out, sep="\n")
    pairs = [Pair.of(subject.source.read(), subject.target.read()) for subject in subjects]
    floors = list(map(measure_floors, pairs))
    results = {name: [means([floor[name].scores for floor in floors])] for name in floors[0]}
    names = [subject.name for subject in subjects]

    for seed in range(arguments.seeds):
        for name, overrides in VARIANTS.items():
            run = arguments.out / f"{name}-seed{seed}"
            options = {"dataset_dir": arguments.scans, "output_dir": run, "seed": seed}
            options |= {"max_steps": arguments.steps, "reviews": 1}
            train(
                Bundle.shipped("train", options, arguments.config_file, overrides), time.monotonic()
            )
            stored = run / "scores.json"
            if not stored.exists() or json.loads(stored.read_bytes())["subjects"] != names:
                write_json({"subjects": names, "scores": score(run, pairs)}, stored)
            results.setdefault(name, []).append(json.loads(stored.read_bytes())["scores"])
    write_json(results, arguments.out / "comparison.json")
    print(table(results))


if __name__ == "__main__":
    with one_line_errors():
        main()
