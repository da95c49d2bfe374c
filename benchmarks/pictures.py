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


def main(folder: Path, options: list[str]) -> None:
    data, run = write_scenes(folder / "scenes", train=40, test=20), folder / "run"
    if ugac_med("train", *options, medium="pictures", dataset_dir=data, output_dir=run):
        sys.exit(1)
    rows = []
    print("Mean absolute error, in levels of 255")
    for direction, source, target in (("a_to_b", "testA", "testB"), ("b_to_a", "testB", "testA")):
        ugac_med("translate", data, folder / direction, model=run, direction=direction)
        stacks = [
            read_all(data / source),
            read_all(folder / direction / source),
            read_all(data / target),
        ]
        print(direction, {name: round(value, 1) for name, value in errors(*stacks).items()})
        rows.append(np.hstack([each[n][:SIDE, :SIDE] for n in range(SHOWN) for each in stacks]))
    Image.fromarray(np.vstack(rows)).save(folder / "input-translation-truth.png")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
