"""One range and one perceptually uniform colour map for each kind, over a whole batch."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from PIL import Image

from ugac_med.report.preview import THUMBNAIL_KINDS, Layer

COLOUR_MAPS = {
    "translation": "gray",
    "uncertainty": "inferno",
    "scale": "viridis",
    "shape": "cividis",
    "error": "coolwarm",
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


def batch_scales(scans: Iterable[Mapping[str, Layer]]) -> dict[str, Scale]:
    """Each range is that of the median scan, so that an odd one stands out and dims no other."""
    from matplotlib import colormaps  # slow to import, and a batch may want no report

    scans = list(scans)
    scales = {}
    for kind, name in COLOUR_MAPS.items():
        if layers := [scan[kind] for scan in scans if kind in scan]:
            windows = [layer.window for layer in layers]
            low, high = rounded_range(*np.median(windows, axis=0).tolist())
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
    tiles: Image.Image, layers: Mapping[str, Layer], scales: Mapping[str, Scale], kinds: list[str]
) -> Image.Image:
    """Those of THUMBNAIL_KINDS that the batch has. The input has no unit, and keeps its window."""
    squares = np.hsplit(np.asarray(tiles), len(THUMBNAIL_KINDS))
    painted = [
        scales[kind].paint(np.interp(square, (0, 255), layers[kind].tile_range(kind)))
        if kind in scales and kind in layers
        else np.dstack([square] * 3)  # if blank, it keeps the table's columns of pictures in line
        for kind, square in zip(THUMBNAIL_KINDS, squares, strict=True)
        if kind in kinds or kind == "translation"
    ]
    return Image.fromarray(np.hstack(painted))
