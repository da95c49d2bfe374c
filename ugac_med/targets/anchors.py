"""Anchors: other people's scans of the target contrast, registered to each training scan."""

import logging
from collections import ChainMap
from collections.abc import Callable, Sequence
from concurrent.futures import as_completed
from functools import lru_cache, partial
from itertools import combinations, product
from typing import NamedTuple

import numpy as np
import SimpleITK as sitk
import torch
from torch import Tensor
from tqdm import tqdm

from ugac_med.compute.cores import one_core_each
from ugac_med.compute.ranks import Ranks
from ugac_med.data.bank import Example
from ugac_med.data.cache import Cache, OnDemand
from ugac_med.data.cohort import Cohort
from ugac_med.data.registration import (
    MIN_SLICES,
    RegistrationError,
    as_image,
    register_affine,
    shrink,
    single_threaded_itk,
    warp,
)
from ugac_med.data.sample import Sample
from ugac_med.direction import Direction
from ugac_med.errors import UserError
from ugac_med.io.atomic import remove
from ugac_med.progress import pace
from ugac_med.targets.differences import with_own_anatomy

logger = logging.getLogger(__name__)

PARTNERS_TO_TRY = 3
FINEST_MM = 2.0  # for a registration that does not say its `spacing_mm`
TRANSLATIONS_KEPT = 48  # a head is in two pairs of a round, on average

# A direction, a sample and the indices of some of its slices, to those slices translated.
Translate = Callable[[Direction, Sample, Tensor], Tensor]


class Slot(NamedTuple):
    """The pair that one scan leads. `side` says of which of the two domains that scan is."""

    domains: tuple[str, str]
    side: int
    leader: int


