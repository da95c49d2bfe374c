"""What the trust signals are on the training scans, for later scans to be held against."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch

from ugac_med.compute.hardware import Hardware
from ugac_med.data.bank import Example
from ugac_med.data.cache import OnDemand
from ugac_med.data.cohort import Cohort
from ugac_med.direction import Direction
from ugac_med.inference import trust
from ugac_med.inference.picture_translator import translator_class
from ugac_med.store.model_file import Model
from ugac_med.targets.pairs import Pairs

MOST_SAMPLES = 40  # for each direction


def signals_seen(
    model: Model,
    directions: Sequence[Direction],
    cohort: Cohort,
    pairs: Pairs,
    inferer: Callable,
    hardware: Hardware,
) -> dict[str, trust.Signals]:
    """A direction that has learnt from simulations alone gets none."""
    seen = {}
    for direction in directions:
        translator = translator_class(model)(model, str(direction), hardware, inferer)
        unpaired = cohort.samples(direction.sources[0]) if len(direction.sources) == 1 else ()
        paired = (
            pairs.examples(direction)
            if not unpaired or cohort.unpaired[direction.sources[0]]
            else ()
        )
        measured = []
        for examples in filter(None, (OnDemand(Example, unpaired), paired)):
            for sample, others, *_ in examples[:: math.ceil(len(examples) / MOST_SAMPLES)]:
                voxels = torch.from_numpy(np.stack([*sample.voxels, *others])).float().nan_to_num()
                measured.append(translator.signals(voxels, sample.spacing[2]))
        if measured:
            seen[str(direction)] = trust.greatest(measured)
            if not model.uncertainty:
                del seen[str(direction)]["sigma"]
    return seen
