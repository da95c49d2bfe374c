"""Anchors: other people's scans of the target contrast, registered to each training scan."""

import logging
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk
import torch
from torch import Tensor
from tqdm import tqdm

from ugac_med.data.cohort import Cohort
from ugac_med.data.patches import Example
from ugac_med.data.registration import (
    MIN_SLICES,
    Demons,
    RegistrationError,
    as_image,
    one_thread_each,
    register_affine,
    shrink,
    warp,
)
from ugac_med.errors import UserError
from ugac_med.inference import storage
from ugac_med.io.atomic import remove
from ugac_med.training.progress import pace

logger = logging.getLogger(__name__)

FORMAT = 1
PARTNERS_TO_TRY = 3

# The domain, a head's (Z, Y, X) slices and the indices wanted, to those slices translated.
Translate = Callable[[int, Tensor, Tensor], Tensor]


class Anchors:
    """Each scan leads one pair, with a partner from the other domain that is new in each round.

    A registration anchors both scans of its pair. It is stored as soon as it is made, and the pair
    keeps it until a later round brings a new one.
    """

    def __init__(self, cohort: Cohort, demons: Demons, folder: Path, seed: int) -> None:
        self.heads, self.demons, self.folder, self.seed = cohort.heads, demons, folder, seed
        self.leaders = [(d, i) for d, heads in enumerate(self.heads) for i in range(len(heads))]
        self.pairs: dict[int, dict[str, Any]] = {}

    @property
    def rounds(self) -> dict[int, int]:
        """For each pair, the round that made it: all that a checkpoint needs to hold."""
        return {slot: pair["round"] for slot, pair in self.pairs.items()}

    def restore(self, rounds: dict[int, int]) -> None:
        self.pairs = {slot: self._load(number, slot) for slot, number in rounds.items()}

    def examples(self) -> list[list[Example]]:
        pairs = [self.pairs[slot] for slot in sorted(self.pairs)]
        return [
            [Example(heads[pair["heads"][d]], pair["anchors"][d].numpy()) for pair in pairs]
            for d, heads in enumerate(self.heads)
        ]

    def renew(self, number: int, translate: Translate, go_on: Callable[[], bool]) -> None:
        """Round 0 is affine, and later ones deformable. `go_on` is asked after each pair."""
        contrasts = cache(lambda domain, index: self._both_contrasts(domain, index, translate))
        order = np.random.default_rng([self.seed, number]).permutation(len(self.leaders)).tolist()
        failures, done = [], 0
        with _one_core_each() as pool:
            jobs = {pool.submit(self._pair, number, slot, contrasts): slot for slot in order}
            title = "Registering" + (" deformably" if number else "")
            bar = tqdm(as_completed(jobs), title, len(jobs), leave=False, unit="pair", **pace())
            for job in bar:
                done += 1
                try:
                    self.pairs[jobs[job]] = job.result()
                except RegistrationError as error:
                    domain, index = self.leaders[jobs[job]]
                    failures.append((self.heads[domain][index].name, error))
                if self.pairs and not go_on():
                    break
        if not self.pairs:
            raise UserError(
                f"No two scans could be registered ({failures[0][1]}), so anchoring is impossible. "
                "Check that both domains show the same part of the head, or use --recipe ugac."
            )
        for name, cause in failures:
            logger.warning(
                "Dropped the registration of %s, which fits no partner: %s.", name, cause
            )
        logger.info(
            "Round %d registered %d of %d pairs.", number + 1, done - len(failures), len(jobs)
        )

    def remove_unused_files(self) -> None:
        used = {self._path(number, slot) for slot, number in self.rounds.items()}
        for path in set(self.folder.glob("*")) - used:
            remove(path)

    def _pair(
        self, number: int, slot: int, contrasts: Callable[[int, int], Sequence[sitk.Image]]
    ) -> dict[str, Any]:
        if self._path(number, slot).exists():
            return self._load(number, slot)
        indices, affine = self._find_partner(number, slot)
        first, second = (heads[index] for heads, index in zip(self.heads, indices, strict=True))
        there, back = affine, affine.GetInverse()
        if number:
            there, back = self.demons(contrasts(0, indices[0]), contrasts(1, indices[1]), affine)
        anchors = [warp(second, first, there), warp(first, second, back)]
        pair = {"round": number, "heads": indices, "anchors": list(map(torch.from_numpy, anchors))}
        storage.save(pair, self._path(number, slot), "anchor", FORMAT)
        return pair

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

    def _both_contrasts(self, domain: int, index: int, translate: Translate) -> list[sitk.Image]:
        """A head's scan and its translation, in the order of the domains, as fine as needed."""
        head, finest = self.heads[domain][index], min(self.demons.spacing_mm)
        stride = max(1, min(round(finest / head.spacing[2]), len(head.slices) // MIN_SLICES))
        slices = torch.from_numpy(head.slices)
        translation = translate(domain, slices, torch.arange(0, len(slices), stride)).numpy()
        spacing = (*head.spacing[:2], stride * head.spacing[2])
        both = [shrink(as_image(v, spacing), finest) for v in (head.slices[::stride], translation)]
        return both[::-1] if domain else both

    def _load(self, number: int, slot: int) -> dict[str, Any]:
        return storage.load(self._path(number, slot), "anchor", FORMAT)

    def _path(self, number: int, slot: int) -> Path:
        return self.folder / f"round{number}-pair{slot}.pt"


@contextmanager
def _one_core_each() -> Iterator[ThreadPoolExecutor]:
    """Threads will do: ITK and PyTorch both release the interpreter's lock."""
    cores = torch.get_num_threads()
    torch.set_num_threads(1)
    with one_thread_each():
        pool = ThreadPoolExecutor(cores)
        try:
            yield pool
        finally:
            pool.shutdown(cancel_futures=True)
            torch.set_num_threads(cores)
