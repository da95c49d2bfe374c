"""Anchors: other people's scans of the target contrast, registered to each training scan."""

import logging
from collections import ChainMap
from collections.abc import Callable, Sequence
from concurrent.futures import as_completed
from functools import lru_cache, partial

import numpy as np
import SimpleITK as sitk
import torch
from torch import Tensor
from tqdm import tqdm

from ugac_med.compute.cores import one_core_each
from ugac_med.compute.ranks import Ranks
from ugac_med.data.cache import Cache, Entry, OnDemand
from ugac_med.data.cohort import Cohort
from ugac_med.data.patches import Example
from ugac_med.data.registration import (
    MIN_SLICES,
    Demons,
    RegistrationError,
    as_image,
    register_affine,
    shrink,
    single_threaded_itk,
    warp,
)
from ugac_med.errors import UserError
from ugac_med.progress import pace

logger = logging.getLogger(__name__)

PARTNERS_TO_TRY = 3
TRANSLATIONS_KEPT = 48  # a head is in two pairs of a round, on average

# The domain, a head's (Z, Y, X) slices and the indices wanted, to those slices translated.
Translate = Callable[[int, Tensor, Tensor], Tensor]


class Anchors:
    """Each scan leads one pair, with a partner from the other domain that is new in each round.

    A registration anchors both scans of its pair. It is stored as soon as it is made, and the pair
    keeps it until a later round brings a new one.
    """

    def __init__(
        self, cohort: Cohort, demons: Demons, cache: Cache, seed: int, ranks: Ranks
    ) -> None:
        self.heads, self.demons, self.cache = cohort.heads, demons, cache
        self.seed, self.ranks = seed, ranks
        self.leaders = [(d, i) for d, heads in enumerate(self.heads) for i in range(len(heads))]

    def examples(self, rounds: dict[int, int]) -> list[Sequence[Example]]:
        """Of each domain. `rounds` has, for each pair, the round that made it."""
        pairs = [self.cache.require(_key(rounds[slot], slot)) for slot in sorted(rounds)]
        self.cache.hold_what_fits(pairs)
        return [OnDemand(partial(self._example, domain), pairs) for domain in (0, 1)]

    def register(
        self, number: int, translate: Translate, go_on: Callable[[], bool]
    ) -> dict[int, int]:
        """Round 0 is affine, and later ones deformable. Gives `number` for each pair that it made.

        The ranks share the pairs, and each asks `go_on` after each of its own.
        """
        contrasts = lru_cache(TRANSLATIONS_KEPT)(partial(self._both_contrasts, translate))
        order = np.random.default_rng([self.seed, number]).permutation(len(self.leaders)).tolist()
        own: dict[int, str | None] = {}
        # Threads will do: ITK and PyTorch both release the interpreter's lock.
        with single_threaded_itk(), one_core_each() as pool:
            jobs = {
                pool.submit(self._pair, number, s, contrasts): s for s in self.ranks.share(order)
            }
            title = "Registering" + (" deformably" if number else "")
            bar = tqdm(as_completed(jobs), title, len(jobs), leave=False, unit="pair", **pace())
            for job in bar:
                own[jobs[job]] = job.result()
                if (number or None in own.values()) and not go_on():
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
            domain, index = self.leaders[slot]
            name = self.heads[domain][index].name
            logger.warning(
                "Dropped the registration of %s, which fits no partner: %s.", name, cause
            )
        logger.info("Round %d registered %d of %d pairs.", number + 1, len(made), len(order))
        return made

    def remove_all_but(self, rounds: dict[int, int]) -> None:
        self.cache.keep_only({_key(number, slot) for slot, number in rounds.items()})

    def _example(self, domain: int, pair: Entry) -> Example:
        return Example(self.heads[domain][pair.about["heads"][domain]], pair[str(domain)])

    def _pair(
        self, number: int, slot: int, contrasts: Callable[[int, int], Sequence[sitk.Image]]
    ) -> str | None:
        """Store the anchors of a pair, or say why there are none."""
        if self.cache.get(_key(number, slot)):
            return None
        try:
            indices, affine = self._find_partner(number, slot)
        except RegistrationError as error:
            return str(error)
        first, second = (heads[index] for heads, index in zip(self.heads, indices, strict=True))
        there, back = affine, affine.GetInverse()
        if number:
            there, back = self.demons(contrasts(0, indices[0]), contrasts(1, indices[1]), affine)
        anchors = {"0": warp(second, first, there), "1": warp(first, second, back)}
        self.cache.put(_key(number, slot), anchors, heads=indices)
        return None

    def _find_partner(self, number: int, slot: int) -> tuple[list[int], sitk.Transform]:
        domain, leader = self.leaders[slot]
        partners = np.random.default_rng([self.seed, number, domain]).permutation(
            len(self.heads[1 - domain])
        )
        for partner in np.roll(partners, -leader)[:PARTNERS_TO_TRY].tolist():
            indices = [partner, leader] if domain else [leader, partner]
            try:
                fixed, moving = self.heads[0][indices[0]], self.heads[1][indices[1]]
                return indices, register_affine(fixed, moving, seed=self.seed % 2**31 + number)
            except RegistrationError as error:
                failure = error
        raise failure

    def _both_contrasts(self, translate: Translate, domain: int, index: int) -> list[sitk.Image]:
        """A head's scan and its translation, in the order of the domains, as fine as needed."""
        head, finest = self.heads[domain][index], min(self.demons.spacing_mm)
        stride = max(1, min(round(finest / head.spacing[2]), len(head.slices) // MIN_SLICES))
        slices = torch.from_numpy(head.slices)
        translation = translate(domain, slices, torch.arange(0, len(slices), stride)).numpy()
        spacing = (*head.spacing[:2], stride * head.spacing[2])
        both = [shrink(as_image(v, spacing), finest) for v in (head.slices[::stride], translation)]
        return both[::-1] if domain else both


def _key(number: int, slot: int) -> str:
    return f"round{number}-pair{slot}"
