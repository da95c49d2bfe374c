"""How a model knows a scan that it was trained on, by nothing that names or shows a person."""

from collections.abc import Iterable
from itertools import combinations, permutations

import numpy as np

from ugac_med.volume import Volume

CYCLES, SPAN_MM = np.arange(3, 18), 200  # coarser than noise, and finer than what all heads share
BITS = 256
# A resampled copy differed in up to 8 bits, other real scans in 74 or more, and phantoms in 13.
MOST_DIFFERING = 10


def fingerprint(volume: Volume) -> str:
    """Which of two waves of like length is the stronger in it, for 256 pairs of them.

    That outlasts a new name, format, voxel type, scale, margin of air or order of the axes.
    """
    spectrum: np.ndarray = volume.voxels - volume.voxels.min()
    for mm in volume.spacing:  # each turn moves one axis to the end, as cosines and sines
        angles = 2 * np.pi * np.outer(np.arange(len(spectrum)) * mm, CYCLES / SPAN_MM)
        waves = np.hstack([np.cos(angles), np.sin(angles)]).astype(np.float32)
        spectrum = np.tensordot(spectrum, waves, (0, 0))
    count = len(CYCLES)
    # A sum over both kinds of wave and every order of the axes ignores shifts, flips and turns.
    power = np.square(spectrum, dtype=np.float64).reshape((2, count) * 3).sum(axis=(0, 2, 4))
    power = np.sum([power.transpose(order) for order in permutations(range(3))], axis=0)
    triples = np.array(list(combinations(range(count), 3)))
    by_length = triples[np.argsort(np.square(CYCLES[triples]).sum(axis=1), kind="stable")]
    return np.packbits(np.diff(power[tuple(by_length[-BITS - 1 :].T)]) > 0).tobytes().hex()


def is_among(scan: str, known: Iterable[str]) -> bool:
    """Of fingerprints. Rounding a scan's values flips a few bits, so equality would not do."""
    return any((int(scan, 16) ^ int(each, 16)).bit_count() <= MOST_DIFFERING for each in known)
