"""What the trust signals are on the training scans, for later scans to be held against."""

import math

import torch

from ugac_med.data.cohort import Cohort
from ugac_med.inference import trust
from ugac_med.inference.model_file import Model
from ugac_med.inference.slices import SliceInferer
from ugac_med.model.hardware import Hardware

MOST_HEADS = 40  # of each domain


def signals_seen(model: Model, cohort: Cohort, hardware: Hardware) -> list[trust.Signals]:
    networks = [hardware.place(model.network(index)) for index in (0, 1)]
    seen = []
    for index, heads in enumerate(cohort.heads):
        way = (networks[index], networks[1 - index], SliceInferer(), hardware)
        greatest = trust.greatest(
            trust.measure(torch.from_numpy(head.slices).float(), head.mask, head.spacing[2], *way)
            for head in heads[:: math.ceil(len(heads) / MOST_HEADS)]
        )
        if not model.uncertainty:
            del greatest["sigma"]
        seen.append(greatest)
    return seen
