"""What a step learns from: patches that read some scans of a head, and should give the rest."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Annotated, NamedTuple

import numpy as np
import torch
from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, PositiveInt
from torch import Tensor

from ugac_med.synthesis.brain import SURFACE
from ugac_med.synthesis.disease import PAINTABLE, Disease
from ugac_med.synthesis.heads import LATTICE, Head, SimulatedHead
from ugac_med.synthesis.network import PLANES
from ugac_med.synthesis.patch import Patch
from ugac_med.synthesis.scanning import ZOOMS, Place, Stack

Share = Annotated[float, Field(ge=0, le=1)]

ECHOES = (0, 23, 61)  # how many steps before its last a patch also serves
ROUND_TRIP_SHARE = 0.3  # of the patches of a head with one scan
INPUT_COUNTS = (0.54, 0.41, 0.05)  # the chances of one, two and three
PLANE_SHARES = (0.28, 0.22, 0.5)  # sagittal, coronal and axial
GROUP_POWER = 0.68  # below 1, so that a few people with a rare set of contrasts still count
ESTIMATED_WEIGHT = 0.35
OWN_WEIGHT = 4.0  # thin slices from thick ones have small errors, which the others would drown
BRIGHT_IN_FLAIR = 1.4  # of white matter. Healthy brain stays below it


class Mix(BaseModel):
    """What the patches hold.

    Attributes:
        pairs, unpaired, simulated: their shares of the patches, against each other.
        thick: the share of thin inputs that become thick slices, `thickness_mm` apart.
        crossed: the share of those that get a second stack, in another plane.
        lesions, stripped: shares of the patches of pairs and simulated heads.
        tumours: the share of those lesions. The others are plaques.
        lesion_weight: of a lesion's pixels in the losses, which would otherwise erase it.
        estimate_flair: whether a T1 and a T2 with no FLAIR get one by a formula.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    count: PositiveInt = 12
    size: Annotated[int, Field(ge=16)] = 112
    pairs: NonNegativeFloat = 0.63
    unpaired: NonNegativeFloat = 0.24
    simulated: NonNegativeFloat = 0.13
    thick: Share = 0.5
    thickness_mm: tuple[float, float] = (2.0, 7.0)
    crossed: Share = 0.12
    lesions: Share = 0.38
    tumours: Share = 0.5
    lesion_weight: Annotated[float, Field(ge=1)] = 8
    stripped: Share = 0.25
    estimate_flair: bool = True


class Batch(NamedTuple):
    """`planes` is (B, contrasts × PLANES, H, W). The others have a row for each known target.

    Attributes:
        rows: (N,), which of the B × contrasts outputs that is.
        target, weight: (N, 1, H, W). The weight is 0 where the target is unknown.
        realism: (N, 1, 1, 1), how far its errors are those of real scans.
        is_own: likewise, true where the target's contrast is an input.
        is_returning: likewise, true at the end of a round trip.
        is_made: likewise, true for the first leg's translation, which keeps what the start knew.
    """

    planes: Tensor
    rows: Tensor
    target: Tensor
    weight: Tensor
    realism: Tensor
    is_own: Tensor
    is_returning: Tensor
    is_made: Tensor


