"""What a model keeps of its training scans, for the verdict to hold later scans against."""

from collections.abc import Callable, Iterator, Sequence
from random import Random

import torch

from ugac_med.compute.hardware import Hardware
from ugac_med.data.cache import OnDemand
from ugac_med.data.cohort import Cohort, sample_of
from ugac_med.data.sample import Sample
from ugac_med.direction import Direction
from ugac_med.inference.verdict import seen_among
from ugac_med.inferers.fusion import for_inference
from ugac_med.inferers.runner import Runner
from ugac_med.inferers.tiles import middle_of
from ugac_med.store.model_file import Model

MOST_SAMPLES = 20  # of each domain


def signals_seen(
    model: Model,
    directions: Sequence[Direction],
    cohort: Cohort,
    inferer: Callable,
    hardware: Hardware,
) -> dict[str, dict[str, float]]:
    """By domain, and by direction. One that has learnt from simulations alone gets no entry."""
    real = {name for name in model.domains if next(_samples(cohort, name), None)}
    taught = [direction for direction in directions if real >= {*direction.sources}]
    if not model.for_pictures:
        scans = {name: (each.volume for each in _samples(cohort, name)) for name in sorted(real)}
        domains = {name: seen_among(own, name) for name, own in scans.items()}
        return domains | {str(direction): {} for direction in taught}

    def greatest_sigma(direction: Direction) -> float:
        network = for_inference(model.network(str(direction)), hardware)
        runner = Runner(network, inferer, hardware)
        return max(
            runner.predict(middle_of(torch.tensor(each.voxels)), each.affine).sigma.mean().item()
            for each in _samples(cohort, direction.sources[0])
        )

    return {str(direction): {"sigma": greatest_sigma(direction)} for direction in taught}


def _samples(cohort: Cohort, domain: str) -> Iterator[Sample]:
    """A random few, since names often sort by site. Always the same."""
    paired = OnDemand(sample_of, [person[domain] for person in cohort.paired if domain in person])
    groups = (cohort.unpaired.get(domain, ()), paired)
    places = [(group, index) for group in groups for index in range(len(group))]
    chosen = Random(0).sample(places, min(len(places), MOST_SAMPLES))
    return (group[index] for group, index in chosen)
