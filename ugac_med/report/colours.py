"""One range and one perceptually uniform colour map for each kind, over a whole batch."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from PIL import Image

from ugac_med.report.preview import THUMBNAIL_KINDS, THUMBNAIL_SIDE, Layer

COLOUR_MAPS = {
    "translation": "gray",
    "uncertainty": "inferno",
    "scale": "viridis",
    "shape": "cividis",
}


@dataclass(frozen=True)
class Scale:
    """`colours` is (256, 3) bytes, from `low` to `high`."""

    low: float
    high: float
    colours: np.ndarray

    def paint(self, values: np.ndarray) -> np.ndarray:
        fractions = np.clip((values - self.low) / (self.high - self.low), 0, 1)
        return self.colours[np.rint(255 * fractions).astype(int)]

    def bar(self) -> Image.Image:
        return Image.fromarray(self.colours[None])


def batch_scales(scans: Iterable[Mapping[str, Layer]]) -> dict[str, Scale]:
    """Each range is that of the median scan, so that an odd one stands out and dims no other."""
    from matplotlib import colormaps  # slow to import, and a batch may want no report

    scans = list(scans)
    scales = {}
    for kind, name in COLOUR_MAPS.items():
        if layers := [scan[kind] for scan in scans if kind in scan]:
            lows = [layer.usual[0] if kind == "shape" else layer.code.low for layer in layers]
            highs = [layer.usual[1] for layer in layers]
            low, high = rounded_range(float(np.median(lows)), float(np.median(highs)))
            scales[kind] = Scale(low, high, colormaps[name](np.arange(256), bytes=True)[:, :3])
    return scales


def rounded_range(low: float, high: float) -> tuple[float, float]:
    """A range that is never empty, widened to ends that read well.

    >>> rounded_range(0.0, 0.4312), rounded_range(1.234, 1.96)
    ((0.0, 0.45), (1.2, 2.0))
    """
    span = max(high - low, 1e-3 * abs(high)) or 1.0
    step = 10.0 ** math.floor(math.log10(span)) / 2
    first, last = math.floor(low / step), math.ceil(high / step)
    return float(f"{first * step:.6g}"), float(f"{max(last, first + 1) * step:.6g}")


def thumbnail(
    tiles: Image.Image, layers: Mapping[str, Layer], scales: Mapping[str, Scale]
) -> Image.Image:
    """The input, the translation and σ. The input has no unit, so it keeps its own window."""
    kinds = [kind for kind in THUMBNAIL_KINDS if kind in layers]
    painted = [
        scales[kind].paint(layers[kind].code.decode(codes))
        if kind in scales
        else np.dstack([codes] * 3)
        for kind, codes in zip(kinds, np.hsplit(np.asarray(tiles), len(kinds)), strict=True)
    ]
    if "source" not in layers:  # a blank keeps the table's columns of pictures in line
        painted.insert(0, np.zeros((THUMBNAIL_SIDE, THUMBNAIL_SIDE, 3), np.uint8))
    return Image.fromarray(np.hstack(painted))