class Examples:
    """Heads with two contrasts or more are pairs. One with a single scan teaches in two ways.

    It is thickened, and must come back thin. And with round trips, a first leg translates it, and
    it must come back from its translations: the round trip.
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
            kinds[kind][tuple(sorted(head.real))].append(own)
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
        rows = []
        for index, number in enumerate(numbers[:count]):
            inputs, targets = self._patch(seed, number)
            for name, own in inputs.items():
                planes[index, :, :, self.contrasts.index(name)] = own
            first = index * len(self.contrasts)
            rows += [(first + self.contrasts.index(name), *row) for name, *row in targets]
        indices, images, weights, *facts = zip(*rows, strict=True)
        return Batch(
            planes.flatten(3).movedim(3, 1),
            torch.tensor(indices),
            torch.stack(images)[:, None],
            torch.stack(weights)[:, None],
            *(torch.tensor(each).view(-1, 1, 1, 1) for each in facts),
        )

    def start_round_trips(self, first_leg: Callable[[Head], Head]) -> None:
        def translated(head: Head) -> Head:
            made = first_leg(head)
            # A FLAIR that nobody has scanned is better left to the formula, which needs pairs.
            return made.without_made("flair") if self.mix.estimate_flair else made

        self._first_leg = cache(translated)
        self._patch.cache_clear()  # a resumed run has none of the earlier patches either

    def _head(self, rng: np.random.Generator) -> Head:
        head = self.heads[np.searchsorted(self._shares, rng.random() * self._shares[-1])]
        if self._first_leg and len(head.scans) == 1:
            return self._first_leg(head)
        return head

    def _make(self, seed: int, number: int) -> tuple[dict[str, Tensor], list[tuple]]:
        """A patch's inputs as (H, W, PLANES), and a row for each of its targets."""
        mix, rng = self.mix, np.random.default_rng([seed, number])
        head = self._head(rng)
        is_paintable = head.brain is not None and {*head.scans} <= {*PAINTABLE}
        disease = (
            Disease.draw(rng, mix.tumours) if is_paintable and rng.random() < mix.lesions else None
        )
        stripped = head.brain is not None and rng.random() < mix.stripped
        place = _place(
            head, mix.size, rng, in_brain=bool(stripped or disease or rng.random() < 0.3)
        )
        patch = Patch(head, place, rng, disease, stripped)

        inputs = _inputs(head, rng)
        # With every real scan among the inputs, one must be thick, or nothing is left to learn.
        must_thicken = str(rng.choice(head.real)) if {*inputs} >= {*head.real} else None
        if head.returning and inputs == [*head.real] and rng.random() < 0.35:
            must_thicken = None
        planes, targets, is_real_input = {}, {}, {*inputs} <= {*head.real}
        for name in inputs:
            leads = name == inputs[0]
            can_thicken = name not in head.slicings
            thick = can_thicken and (rng.random() < mix.thick or name == must_thicken)
            scanned = patch.scanned(name, self._stacks(place, rng) if thick else [], leads=leads)
            planes[name] = scanned.planes.bfloat16().movedim(0, 2).contiguous()
            if (thick or len(head.scans) == 1) and name not in head.returning:
                targets[name] = scanned.truth
        for name in head.scans:
            if name not in inputs and (name not in head.returning or is_real_input):
                targets[name] = patch.target(name)

        ill = (patch.water / 0.2).clamp_(0, 1) if disease else torch.zeros(mix.size, mix.size)
        if "flair" in head.real and head.brain and not isinstance(head, SimulatedHead):
            bright = (patch.target("flair").nan_to_num_() / patch.gain - BRIGHT_IN_FLAIR) / 0.1
            ill = ill.maximum(bright.clamp_(0, 1) * (patch.depth_mm[2] > 6))
        weight = 1 + ill * (mix.lesion_weight - 1) * _insistence(inputs, disease)
        rows = []
        for name, target in targets.items():
            is_real = {name, *inputs} <= {*head.real} and not isinstance(head, SimulatedHead)
            is_returning = bool(head.returning) and name in head.real and name not in inputs
            own = weight * (ESTIMATED_WEIGHT if name in head.estimated else 1)
            own = own * (OWN_WEIGHT if name in inputs else 1)
            realism = 1.0 if is_real else 0.0 if head.returning else 0.25
            own = own * target.isfinite()
            rows.append(
                (
                    name,
                    target.nan_to_num(),
                    own,
                    realism,
                    name in inputs,
                    is_returning,
                    name in head.returning,
                )
            )
        return planes, rows

    def _stacks(self, place: Place, rng: np.random.Generator) -> list[Stack]:
        count = 1 + (rng.random() < self.mix.crossed)
        axes = rng.choice(3, count, replace=False, p=PLANE_SHARES).tolist()
        least, most = self.mix.thickness_mm
        sizes = sorted(rng.triangular(least, least + 0.6 * (most - least), most + 1e-6, count))
        return [Stack.draw(rng, axis, mm, place) for axis, mm in zip(axes, sizes, strict=True)]


def _insistence(inputs: list[str], disease: Disease | None) -> float:
    """The share of a lesion's weight. To insist on what the inputs hide would teach inventing."""
    if disease and disease.is_tumour:  # it is large
        return 0.5
    return 0.08 if inputs == ["t1"] else 0.5 if inputs == ["t2"] else 1.0


def _inputs(head: Head, rng: np.random.Generator) -> list[str]:
    names = head.contrasts
    if head.returning:
        if rng.random() > (0.7 if head.slicings else ROUND_TRIP_SHARE):
            return list(head.real)
        names = [*head.returning, *(head.real if not head.slicings and rng.random() < 0.3 else ())]
    count = 1 + rng.choice(len(INPUT_COUNTS), p=INPUT_COUNTS)
    if head.slicings:  # it cannot be its own target, so another must be left
        count = min(count, max(len(head.real) - 1, 1))
    chances = np.array([0.2 if name == "flair" and name not in head.real else 1 for name in names])
    return rng.choice(names, min(count, len(names)), False, chances / chances.sum()).tolist()


def _place(head: Head, size: int, rng: np.random.Generator, *, in_brain: bool) -> Place:
    centres = head.centres[rng.integers(len(head.centres), size=24)].astype(int)
    wanted = np.ones(len(centres))
    if in_brain and head.brain:
        wanted += 2 * (head.brain.depth[tuple(centres.T)] > SURFACE + 64)
    for slicing in head.slicings.values():  # between thick slices, a target is only a guess
        wanted += np.cos(2 * np.pi * (centres[:, ::-1] @ slicing.row[:3] + slicing.row[3])) / 4
    z, y, x = centres[wanted.argmax()].tolist()
    across, ahead = rng.choice(ZOOMS, 2).tolist() if rng.random() < 0.6 else (1.0, 1.0)
    centre = (x + int(rng.integers(LATTICE)), y + int(rng.integers(LATTICE)), z)
    return Place(centre, head.spacing, (across * rng.choice((-1, 1)), ahead), size)
