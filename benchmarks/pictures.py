"""Does a training on unpaired pictures find a mapping that is known? Aerial photos and maps.

python -m benchmarks.pictures FOLDER [OPTIONS OF ugac-med train]
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image

from tests.runs import ugac_med
from tests.scenes import errors, read_all, write_scenes

SHOWN, SIDE = 3, 96
STEPS = 1000
DIRECTIONS = {"a_to_b": ("testA", "testB"), "b_to_a": ("testB", "testA")}
TRAININGS = {
    "defaults": {"max_steps": STEPS},
    "start_alone": {"max_steps": 1},
}


def main(folder: Path, options: list[str]) -> None:
    data = write_scenes(folder / "scenes", train=40, test=20)
    lines = ["Mean absolute error, in levels of 255"]
    for name, settings in TRAININGS.items():
        run = folder / name
        places = {"dataset_dir": data, "output_dir": run}
        if ugac_med("train", *options, medium="pictures", **places, **settings):
            sys.exit(1)
        lines.append(f"{name}: {score(run, data)}")
    print(*lines, sep="\n")


def score(run: Path, data: Path) -> dict[str, dict[str, float]]:
    """It also leaves a picture of some scenes in the run's folder."""
    scores, rows = {}, []
    for direction, (source, target) in DIRECTIONS.items():
        ugac_med("translate", data, run / direction, model=run, direction=direction)
        stacks = [*map(read_all, (data / source, run / direction / source, data / target))]
        scores[direction] = {name: round(value, 1) for name, value in errors(*stacks).items()}
        rows.append(np.hstack([each[n][:SIDE, :SIDE] for n in range(SHOWN) for each in stacks]))
    Image.fromarray(np.vstack(rows)).save(run / "input-translation-truth.png")
    return scores


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
