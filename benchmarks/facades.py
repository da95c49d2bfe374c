"""The paper's experiment on real photographs: ugac against cyclegan, without pairs.

python -m benchmarks.facades FACADES OUT [--steps N] [--seeds N]

FACADES holds the CMP facades, each to the left of its labels. The same command again resumes.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.spatial.distance import cdist

from benchmarks.seeds import means, stored, table
from ugac_med.evaluation.measure import Scores
from ugac_med.evaluation.perturbations import PAPER_NOISE
from ugac_med.evaluation.pictures import (
    ONE_COLOUR,
    best_single_colour,
    measure_stability,
    picture_accuracy,
)
from ugac_med.inference.translator import Translator
from ugac_med.volume import Volume
from ugac_med.workflows.bundle import Bundle
from ugac_med.workflows.train import train

TRAINING, TESTED, WITH_NOISE = 400, 100, 20
SHRINK = 2  # so that a CPU sees each picture several times
DIRECTIONS = {"a_to_b": "photograph to labels", "b_to_a": "labels to photograph"}
# The colours of the twelve classes, from the background on.
# fmt: off
CLASSES = np.array([
    (0, 0, 222), (0, 48, 255), (0, 128, 255), (0, 207, 255), (33, 255, 223), (112, 255, 143),
    (191, 255, 64), (255, 239, 0), (255, 159, 0), (255, 80, 0), (255, 0, 0), (176, 0, 0),
]) / 255
# fmt: on
WALL, WINDOW = 1, 2
ACCURACY = ("colour_error", "ssim", "pixels_right", "mean_iou", "window_iou", "window_shade")
STABILITY = tuple(f"{area}_{kind}" for area in ("amse", "assim") for kind in PAPER_NOISE)
SHOWN = 8
# Each with its recipe, and what it changes. Unpainted, they have the paper's objectives.
TRAININGS = {
    "cyclegan": ("cyclegan", {}),
    "ugac": ("ugac", {}),
    "cyclegan-unpainted": ("cyclegan", {"recipes::cyclegan::painting": 0}),
    "ugac-unpainted": ("ugac", {"recipes::ugac::painting": 0}),
}


def classes_of(labels: np.ndarray) -> np.ndarray:
    """(N, 3, H, W) to the nearest class of each pixel."""
    return cdist(np.moveaxis(labels, 1, -1).reshape(-1, 3), CLASSES).argmin(axis=1)


def accuracy(
    direction: str, outputs: list[dict], sources: np.ndarray, truths: np.ndarray
) -> Scores:
    scores = means(list(map(picture_accuracy, outputs, truths)))
    images = np.stack([np.broadcast_to(each["translation"], truths[0].shape) for each in outputs])
    if direction == "b_to_a":
        true, grey = classes_of(sources), images.mean(axis=1).ravel()
        return scores | {
            "window_shade": float(grey[true == WINDOW].mean() - grey[true == WALL].mean())
        }
    found, true = classes_of(images), classes_of(truths)
    overlaps = [
        float(np.sum((found == k) & (true == k)) / np.sum((found == k) | (true == k)))
        for k in range(len(CLASSES))
    ]
    right = float(np.mean(found == true))
    return scores | {
        "pixels_right": right,
        "mean_iou": float(np.mean(overlaps)),
        "window_iou": overlaps[WINDOW],
    }


def score(run: Path, halves: tuple[np.ndarray, np.ndarray]) -> dict[str, Scores]:
    """It also leaves a picture of some facades in the run's folder."""

    def translate(translator: Translator, pixels: np.ndarray) -> dict[str, np.ndarray]:
        volumes = translator.translate_volume(Volume(pixels.T, np.eye(4))).volumes
        return {
            k: volumes[k].voxels.T / 255 for k in volumes.keys() & {"translation", "uncertainty"}
        }

    scores, rows = {}, []
    for direction, (sources, truths) in zip(DIRECTIONS, (halves, halves[::-1]), strict=True):
        own = partial(translate, Translator.load(run, direction))
        outputs = list(map(own, sources))
        stability = means([measure_stability(s, own, 0).scores for s in sources[:WITH_NOISE]])
        scores[direction] = accuracy(direction, outputs, sources, truths) | stability
        rows += [sources[:SHOWN], [each["translation"] for each in outputs[:SHOWN]]]
    sheet = np.moveaxis(np.hstack([np.dstack(row) for row in rows]), 0, -1)
    Image.fromarray((255 * sheet).astype(np.uint8)).save(run / "facades.png")
    return scores


def split(folder: Path, unpaired: Path) -> tuple[np.ndarray, np.ndarray]:
    """Writes one half of each training facade, and gives both halves of the test facades."""
    files = sorted(folder.glob("*.jpg"))[: TRAINING + TESTED]
    both = np.stack([Image.open(file).convert("RGB").reduce(SHRINK) for file in files])
    halves = np.split(both, 2, axis=2)
    for index in range(TRAINING):
        if not (path := unpaired / f"train{'AB'[index % 2]}" / f"{index}.png").exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(halves[index % 2][index]).save(path)
    photographs, labels = (np.moveaxis(each[TRAINING:], -1, 1) / np.float32(255) for each in halves)
    return photographs, labels


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("facades", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--steps", type=int, default=1200)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--config_file", type=Path, action="append", default=[])
    given = parser.parse_args()
    halves = split(given.facades, given.out / "unpaired")
    results = {}
    for direction, (sources, truths) in zip(DIRECTIONS, (halves, halves[::-1]), strict=True):
        floors = {ONE_COLOUR: [best_single_colour(truths)] * len(truths), "the truth": truths}
        results[direction] = {
            name: [accuracy(direction, [{"translation": x} for x in images], sources, truths)]
            for name, images in floors.items()
        }
    for seed in range(given.seeds):
        for name, (recipe, changes) in TRAININGS.items():
            run = given.out / f"{name}-seed{seed}"
            options = {"dataset_dir": given.out / "unpaired", "output_dir": run, "seed": seed}
            options |= {"max_steps": given.steps, "reviews": 1, "recipe": recipe}
            overrides = changes | {"medium": "pictures"}
            train(Bundle.shipped("train", options, given.config_file, overrides)["train::settings"])
            for direction, scores in stored(run, score, halves).items():
                results[direction].setdefault(name, []).append(scores)
                print(run.name, direction, scores, flush=True)
    for direction, title in DIRECTIONS.items():
        tables = (
            table(results[direction], own)
            for own in ((*ACCURACY, "rho", "rho_edges"), ("spread", *STABILITY))
        )
        print(f"\n{title}", *tables, sep="\n\n")


if __name__ == "__main__":
    main()
