"""True pairs: each person's scans, registered rigidly and brought to each other's grids."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import chain, permutations
from typing import TypeVar

import numpy as np
from tqdm import tqdm

from ugac_med.compute.cores import one_core_each
from ugac_med.compute.ranks import Ranks
from ugac_med.data.alignment import RegistrationError, find_motion, onto
from ugac_med.data.bank import Example
from ugac_med.data.cache import Cache, Entry, OnDemand
from ugac_med.data.cohort import refuse, sample_of
from ugac_med.data.sample import Sample
from ugac_med.direction import Direction
from ugac_med.errors import ScanError
from ugac_med.progress import pace

Person = Mapping[str, Entry]
Item = TypeVar("Item")


def prepare_all(people: Sequence[Item], prepare: Callable[[Item], None], ranks: Ranks) -> None:
    """On all cores and ranks. Raises UserError, naming everyone whose scans do not fit."""

    def problem(person: Item) -> str:
        try:
            prepare(person)
        except ScanError as error:
            return str(error)
        return ""

    own = ranks.share(people)
    with one_core_each() as pool:
        problems = list(tqdm(pool.map(problem, own), "Aligning", len(own), delay=5, **pace()))
    refuse(sorted(filter(None, chain(*ranks.gather(problems)))))


def motions_of(scans: Mapping[str, Sample]) -> dict[str, np.ndarray]:
    """From the world of a person's first scan to that of each. Raises ScanError."""
    (name, first), *others = scans.items()
    motions = {name: np.eye(4)}
    for name, other in others:
        try:
            motions[name] = find_motion(other.volume, first.volume)
        except RegistrationError as error:
            names = f"{first.name} and {other.name}"
            raise ScanError(f"The pair {names} does not register: {error}.") from error
    return motions


class Pairs:
    def __init__(self, people: Sequence[Person], cache: Cache, ranks: Ranks) -> None:
        self.people, self.cache = people, cache
        prepare_all(people, self._register, ranks)

    def examples(self, direction: Direction) -> Sequence[Example]:
        first, *rest = names = (*direction.sources, direction.target)

        def example(person: Person) -> Example:
            sample, aligned = sample_of(person[first]), self.cache.require(_key(person))
            *others, target = arrays = [aligned[f"{name}-on-{first}"] for name in rest]
            shared = np.all([np.isfinite(array[*sample.centres.T]) for array in arrays], axis=0)
            centres = sample.centres[shared] if shared.any() else sample.centres
            return Example(replace(sample, centres=centres), tuple(others), target)

        return OnDemand(example, [person for person in self.people if person.keys() >= {*names}])

    def _register(self, person: Person) -> None:
        """Store each scan on the grid of each other."""
        if self.cache.get(_key(person)):
            return
        scans = {domain: sample_of(entry) for domain, entry in person.items()}
        volumes, motions = {d: scan.volume for d, scan in scans.items()}, motions_of(scans)
        arrays = {
            f"{moving}-on-{fixed}": onto(
                volumes[moving], volumes[fixed], motions[moving] @ np.linalg.inv(motions[fixed])
            ).T.astype(np.float16)
            for moving, fixed in permutations(person, 2)
        }
        self.cache.put(_key(person), arrays)


def _key(person: Person) -> str:
    return "-".join(entry.about["digest"][:16] for entry in person.values())
