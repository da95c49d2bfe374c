"""A byte for each voxel, which gives its value back within 2 %.

The bytes count rungs that lie nearly 4 % apart, on either side of zero. What is too near zero, or
past the last rung, gets a bound instead of a value.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, zip_longest
from typing import NamedTuple

import numpy as np

TOLERANCE = 0.019  # a cell of the table adds up to 0.05 %
CELL_BITS = 12  # of a float32, left out when it is looked up
CELLS = 1 << (31 - CELL_BITS)  # for each sign
FLOOR = 1 / 32  # of the window. Below it lies the noise of the air, which would fill the page.
WIDEST_STEP = 1 / 40  # of the window, so that one far from zero keeps its shades
RUNGS = 252  # four bytes are left for NaN, the floor and the two ends
NO_VALUE = "outside it"


class Rung(NamedTuple):
    """The magnitudes from `start` to `end` are all within the tolerance of `value`."""

    start: float
    value: float
    end: float


@dataclass(frozen=True)
class Ladder:
    """Each byte has a value to paint and a label to read. `table` has a byte for each cell."""

    values: list[float]
    labels: list[str]
    table: np.ndarray

    @classmethod
    def over(cls, least: float, most: float, window: tuple[float, float]) -> "Ladder":
        """For voxels from `least` to `most`, of which those in `window` matter to the eye."""
        low, high = window
        width = high - low or abs(high) or 1.0
        floor = float(f"{FLOOR * width:.2g}")
        climbs = (
            _climb(max(floor, -most), -least, -high, -low, width),
            _climb(max(floor, least), most, low, high, width),
        )
        # Taking turns, so that an outlier on one side leaves the other its half.
        turns = (each for pair in zip_longest(*climbs) for each in enumerate(pair) if each[1])
        below: list[Rung] = []
        above: list[Rung] = []
        for side, rung in islice(turns, RUNGS):
            (below, above)[side].append(rung)

        lowest, highest = (rungs[-1].value if rungs else floor for rungs in (below, above))
        negative = [-rung.value for rung in reversed(below)]
        positive = [rung.value for rung in above]
        labels = [
            *(NO_VALUE, f"< {-lowest:g}"),
            *(f"≈ {value:g}" for value in negative),
            f"within ±{floor:g}" if below else f"< {floor:g}",
            *(f"≈ {value:g}" for value in positive),
            f"> {highest:g}",
        ]
        zero = 2 + len(below)
        table = np.concatenate([_half(above, zero, 1), _half(below, zero, -1)])
        return cls([least, -lowest, *negative, 0.0, *positive, highest], labels, table)

    def encode(self, voxels: np.ndarray) -> np.ndarray:
        """A look-up by the leading bits, which is several times as fast as a logarithm."""
        cells = np.asarray(voxels, np.float32).view(np.uint32) >> CELL_BITS
        return self.table.take(cells)


def _climb(start: float, last: float, low: float, high: float, width: float) -> Iterator[Rung]:
    """Values have few digits, so that the label is the value and adds no error of its own."""
    while start <= last:
        reach = TOLERANCE * start
        if low <= start <= high:
            reach = max(min(reach, WIDEST_STEP * width / 2), start / 1000)
        unit = 10.0 ** math.floor(math.log10(reach / 1.8))
        value = float(f"{math.floor((start + reach) / unit) * unit:.6g}")
        yield Rung(start, value, value + reach)
        start = value + reach


def _half(rungs: list[Rung], zero: int, sign: int) -> np.ndarray:
    """The table for one sign."""
    edges = [*(rung.start for rung in rungs), *(rung.end for rung in rungs[-1:])]
    cells = np.array(edges, np.float64).clip(max=np.finfo(np.float32).max).astype(np.float32)
    firsts = cells.view(np.uint32).astype(int) >> CELL_BITS
    firsts[-1:] += 1  # the last rung keeps all of its last cell
    codes = (zero + sign * np.arange(len(edges) + 1)).astype(np.uint8)
    half = np.repeat(codes, np.diff([0, *firsts, CELLS]))
    half[int(np.float32(np.inf).view(np.uint32)) >> CELL_BITS :] = 0
    return half
