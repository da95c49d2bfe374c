"""Stacks as text for static/voxels.js, with as many of their voxels as fit."""

import base64
import zlib
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ugac_med.report import grid
from ugac_med.report.ladder import Ladder

MAX_VOXELS = 12_000_000  # of a stack, which bounds the time and a browser's memory
TRIED_SLICES = 8
GROWTH = 0.87  # bytes go with voxels to this power: neighbours further apart differ more
AIM = 0.94  # of the room, since the trial is off by a few per cent


class Coded(NamedTuple):
    stack: np.ndarray
    ladder: Ladder


def pack_within(
    layers: Mapping[str, Coded], lattice: grid.Lattice, frame: grid.Frame, room: float
) -> tuple[grid.Lattice, dict[str, str]]:
    """The part of the lattice that fits in so many bytes, and each layer's text on it."""

    def scaled(kept: grid.Lattice, size: float) -> grid.Lattice:
        voxels = grid.count(kept) * (AIM * room / size) ** (1 / GROWTH)
        return grid.thinned(lattice, frame, min(voxels, MAX_VOXELS))

    kept = grid.thinned(lattice, frame, MAX_VOXELS)
    if grid.count(kept) * len(layers) > room:
        for _ in range(2):
            kept = scaled(kept, _foreseen_size(layers, kept))
    while True:
        texts = {kind: pack(layer, kept) for kind, layer in layers.items()}
        if (size := sum(map(len, texts.values()))) <= room:
            return kept, texts
        kept = scaled(kept, size)


def pack(layer: Coded, lattice: grid.Lattice) -> str:
    """Without loss: each byte's difference from what its neighbours foretell, deflated.

    The forecast is that of JPEG-LS. A page opened from disk may not fetch a file, nor read the
    pixels of one, so the bytes travel as text in a script.
    """
    packer = zlib.compressobj(1, strategy=zlib.Z_RLE)
    parts = []
    for plane in grid.picked(layer.stack, lattice):
        codes = np.zeros(np.add(plane.shape, 1), np.uint8)
        codes[1:, 1:] = layer.ladder.encode(plane)
        left, above, corner = codes[1:, :-1], codes[:-1, 1:], codes[:-1, :-1]
        between = np.minimum(np.maximum(corner, np.minimum(left, above)), np.maximum(left, above))
        parts.append(packer.compress((codes[1:, 1:] - (left + above - between)).tobytes()))
    return base64.b64encode(b"".join([*parts, packer.flush()])).decode()


def _foreseen_size(layers: Mapping[str, Coded], lattice: grid.Lattice) -> float:
    slices = grid.evenly(lattice[0], min(TRIED_SLICES, len(lattice[0])))
    tried = sum(len(pack(layer, (slices, *lattice[1:]))) for layer in layers.values())
    return tried * len(lattice[0]) / len(slices)
