"""The fixed slices and patches of a held-out head, on which every review scores a model."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from ugac_med.direction import Direction
from ugac_med.synthesis.batch import BRIGHT_IN_FLAIR, Thickened, stacked, thickened
from ugac_med.synthesis.brain import STEPS_PER_MM, SURFACE
from ugac_med.synthesis.disease import PAINTABLE, Disease
from ugac_med.synthesis.heads import Head
from ugac_med.synthesis.patch import Patch
from ugac_med.synthesis.scanning import Place, Stack
from ugac_med.transforms.head import head_mask

SLICES = 8
PATCHES, SIZE = 9, 96
WHITE_MATTER = 200  # of `Brain.tissue`
THICK_MM = 5
PLAIN_CONTRAST = 1.0  # of white matter
DEEP = SURFACE + 14 * STEPS_PER_MM  # the rough brain can take in scalp, which is bright too
NARROWEST = 9  # pixels across a lesion
FEWEST_FOUND = 300  # pixels in all the slices. Fewer may be a stray spot, which is better lost


class Slices(NamedTuple):
    """Of one head. `planes` are each contrast's input, and `inside` is where all scans show it."""

    planes: dict[str, Tensor]
    real: dict[str, Tensor]
    inside: Tensor

    @classmethod
    def of(cls, head: Head) -> "Slices":
        which = _spread_over(head)
        planes = {name: _planes(head, name, which) for name in head.scans}
        brightest = np.max([head.scans[name] for name in head.real], axis=0).astype(np.float32)
        inside = head_mask(np.nan_to_num(brightest).T).T & np.isfinite(brightest)
        real = {name: torch.from_numpy(head.scans[name][which]).float() for name in head.real}
        return cls(planes, real, torch.from_numpy(inside[which]))


class RealLesion(NamedTuple):
    """As the first leg's FLAIR shows it in a head with one other scan.

    Round trips can fade such a one while the planted ones, which they also learn from, stay.
    """

    direction: Direction
    planes: Tensor
    lesion: Tensor
    rest: Tensor

    @classmethod
    def of(cls, head: Head) -> "RealLesion | None":
        if "flair" not in head.returning or not head.brain:
            return None
        which = _spread_over(head)
        brain, bright = head.brain.depth[which] > DEEP, head.scans["flair"][which] > BRIGHT_IN_FLAIR
        solid = ndimage.binary_opening(brain & bright, np.ones((1, NARROWEST, NARROWEST)))
        lesion, rest = torch.from_numpy(solid), torch.from_numpy(brain & ~bright)
        if min(lesion.sum(), rest.sum()) < FEWEST_FOUND:
            return None
        (source,) = head.real
        return cls(Direction((source,), "flair"), _planes(head, source, which), lesion, rest)

    def contrast_in(self, flair: Tensor) -> float:
        return (flair[self.lesion].mean() / flair[self.rest].median() - 1).item()


class Planted(NamedTuple):
    """By contrast: a head's patches without lesions and then with them, and what they change."""

    planes: dict[str, Tensor]
    changes: dict[str, Tensor]


def planted_in(heads: Sequence[Head]) -> list[Planted]:
    return [planted for head in heads for planted in _planted(head)]


def share_kept(made: Tensor, planted: Tensor) -> float:
    """Of the change that lesions make, up to a plain contrast.

    Beyond that lie cysts. They would outweigh the rest, and only follow the site's fluid.
    """
    made, planted = (each.clamp(-PLAIN_CONTRAST, PLAIN_CONTRAST) for each in (made, planted))
    return ((made * planted).sum() / planted.square().sum()).item()


def thickened_from(head: Head) -> dict[str, Thickened]:
    """Of each thin scan, in all three planes."""
    rng = np.random.default_rng(0)

    def one(name: str, axis: int) -> Thickened:
        patch = Patch(head, _place(head, head.centres, rng), rng, None, stripped=False)
        stack = Stack.draw(rng, axis, THICK_MM, patch.place)
        return thickened(patch, patch.scanned(name, [stack], leads=True))

    thin = (name for name in head.real if name not in head.slicings)
    return {name: stacked([one(name, n % 3) for n in range(PATCHES)], PATCHES) for name in thin}


def _planted(head: Head) -> Iterator[Planted]:
    head = replace(head, scans={name: head.scans[name] for name in PAINTABLE if name in head.scans})
    if not head.brain or not head.scans:
        return
    if not len(white := head.centres[head.brain.tissue[tuple(head.centres.T)] > WHITE_MATTER]):
        return
    rng = np.random.default_rng(0)
    sites = [(_place(head, white, rng), Disease.draw(rng, 0.5)) for _ in range(PATCHES)]
    patches = [
        Patch(head, place, np.random.default_rng(seed), disease if is_ill else None, stripped=False)
        for is_ill in (False, True)
        for seed, (place, disease) in enumerate(sites)
    ]
    planes, changes = {}, {}
    for name in head.scans:
        scans = torch.stack([patch.scanned(name, [], leads=True).planes for patch in patches])
        healthy, ill = torch.stack([patch.target(name) for patch in patches]).chunk(2)
        planes[name], changes[name] = scans.movedim(3, 1), (ill - healthy).nan_to_num()
    yield Planted(planes, changes)


def _spread_over(head: Head) -> np.ndarray:
    return np.quantile(head.centres[:, 0], np.linspace(0.2, 0.9, SLICES)).astype(np.int64)


def _planes(head: Head, name: str, which: np.ndarray) -> Tensor:
    return head.as_input(name).planes(torch.from_numpy(which), head.spacing[2]).half()


def _place(head: Head, centres: np.ndarray, rng: np.random.Generator) -> Place:
    z, y, x = rng.choice(centres).tolist()
    return Place((x, y, z), head.spacing, (1.0, 1.0), SIZE)
