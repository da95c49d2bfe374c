"""How often the verdict marks clean scans, and damaged ones whose translation loses 2 dB.

    python -m benchmarks.verdict FOLDER... [--model MODEL] [--people 5] [--cases 32]

A FOLDER has a folder for each contrast, or is laid out as BraTS is. A person's scans lie on one
grid. People take turns at the directions and at the damage. Each scan is checked whole, but only
a slab of it is translated, which is what keeps this quick.
"""

import argparse
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from random import Random
from typing import NamedTuple

import nibabel as nib
import numpy as np
from scipy import ndimage, stats

from benchmarks.damage import FOR_TUNING, HELD_OUT
from ugac_med import Translator
from ugac_med.direction import Direction
from ugac_med.errors import ScanError
from ugac_med.evaluation.perturbations import Perturbation
from ugac_med.inference.checks import CONTRASTS
from ugac_med.inference.verdict import FLAT, HOLES, first_reason
from ugac_med.io.nifti import from_image
from ugac_med.transforms.head import head_mask
from ugac_med.volume import Volume

BAD_DB, HARMLESS_DB = 2.0, 0.5
SLAB_MM = 20

translator = cache(Translator.load)


class Case(NamedTuple):
    """`error` is the rmse, and infinite if it was refused. `reason` is the code that marks it."""

    direction: str
    reason: str | None
    error: float
    expected_error: float | None
    kind: Perturbation | None = None
    loss: float = 0.0


def people_in(folder: Path, kinds: Sequence[str] = CONTRASTS) -> list[dict[str, Path]]:
    people: dict[str, dict[str, Path]] = {}
    for contrast in kinds:
        for path in (*folder.glob(f"{contrast}/*.nii*"), *folder.glob(f"*/*_{contrast}.nii*")):
            name = path.name if path.parent.name == contrast else path.parent.name
            people.setdefault(name, {})[contrast] = path
    return [people[name] for name in sorted(people) if len(people[name]) > 1]


def cases_of(
    paths: dict[str, Path], model: str, turn: int, damage: Sequence[tuple[Perturbation, float]]
) -> Iterator[Case]:
    """The clean case, and then one for each damage to the first input."""
    ways = Direction.among(list(paths), len(paths) - 1)
    way = ways[turn * 5 % len(ways)]  # steps that reach every direction, and soon each kind
    own = translator(model, str(way))
    *inputs, real = (
        from_image(nib.as_closest_canonical(nib.load(paths[name])))
        for name in (*way.sources, way.target)
    )
    mm = real.spacing[2]
    middle = round(ndimage.center_of_mass(real.voxels > real.voxels.mean())[2] + 10 / mm)
    half = max(round(SLAB_MM / mm / 2), 2)

    def slab(volume: Volume) -> Volume:
        return Volume(volume.voxels[..., middle - half : middle + half].copy(), volume.affine)

    head = head_mask(slab(real).voxels)
    truth = slab(real).voxels[head] / slab(real).voxels[head].mean()
    others = list(map(own.judge.checked, inputs[1:], way.sources[1:]))

    def case(first: Volume) -> Case:
        found = first_reason([own.judge.checked(first, way.sources[0]), *others], way.sources)
        try:
            result = own.translate_volume(*map(slab, (first, *inputs[1:])))
        except ScanError:
            return Case(str(way), found.code if found else "refused", np.inf, None)
        of_output = (each for each in result.warnings if each.code in (FLAT.code, HOLES.code))
        found = found or next(of_output, None)
        made = result.volumes["translation"].voxels[head]
        error = float(np.sqrt(np.mean((made / made.mean() - truth) ** 2)))
        return Case(str(way), found and found.code, error, result.expected_error)

    yield (clean := case(inputs[0]))
    for kind, level in damage if np.isfinite(clean.error) else ():
        spoiled = case(kind(inputs[0], level))
        yield spoiled._replace(kind=kind, loss=20 * np.log10(spoiled.error / clean.error))


def tell(name: str, cases: Sequence[Case]) -> None:
    reasons = Counter(case.reason for case in cases if case.reason)
    print(f"{name}: {reasons.total()} of {len(cases)} marked", dict(reasons) or "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--model", default="shipped")
    parser.add_argument("--people", type=int, default=5, help="from each folder, at most")
    parser.add_argument("--cases", type=int, default=32, help="of damage, in all")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    people = [(f, paths) for f in given.folders for paths in people_in(f)[: given.people]]
    every = [(kind, level) for kind in (*FOR_TUNING, *HELD_OUT) for level in kind.levels]
    damage = Random(given.seed).sample(every * (given.cases // len(every) + 1), given.cases)
    clean: dict[Path, list[Case]] = {folder: [] for folder in given.folders}
    damaged: list[Case] = []
    for turn, (folder, paths) in enumerate(people):
        first, *rest = cases_of(paths, given.model, given.seed + turn, damage[turn :: len(people)])
        clean[folder].append(first)
        damaged += rest
        for case in (first, *rest):
            kind = case.kind.name if case.kind else "clean"
            print(f"{case.direction:16} {kind:14} {case.loss:5.1f} dB  {case.reason}", flush=True)

    for folder, own in clean.items():
        tell(f"clean, {folder}", own)
        if len(known := [case for case in own if case.expected_error]) > 4:
            rho = stats.spearmanr([(case.expected_error, case.error) for case in known]).statistic
            print(f"  rank correlation of the expected error, across directions: {rho:.2f}")
    bad = [case for case in damaged if case.loss >= BAD_DB]
    tell(f"losing under {HARMLESS_DB} dB", [case for case in damaged if case.loss < HARMLESS_DB])
    tell(f"losing {BAD_DB:g} dB or more", bad)
    tell("  of kinds held out", [case for case in bad if case.kind in HELD_OUT])
    for direction in sorted({case.direction for case in bad}):
        tell(f"  {direction}", [case for case in bad if case.direction == direction])


if __name__ == "__main__":
    main()
