"""How often the verdict marks clean scans, and damaged ones whose translation loses 2 dB.

    python -m benchmarks.verdict FOLDER... [--model MODEL] [--people 5] [--cases 32]

A FOLDER has a folder for each contrast, or is laid out as BraTS is. A person's scans lie on one
grid. People take turns at the directions and at the damage. Each case is an exam for `complete`.
"""

import argparse
import io
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from random import Random
from typing import NamedTuple

import nibabel as nib
import numpy as np

from benchmarks.damage import FOR_TUNING, HELD_OUT
from ugac_med import complete
from ugac_med.direction import Direction
from ugac_med.evaluation.perturbations import Perturbation
from ugac_med.inference.checks import CONTRASTS
from ugac_med.io.nifti import from_image, to_image
from ugac_med.transforms.head import head_mask
from ugac_med.volume import Volume

BAD_DB, HARMLESS_DB = 2.0, 0.5


class Case(NamedTuple):
    """`error` is the rmse, and infinite if it was refused. `reason` is the code that marks it."""

    direction: str
    reason: str | None
    error: float
    kind: Perturbation | None = None
    loss: float = 0.0


def people_in(folder: Path, kinds: Sequence[str] = CONTRASTS) -> list[dict[str, Path]]:
    people: dict[str, dict[str, Path]] = {}
    for contrast in kinds:
        for path in (*folder.glob(f"{contrast}/*.nii*"), *folder.glob(f"*/*_{contrast}.nii*")):
            name = path.name if path.parent.name == contrast else path.parent.name
            people.setdefault(name, {})[contrast] = path
    return [people[name] for name in sorted(people) if len(people[name]) > 1]


def completed(
    scans: dict[str, Volume], way: Direction, model: str
) -> tuple[np.ndarray | None, str | None]:
    """The synthetic scan, and what marks it."""
    with tempfile.TemporaryDirectory() as folder:
        exam, out, silence = Path(folder, "in"), Path(folder, "out"), io.StringIO()
        for contrast, scan in scans.items():
            (exam / contrast).mkdir(parents=True)
            nib.save(to_image(scan), exam / contrast / "person.nii")
        with redirect_stdout(silence), redirect_stderr(silence):
            options = {"contrasts": [way.target], "maps": ["translation"], "report": False}
            items = complete(exam, out, model=model, **options).items
        if not (done := [item for item in items if item.status == "done"]):
            return None, "refused"
        made = nib.load(out / done[0].outputs["translation"]).get_fdata(dtype=np.float32)
    return made, done[0].findings[0].code if done[0].trust == "review" else None


def cases_of(
    paths: dict[str, Path], model: str, turn: int, damage: Sequence[tuple[Perturbation, float]]
) -> Iterator[Case]:
    """The clean case, and then one for each damage to the first input."""
    ways = Direction.among(list(paths), len(paths) - 1)
    way = ways[turn * 5 % len(ways)]  # steps that reach every direction, and soon each kind
    first, *others, real = (
        from_image(nib.as_closest_canonical(nib.load(paths[name])))
        for name in (*way.sources, way.target)
    )
    head = head_mask(real.voxels)
    truth = real.voxels[head] / real.voxels[head].mean()

    def case(first: Volume) -> Case:
        made, reason = completed(dict(zip(way.sources, (first, *others), strict=True)), way, model)
        if made is None:
            return Case(str(way), reason, np.inf)
        return Case(
            str(way), reason, np.sqrt(np.mean((made[head] / made[head].mean() - truth) ** 2))
        )

    yield (clean := case(first))
    for kind, level in damage if np.isfinite(clean.error) else ():
        spoiled = case(kind(first, level))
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
    bad = [case for case in damaged if case.loss >= BAD_DB]
    tell(f"losing under {HARMLESS_DB} dB", [case for case in damaged if case.loss < HARMLESS_DB])
    tell(f"losing {BAD_DB:g} dB or more", bad)
    tell("  of kinds held out", [case for case in bad if case.kind in HELD_OUT])
    for direction in sorted({case.direction for case in bad}):
        tell(f"  {direction}", [case for case in bad if case.direction == direction])


if __name__ == "__main__":
    main()
