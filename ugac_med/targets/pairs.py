"""True pairs: each person's scans, registered rigidly and brought to each other's grids."""

from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import permutations

import numpy as np
from tqdm import tqdm

from ugac_med.compute.cores import one_core_each
from ugac_med.compute.ranks import Ranks
from ugac_med.data.alignment import RegistrationError, find_motion, onto
from ugac_med.data.bank import Example
from ugac_med.data.cache import Cache, Entry, OnDemand
from ugac_med.data.cohort import refuse, sample_of
from ugac_med.direction import Direction
from ugac_med.progress import pace

Person = Mapping[str, Entry]


class Pairs:
    """Raises UserError, naming all the people whose scans do not register."""

    def __init__(self, people: Sequence[Person], cache: Cache, ranks: Ranks) -> None:
        self.people, self.cache = people, cache
        own = ranks.share(people)
        with one_core_each() as pool:
            done = tqdm(
                pool.map(self._register, own), "Registering pairs", len(own), delay=5, **pace()
            )
            failures = dict(zip(map(_key, own), done, strict=True))
        refuse(sorted(filter(None, ChainMap(*ranks.gather(failures)).values())))

    def examples(self, direction: Direction) -> Sequence[Example]:
        first, *rest = names = (*direction.sources, direction.target)

        def example(person: Person) -> Example:
            sample, aligned = sample_of(person[first]), self.cache.require(_key(person))
            *others, target = arrays = [aligned[f"{name}-on-{first}"] for name in rest]
            shared = np.all([np.isfinite(array[*sample.centres.T]) for array in arrays], axis=0)
            centres = sample.centres[shared] if shared.any() else sample.centres
            return Example(replace(sample, centres=centres), tuple(others), target)

        return OnDemand(example, [person for person in self.people if person.keys() >= {*names}])

    def _register(self, person: Person) -> str | None:
        """Store each scan on the grid of each other, or say why not."""
        if self.cache.get(_key(person)):
            return None
        volumes = {domain: sample_of(entry).volume for domain, entry in person.items()}
        first, *others = person
        motions = {first: np.eye(4)}
        for domain in others:
            try:
                motions[domain] = find_motion(volumes[domain], volumes[first])
            except RegistrationError as error:
                names = " and ".join(person[each].about["name"] for each in (first, domain))
                return f"The pair {names} does not register: {error}."
        arrays = {
            f"{moving}-on-{fixed}": onto(
                volumes[moving], volumes[fixed], motions[moving] @ np.linalg.inv(motions[fixed])
            ).T.astype(np.float16)
            for moving, fixed in permutations(person, 2)
        }
        self.cache.put(_key(person), arrays)
        return None


def _key(person: Person) -> str:
    return "-".join(entry.about["digest"][:16] for entry in person.values())
