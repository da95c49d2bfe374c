"""What the trust signals are on the training scans, for later scans to be held against."""

import math

import torch
from torch import nn

from ugac_med.compute.hardware import Hardware
from ugac_med.data.cohort import Cohort, Head
from ugac_med.inference import trust
from ugac_med.inference.picture_translator import picture_signals
from ugac_med.inferers.slices import SliceInferer
from ugac_med.inferers.tiles import TileInferer, middle_of
from ugac_med.store.model_file import Model

MOST_HEADS = 40  # of each domain


def signals_seen(model: Model, cohort: Cohort, hardware: Hardware) -> list[trust.Signals]:
    networks = [hardware.place(model.network(index)) for index in (0, 1)]
    measure = _of_picture if model.for_pictures else _of_scan
    seen = []
    for index, heads in enumerate(cohort.heads):
        greatest = trust.greatest(
            measure(head, networks[index], networks[1 - index], hardware)
            for head in heads[:: math.ceil(len(heads) / MOST_HEADS)]
        )
        if not model.uncertainty:
            del greatest["sigma"]
        seen.append(greatest)
    return seen


def _of_scan(head: Head, there: nn.Module, back: nn.Module, hardware: Hardware) -> trust.Signals:
    slices = torch.from_numpy(head.slices).float()
    return trust.measure(slices, head.mask, head.spacing[2], there, back, SliceInferer(), hardware)


def _of_picture(head: Head, there: nn.Module, back: nn.Module, hardware: Hardware) -> trust.Signals:
    middle = middle_of(torch.from_numpy(head.slices))
    return picture_signals(middle, TileInferer()(middle, there, hardware), back, hardware)
