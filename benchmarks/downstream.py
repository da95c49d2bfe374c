"""Is a synthetic T2 of use? Find lesions by one fixed rule, with and without it.

    python -m benchmarks.downstream PAIRS [--model RUN]

PAIRS holds t1/, t2/ and mask/ of skull-stripped scans. The rule was written down before any result.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np
from scipy import ndimage

from ugac_med import Translator
from ugac_med.evaluation.pairs import Pair
from ugac_med.evaluation.results import bootstrap
from ugac_med.evaluation.subjects import Subject, find_subjects

EVERY = 4  # of the axial slices
BLUR_MM = 1.5
FLUID = 0.6  # of the T1's median: what is darker is no lesion
RIM_MM = 4
BRIGHT_IN_T2, DARK_IN_T1 = 1.35, 0.85  # of the brain's median
LEFT_OUT = 0.2
WITHOUT = "the T1 alone"


def scores_of(subject: Subject, translator: Translator) -> dict[str, tuple[float, float]]:
    """Dice and average precision, for each way to find the lesions."""
    pair = Pair.of(subject.source.read(), subject.target.read())
    made = translator.translate_volume(pair.source).volumes
    truth = pair.placed(subject.annotations["mask"].read())[::EVERY] > 0
    head, mm = pair.head[::EVERY], float(pair.source.spacing.min())

    def relative(image: np.ndarray) -> np.ndarray:
        smooth = ndimage.gaussian_filter(image[::EVERY], BLUR_MM / mm, axes=(1, 2))
        return smooth / np.median(smooth[head])

    t1, real, synthetic = map(
        relative, (pair.scaled_source, pair.real, pair.cut(made["translation"]))
    )
    inner = np.stack([ndimage.distance_transform_edt(plane, mm) for plane in head]) > RIM_MM
    searched = inner & (t1 > FLUID)
    sigma = pair.cut(made["uncertainty"])[::EVERY]
    certain = sigma <= np.quantile(sigma[head], 1 - LEFT_OUT)
    # Above 1 is a lesion. A voxel that is left out is not found, and its lesion still counts.
    evidence = {
        "the real T2": real / BRIGHT_IN_T2,
        "the synthetic T2": synthetic / BRIGHT_IN_T2,
        f"the same, less its most uncertain {LEFT_OUT:.0%}": certain * synthetic / BRIGHT_IN_T2,
        WITHOUT: DARK_IN_T1 / t1.clip(0.01),
    }
    return {name: found((each * searched)[head], truth[head]) for name, each in evidence.items()}


def found(evidence: np.ndarray, truth: np.ndarray) -> tuple[float, float]:
    """Average precision needs no threshold, so a badly chosen one handicaps no image."""
    dice = 2 * np.sum(truth & (evidence > 1)) / (truth.sum() + np.sum(evidence > 1))
    order = np.argsort(-evidence)[: np.count_nonzero(evidence)]
    precision = np.cumsum(truth[order]) / np.arange(1, len(order) + 1)
    return float(dice), float(precision[truth[order]].sum() / truth.sum())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs", type=Path)
    parser.add_argument("--model")
    arguments = parser.parse_args()
    translator, results = Translator.load(arguments.model, "t1_to_t2"), defaultdict(list)
    subjects, left_out = find_subjects(arguments.pairs, "t1", "t2")
    print(*left_out, sep="\n")
    for subject in subjects:
        scores = scores_of(subject, translator)
        print(subject.name, *(f"{dice:.2f}/{precision:.2f}" for dice, precision in scores.values()))
        for name, each in scores.items():
            results[name].append(each)

    def mean(values: np.ndarray) -> str:
        each = bootstrap(values.tolist(), seed=0)
        return f"{each.mean:.2f}" + (
            "" if each.low is None else f" [{each.low:.2f}, {each.high:.2f}]"
        )

    print(f"| from | Dice | average precision | that, less {WITHOUT} |\n|---|---|---|---|")
    for name, rows in results.items():
        dice, precision = np.transpose(rows)
        gain = precision - np.transpose(results[WITHOUT])[1]
        print(f"| {name} | {mean(dice)} | {mean(precision)} | {mean(gain)} |")


if __name__ == "__main__":
    main()