class Anchors:
    """Each scan leads one pair, with a partner from another domain that is new in each round.

    A registration anchors both scans of its pair. It is stored as soon as it is made, and the pair
    keeps it until a later round brings a new one. Two domains that have true pairs get anchors only
    if both have unpaired scans too.
    """

    def __init__(
        self,
        cohort: Cohort,
        domains: Sequence[str],
        demons: Callable | None,
        cache: Cache,
        seed: int,
        ranks: Ranks,
        keeps_disease: bool = False,
    ) -> None:
        self.heads = {domain: cohort.samples(domain) for domain in cohort.unpaired}
        self.demons, self.cache, self.seed, self.ranks = demons, cache, seed, ranks
        self.keeps_disease = keeps_disease
        self.slots = [
            Slot(both, side, leader)
            for both in combinations(domains, 2)
            if all(cohort.unpaired[domain] for domain in both)
            or not any(person.keys() >= {*both} for person in cohort.paired)
            for side in (0, 1)
            for leader in range(len(self.heads[both[side]]))
        ]

    def examples(self, direction: Direction, rounds: dict[int, int]) -> Sequence[Example]:
        """`rounds` has, for each pair, the round that made it."""
        ends = {*direction.sources, direction.target}

        def example(slot: int) -> Example:
            side = self.slots[slot].domains.index(direction.sources[0])
            pair = self.cache.require(_key(rounds[slot], slot))
            head = self.heads[direction.sources[0]][pair.about["heads"][side]]
            return Example(head, target=pair[str(side)])

        return OnDemand(example, [s for s in sorted(rounds) if set(self.slots[s].domains) == ends])

    def intact(self, rounds: dict[int, int]) -> dict[int, int]:
        """Those of `rounds` whose files are whole. The next round replaces the others."""
        kept = {s: number for s, number in rounds.items() if self.cache.get(_key(number, s))}
        if lost := len(rounds) - len(kept):
            logger.warning("%d anchors in %s are damaged, and left out.", lost, self.cache.folder)
        return kept

    def register(
        self,
        number: int,
        translate: Translate,
        go_on: Callable[[], bool],
        can_guide: Callable[[Direction], bool],
    ) -> dict[int, int]:
        """Gives `number` for each pair that it made: deformably, if its generators `can_guide`.

        The ranks share the pairs, and each asks `go_on` after each of its own.
        """
        contrasts = lru_cache(TRANSLATIONS_KEPT)(partial(self._both_contrasts, translate))
        order = np.random.default_rng([self.seed, number]).permutation(len(self.slots)).tolist()
        own: dict[int, str | None] = {}

        def guided(slot: int) -> bool:
            return all(map(can_guide, Direction.among(self.slots[slot].domains, 1)))

        # Threads will do: ITK and PyTorch both release the interpreter's lock.
        with single_threaded_itk(), one_core_each() as pool:
            jobs = {
                pool.submit(self._pair, number, s, contrasts if guided(s) else None): s
                for s in self.ranks.share(order)
            }
            title = "Registering" + (" deformably" if any(map(guided, order)) else "")
            bar = tqdm(as_completed(jobs), title, len(jobs), leave=False, unit="pair", **pace())
            for job in bar:
                own[jobs[job]] = job.result()
                anchored = {self.slots[slot].domains for slot, cause in own.items() if not cause}
                if (
                    number or len(anchored) == len({s.domains for s in self.slots})
                ) and not go_on():
                    break
        tried = ChainMap(*self.ranks.gather(own))
        failures = {slot: cause for slot, cause in tried.items() if cause}
        made = {slot: number for slot in tried if slot not in failures}
        if not (made or number):
            raise UserError(
                f"No two scans could be registered ({failures[order[0]]}), so anchoring is "
                "impossible. Check that both domains show the same part of the head, or use "
                "--recipe ugac."
            )
        for slot, cause in failures.items():
            domains, side, leader = self.slots[slot]
            name = self.heads[domains[side]][leader].name
            logger.warning(
                "Dropped the registration of %s, which fits no partner: %s.", name, cause
            )
        logger.info("Round %d registered %d of %d pairs.", number + 1, len(made), len(order))
        return made

    def remove_unused(self, rounds: dict[int, int], coming: int) -> None:
        for number, slot in product(range(coming), range(len(self.slots))):
            if rounds.get(slot) != number:
                remove(self.cache.folder / _key(number, slot))

    def _pair(
        self, number: int, slot: int, contrasts: Callable[..., Sequence[sitk.Image]] | None
    ) -> str | None:
        """Store the anchors of a pair, or say why there are none."""
        if self.cache.get(_key(number, slot)):
            return None
        try:
            indices, affine = self._find_partner(number, slot)
        except RegistrationError as error:
            return str(error)
        domains = self.slots[slot].domains
        heads = [self.heads[d][index] for d, index in zip(domains, indices, strict=True)]
        transforms, both = (affine, affine.GetInverse()), []
        if contrasts and self.demons:
            both = [contrasts(domains, *each) for each in enumerate(indices)]
            transforms = self.demons(*both, affine)
        anchors = {}
        for side, transform in enumerate(transforms):
            anchor = warp(heads[1 - side], heads[side], transform)
            if both and self.keeps_disease:
                people = (both[side], both[1 - side])
                anchor = with_own_anatomy(anchor, heads[side], *people, transform, 1 - side)
            anchors[str(side)] = anchor
        self.cache.put(_key(number, slot), anchors, heads=indices)
        return None

    def _find_partner(self, number: int, slot: int) -> tuple[list[int], sitk.Transform]:
        domains, side, leader = self.slots[slot]
        heads = [self.heads[domain] for domain in domains]
        partners = np.random.default_rng([self.seed, number, side]).permutation(
            len(heads[1 - side])
        )
        for partner in np.roll(partners, -leader)[:PARTNERS_TO_TRY].tolist():
            indices = [partner, leader] if side else [leader, partner]
            try:
                fixed, moving = heads[0][indices[0]], heads[1][indices[1]]
                return indices, register_affine(fixed, moving, seed=self.seed % 2**31 + number)
            except RegistrationError as error:
                failure = error
        raise failure

    def _both_contrasts(
        self, translate: Translate, domains: tuple[str, str], side: int, index: int
    ) -> list[sitk.Image]:
        """A head's scan and its translation, in the order of the domains, as fine as needed."""
        head, finest = (
            self.heads[domains[side]][index],
            min(getattr(self.demons, "spacing_mm", [FINEST_MM])),
        )
        stride = max(1, min(round(finest / head.spacing[2]), len(head.slices) // MIN_SLICES))
        direction = Direction((domains[side],), domains[1 - side])
        translation = translate(direction, head, torch.arange(0, len(head.slices), stride)).numpy()
        spacing = (*head.spacing[:2], stride * head.spacing[2])
        both = [shrink(as_image(v, spacing), finest) for v in (head.slices[::stride], translation)]
        return both[::-1] if side else both


def _key(number: int, slot: int) -> str:
    return f"round{number}-pair{slot}"
