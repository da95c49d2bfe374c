"""What a step learns from: patches that read some scans of a head, and should give the rest."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Annotated, Literal, NamedTuple

import numpy as np
import torch
from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, PositiveInt
from torch import Tensor

from ugac_med.synthesis.batch import Batch, Target, Thickened, stacked, targets_of, thickened
from ugac_med.synthesis.brain import SURFACE
from ugac_med.synthesis.disease import PAINTABLE, Disease
from ugac_med.synthesis.heads import LATTICE, Head, SimulatedHead
from ugac_med.synthesis.network import PLANES
from ugac_med.synthesis.patch import Patch, Scanned
from ugac_med.synthesis.scanning import ZOOMS, Place, Stack

Share = Annotated[float, Field(ge=0, le=1)]
RoundTrip = Literal["borrowed", "published", "l1", "l2"]

ECHOES = (0, 23, 61)  # how many steps before its last a patch also serves
SEVERAL_SHARE = 0.36  # the chance of one more input
PLANE_SHARES = (0.28, 0.22, 0.5)  # sagittal, coronal and axial
GROUP_POWER = 0.68  # below 1, so that a few people with a rare set of contrasts still count
CENTRAL_SHARE = 0.3  # of the patches. The deep nuclei are small, faint, and much measured


class Mix(BaseModel):
    """What the patches hold, and how they count.

    Attributes:
        pairs, unpaired, simulated: their shares of the patches, against each other.
        thick: the share of thin inputs that become thick slices, `thickness_mm` apart.
        crossed: the share of those that get a second stack, in another plane.
        lesions, stripped: shares of the patches of pairs and simulated heads.
        tumours: the share of those lesions. The others are plaques.
        lesion_weight: of a lesion's pixels in the losses, which would otherwise erase it.
        estimate_flair: whether a T1 and a T2 with no FLAIR get one by a formula.
        other_scanners: how far the intervals allow for scanners that the data lack.
        round_trip: its loss.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    count: PositiveInt = 12
    size: Annotated[int, Field(ge=16)] = 96
    pairs: NonNegativeFloat = 0.7
    unpaired: NonNegativeFloat = 0.24
    simulated: NonNegativeFloat = 0.12
    thick: Share = 0.45
    thickness_mm: tuple[float, float] = (2.0, 7.0)
    crossed: Share = 0.12
    lesions: Share = 0.4
    tumours: Share = 0.45
    lesion_weight: Annotated[float, Field(ge=1)] = 7
    stripped: Share = 0.25
    estimate_flair: bool = True
    other_scanners: NonNegativeFloat = 1.0
    round_trip: RoundTrip = "borrowed"


class Example(NamedTuple):
    """One patch. `planes` are its inputs, each (H, W, PLANES)."""

    planes: dict[str, Tensor]
    targets: dict[str, Target]
    stacks: list[Thickened]


