"""Train the recipes for the same steps on several seeds, and score each against real pairs.

python -m benchmarks.comparison SCANS PAIRS OUT [--steps N] [--scans_each N] [--variants NAME...]

The same command again resumes. `ugac-med evaluate` takes the runs in OUT for a full report.
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.seeds import means, stored, table
from ugac_med import Translator
from ugac_med.errors import one_line_errors
from ugac_med.evaluation.measure import Scores, measure, measure_floors
from ugac_med.evaluation.pairs import Pair, on_grid_of
from ugac_med.evaluation.perturbations import PAPER_NOISE, PERTURBATIONS
from ugac_med.evaluation.subjects import find_subjects
from ugac_med.volume import Volume
from ugac_med.workflows.bundle import Bundle
from ugac_med.workflows.train import train

SLICE_STEP_MM = 12

# One affine round of registrations and one deformable, however short the training.
TWO_ROUNDS = {
    "recipes::anchored::registrations": [0, 0.3],
    "recipes::anchored::steps_between_registrations": 1,
}
VARIANTS = {
    "cyclegan": {"recipe": "cyclegan"},
    "ugac": {"recipe": "ugac"},
    "anchored": TWO_ROUNDS,
    "no_cycle": TWO_ROUNDS | {"recipes::anchored::cycle": 0},
    "no_simulation": TWO_ROUNDS | {"targets::simulation::share": 0},
}
ACCURACY = ("psnr", "ssim", "detail", "rho", "cover90")
STABILITY = tuple(f"{area}_{kind}" for area in ("amse", "assim") for kind in PAPER_NOISE)


def read_pairs(folder: Path) -> list[Pair]:
    """One slice in every SLICE_STEP_MM stands for a scan, as these networks see no context."""
    subjects, left_out = find_subjects(folder, "t1", "t2")
    print(*left_out, sep="\n")
    pairs = []
    for subject in subjects:
        source = subject.source.read()
        both = (source, on_grid_of(source, subject.target.read()))
        pairs.append(Pair.of(*map(thinned, both)))
    return pairs


def score(run: Path, pairs: list[Pair]) -> Scores:
    translate, noises = (
        Translator.load(run).translate_volume,
        [*map(PERTURBATIONS.get, PAPER_NOISE)],
    )
    return means([measure(p, lambda scan: translate(scan).volumes, noises).scores for p in pairs])


def thinned(scan: Volume) -> Volume:
    step = max(round(SLICE_STEP_MM / scan.spacing[2]), 1)
    return Volume(scan.voxels[..., step // 2 :: step], scan.affine @ np.diag([1, 1, step, 1]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("scans", "pairs", "out"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--scans_each", type=int, help="of each contrast (default: all)")
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    parser.add_argument("--config_file", type=Path, action="append", default=[])
    given = parser.parse_args()
    pairs = read_pairs(given.pairs)
    floors = list(map(measure_floors, pairs))
    results = {name: [means([floor[name].scores for floor in floors])] for name in floors[0]}
    for seed in range(given.seeds):
        for name in given.variants:
            run = given.out / f"{name}-seed{seed}"
            options = {"dataset_dir": given.scans, "output_dir": run, "seed": seed}
            options |= {"max_steps": given.steps, "reviews": 1}
            bundle = Bundle.shipped("train", options, given.config_file, VARIANTS[name])
            for found in bundle["train::dataset"].sources.training.values():
                count = min(given.scans_each or len(found), len(found))
                found[:] = found[:: len(found) // count][:count]
            train(bundle["train::settings"])
            results.setdefault(name, []).append(stored(run, score, pairs))
            print(run.name, results[name][-1], flush=True)
    print(table(results, ACCURACY), table(results, STABILITY), sep="\n\n")


if __name__ == "__main__":
    with one_line_errors():
        main()
