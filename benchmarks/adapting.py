"""What adapting gains at a site, from unpaired scans and from pairs.

    python -m benchmarks.adapting FOLDER t1 t2 [--unpaired 5] [--pairs 5] [--minutes 5]

FOLDER is as for `benchmarks.verdict`, with lesion masks. Its last eight people are scored, in both
directions, on a slab through the lesion. The first ones are learnt from.
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy import ndimage

from benchmarks.command import ugac_med
from benchmarks.round_trips import read
from benchmarks.seeds import means
from benchmarks.verdict import people_in
from ugac_med import Translator
from ugac_med.evaluation.measure import Scores, measure
from ugac_med.evaluation.pairs import Pair
from ugac_med.volume import Volume

SCORED, SLAB_MM = 8, 30
MASKS = ("mask", "seg")

Person = dict[str, Path]


def slabs_of(person: Person) -> dict[str, Volume]:
    scans = {"mask" if name in MASKS else name: read(path) for name, path in person.items()}
    half = round(SLAB_MM / scans["mask"].spacing[2] / 2)
    start = max(round(ndimage.center_of_mass(scans["mask"].voxels > 0)[2]) - half, 0)
    return {
        name: Volume(scan.voxels[..., start : start + 2 * half + 1].copy(), scan.affine)
        for name, scan in scans.items()
    }


def scores(model: str | Path, source: str, target: str, slabs: list[dict]) -> Iterator[Scores]:
    translate = Translator.load(model, f"{source}_to_{target}").translate_volume
    for own in slabs:
        pair = Pair.of(own[source], own[target], target)
        lesions = (pair.cut(own["mask"]) > 0) & pair.head
        found = measure(pair, lambda scan: translate(scan).volumes, lesions=lesions).scores
        yield {key: found.get(key, np.nan) for key in ("psnr", "cover90", "lesion")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("contrasts", nargs=2)
    parser.add_argument("--unpaired", type=int, nargs="*", default=[5], help="of each contrast")
    parser.add_argument("--pairs", type=int, nargs="*", default=[5])
    parser.add_argument("--minutes", type=float, default=5)
    parser.add_argument("--model", default="shipped")
    given = parser.parse_args()
    people = [p for p in people_in(given.folder, (*given.contrasts, *MASKS)) if len(p) == 3]
    slabs, ways = list(map(slabs_of, people[-SCORED:])), (given.contrasts, given.contrasts[::-1])

    def tell(name: str, model: str | Path) -> None:
        for way in ways:
            found = means(list(scores(model, *way, slabs)))
            print(name, "→".join(way), *(f"{k} {v:.3f}" for k, v in found.items()), flush=True)

    tell("the start", given.model)
    for option, counts in (("--dataset_dir", given.unpaired), ("--pairs_dir", given.pairs)):
        for count in counts:
            with tempfile.TemporaryDirectory() as temporary:
                folder, apart = Path(temporary), option == "--dataset_dir"
                for number, name in enumerate(given.contrasts):
                    (folder / name).mkdir()
                    for n in range(number * count * apart, (number * apart + 1) * count):
                        path = people[:-SCORED][n][name].resolve()
                        (folder / name / f"person{n}{''.join(path.suffixes)}").symlink_to(path)
                words = ("--model", given.model, option, folder, "--max_minutes", given.minutes)
                places = (
                    "--output_dir",
                    folder / "run",
                    "--tracking_uri",
                    f"sqlite:///{folder}/db",
                )
                cost = ugac_med("train", *words, *places)
                tell(f"{count} {option} ({cost.seconds:.0f} s)", folder / "run")


if __name__ == "__main__":
    main()