class Examples:
    """Heads with two contrasts or more are pairs. Any thin scan also teaches the sharpener.

    A first leg translates a single scan, and it must come back from that: the round trip.
    """

    def __init__(self, heads: Sequence[Head], contrasts: Sequence[str], mix: Mix) -> None:
        self.contrasts, self.mix = list(contrasts), mix
        self._first_leg: Callable[[Head], Head] | None = None
        self._patch = lru_cache((max(ECHOES) + 2) * mix.count)(self._make)
        estimates = mix.estimate_flair and "flair" in contrasts
        kinds: dict[str, dict[tuple, list[Head]]] = defaultdict(lambda: defaultdict(list))
        for head in heads:
            kind = "pairs" if len(head.real) > 1 else "unpaired"
            kind = "simulated" if isinstance(head, SimulatedHead) else kind
            own = head.with_estimated_flair() if estimates else head
            kinds[kind][*sorted(head.real), bool(head.slicings)].append(own)
        self.heads, chances = [], []
        for kind, groups in kinds.items():
            total = sum(len(group) ** GROUP_POWER for group in groups.values())
            for group in groups.values():
                self.heads += group
                chances += [getattr(mix, kind) / total * len(group) ** (GROUP_POWER - 1)] * len(
                    group
                )
        self._shares = np.cumsum(chances)

    def draw(self, seed: int, step: int) -> Batch:
        """A patch takes longer to make than to learn from, so it serves in several steps."""
        count, size = self.mix.count, self.mix.size
        fresh = -(-count // len(ECHOES))
        numbers = [(step + echo) * fresh + each for each in range(fresh) for echo in ECHOES]
        planes = torch.zeros(count, size, size, len(self.contrasts), PLANES, dtype=torch.bfloat16)
        rows, targets, stacks = list[int](), list[Target](), list[Thickened]()
        for index, number in enumerate(numbers[:count]):
            example = self._patch(seed, number)
            for name, scanned in example.planes.items():
                planes[index, :, :, self.contrasts.index(name)] = scanned
            first = index * len(self.contrasts)
            rows += [first + self.contrasts.index(name) for name in example.targets]
            targets += example.targets.values()
            stacks += example.stacks
        return Batch(
            planes.flatten(3).movedim(3, 1),
            torch.tensor(rows, dtype=torch.long),
            stacked(targets or [Target.blank(size)], len(targets)),
            stacked(stacks or [Thickened.blank(size)], len(stacks)),
        )

    def start_round_trips(self, first_leg: Callable[[Head], Head]) -> None:
        """`first_leg` adds translations to a head with one scan. It is asked for each patch."""
        self._first_leg = first_leg
        self._patch.cache_clear()  # a resumed run has none of the earlier patches either

    def _head(self, rng: np.random.Generator) -> Head:
        head = self.heads[np.searchsorted(self._shares, rng.random() * self._shares[-1])]
        if self._first_leg and len(head.scans) == 1:
            return self._first_leg(head)
        return head

    def _make(self, seed: int, number: int) -> Example:
        rng = np.random.default_rng([seed, number])
        patch = self._cut(self._head(rng), rng)
        inputs = self._scanned(patch, rng)
        targets = targets_of(patch, list(inputs), self.mix.lesion_weight)
        real = {name: scan for name, scan in inputs.items() if name in patch.head.real}
        if patch.head.returning and rng.random() < self.mix.thick:
            (name,) = patch.head.real
            real[name] = patch.scanned(name, self._stacks(patch, name, rng), leads=True)
        stacks = [thickened(patch, scan) for scan in real.values() if scan.stacks]
        return Example({name: scan.planes for name, scan in inputs.items()}, targets, stacks)

    def _cut(self, head: Head, rng: np.random.Generator) -> Patch:
        mix = self.mix
        is_paintable = head.brain is not None and {*head.scans} <= {*PAINTABLE}
        is_ill = is_paintable and rng.random() < mix.lesions
        disease = Disease.draw(rng, mix.tumours) if is_ill else None
        stripped = head.brain is not None and rng.random() < mix.stripped
        place = _place(head, mix.size, rng, in_brain=stripped or is_ill or rng.random() < 0.3)
        return Patch(head, place, rng, disease, stripped)

    def _scanned(self, patch: Patch, rng: np.random.Generator) -> dict[str, Scanned]:
        head, names, inputs = patch.head, _inputs(patch.head, rng), {}
        for name in names:
            wanted = rng.random() < self.mix.thick or len(head.scans) == 1
            stacks = self._stacks(patch, name, rng) if wanted else []
            inputs[name] = patch.scanned(name, stacks, leads=name == names[0])
        return inputs

    def _stacks(self, patch: Patch, name: str, rng: np.random.Generator) -> list[Stack]:
        if name in patch.head.slicings:  # it is thick already
            return []
        count, place = 1 + (rng.random() < self.mix.crossed), patch.place
        axes = rng.choice(3, count, replace=False, p=PLANE_SHARES).tolist()
        least, most = self.mix.thickness_mm
        sizes = sorted(rng.triangular(least, least + 0.6 * (most - least), most + 1e-6, count))
        return [Stack.draw(rng, axis, mm, place) for axis, mm in zip(axes, sizes, strict=True)]


def _inputs(head: Head, rng: np.random.Generator) -> list[str]:
    """Some contrast is always left to make, unless the head has only one."""
    names = head.returning or head.contrasts
    count = 1 + (rng.random() < SEVERAL_SHARE and len(head.scans) > 2 and len(names) > 1)
    count += count > 1 and len(head.scans) > 3 and len(names) > 2 and rng.random() < SEVERAL_SHARE
    chances = np.array([0.2 if name in head.estimated else 1 for name in names])
    return rng.choice(names, count, False, chances / chances.sum()).tolist()


def _place(head: Head, size: int, rng: np.random.Generator, *, in_brain: bool) -> Place:
    centres = head.centres[rng.integers(len(head.centres), size=24)].astype(int)
    wanted = np.ones(len(centres))
    if in_brain and head.brain:
        wanted += 2 * (head.brain.depth[tuple(centres.T)] > SURFACE + 64)
    if rng.random() < CENTRAL_SHARE:
        wanted -= np.linalg.norm(centres - head.centres[::16].mean(axis=0), axis=1) / 40
    for slicing in head.slicings.values():  # between thick slices, a target is only a guess
        wanted += np.cos(2 * np.pi * (centres[:, ::-1] @ slicing.row[:3] + slicing.row[3])) / 4
    z, y, x = centres[wanted.argmax()].tolist()
    across, ahead = rng.choice(ZOOMS, 2).tolist() if rng.random() < 0.6 else (1.0, 1.0)
    centre = (x + int(rng.integers(LATTICE)), y + int(rng.integers(LATTICE)), z)
    return Place(centre, head.spacing, (across * rng.choice((-1, 1)), ahead), size)
