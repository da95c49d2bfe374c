"""What the trust signals are on the training scans, for later scans to be held against."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain, islice, zip_longest
from random import Random
from typing import TypeVar

import numpy as np
import torch

from ugac_med.compute.hardware import Hardware
from ugac_med.data.bank import Example
from ugac_med.data.cache import OnDemand
from ugac_med.data.cohort import Cohort, sample_of
from ugac_med.direction import Direction
from ugac_med.inference.picture_translator import translator_class
from ugac_med.inference.signals import Signals
from ugac_med.inference.trust import seen_among
from ugac_med.store.model_file import Model
from ugac_med.targets.pairs import Pairs

MOST_SAMPLES = 20  # for each direction
MOST_CANDIDATES = 200  # of the unpaired scans, and of the pairs

Item = TypeVar("Item")


def signals_seen(
    model: Model,
    directions: Sequence[Direction],
    cohort: Cohort,
    pairs: Pairs,
    inferer: Callable,
    hardware: Hardware,
) -> dict[str, Signals]:
    """A direction that has learnt from simulations alone gets none."""
    seen = {}
    for direction in directions:
        translator = translator_class(model)(model, str(direction), hardware, inferer)
        examples = _examples(direction, cohort, pairs)
        spacings = [each().sample.spacing for each in examples]
        measured = []
        for sample, others, *_ in (each() for each in of_every_kind(examples, spacings)):
            voxels = torch.from_numpy(np.stack([*sample.voxels, *others])).float().nan_to_num()
            measured.append(translator.signals(voxels, sample.affine))
        if measured:
            seen[str(direction)] = seen_among(measured, direction.sources)
    return seen


def of_every_kind(items: Sequence[Item], spacings: Sequence[Sequence[float]]) -> list[Item]:
    """MOST_SAMPLES of them. Thin and thick slices take turns, so that a rare protocol shows."""
    kinds = defaultdict(list)
    for item, spacing in zip(items, spacings, strict=True):
        kinds[round(math.log2(max(spacing)))].append(item)
    turns = chain.from_iterable(zip_longest(*(_shuffled(own) for own in kinds.values())))
    return list(islice((each for each in turns if each is not None), MOST_SAMPLES))


def _examples(direction: Direction, cohort: Cohort, pairs: Pairs) -> list[Callable[[], Example]]:
    """Each is made when it is called, so that few files are open at a time."""
    first, *others = direction.sources
    groups: list[Sequence[Example]] = []
    if not others:
        paired = [person[first] for person in cohort.paired if first in person]
        scans = (cohort.unpaired[first], OnDemand(sample_of, paired))
        groups = [OnDemand(Example, own) for own in scans]
    elif pairs.examples(direction):
        # The signals need no target, so people who lack it count too.
        inputs = pairs.examples(Direction(direction.sources[:-1], others[-1]))
        groups = [OnDemand(lambda own: Example(own.sample, (*own.others, own.target)), inputs)]
    return [
        partial(own.__getitem__, index)
        for own in groups
        for index in _shuffled(range(len(own)))[:MOST_CANDIDATES]
    ]


def _shuffled(items: Sequence[Item]) -> list[Item]:
    """Always in the same way. Names often sort by site."""
    return Random(0).sample(items, len(items))
