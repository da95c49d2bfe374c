"""Undoing what earlier processing did to a scan's intensities, so that air is at zero again.

A scan as it comes from the scanner passes through untouched.
"""

from dataclasses import replace

import numpy as np

from ugac_med.findings import Kind
from ugac_med.volume import Volume

SAMPLES = 200_000
WILD_BELOW, WILD_ABOVE = 2, 10  # times the range of the other voxels, beyond that range
MIN_OFFSET = 0.05  # of typical tissue. The noise of many coils can lift air nearly so far
AIR_SPREAD = 0.25  # of typical tissue: the corners lie within it, if they are air
MIN_BACKGROUND = 0.05
MIN_OF_EACH_SIGN = 0.15
MIN_PADDING = 0.002  # of the voxels. Fewer are wild voxels
SYMMETRY = 0.1  # of the range: overflowed numbers reach as far below zero as above it

WILD = Kind(
    "wild_voxels",
    "warning",
    "Voxels far outside the range of the rest got their neighbours' value: {count}.",
)
PADDED = Kind("padded", "warning", "It is padded with {value:g}, which was taken for air.")
OVERFLOWED = Kind(
    "overflowed", "warning", "Its brightest voxels had overflowed to below zero, and were restored."
)


def as_magnitude(volume: Volume) -> Volume:
    volume = without_wild_voxels(_without_padding(_without_overflow(volume)))
    voxels, sample = volume.voxels, _sample(volume.voxels)
    if _is_centred_in_a_mask(sample):
        # The mask has cut the air away, so the darkest that is left stands in for it.
        zero = np.quantile(sample[sample != 0], 1e-4)
        return volume.with_voxels(np.where(voxels == 0, 0, (voxels - zero).clip(0)))
    zero = _offset(sample)
    return volume.with_voxels((voxels - zero).clip(0)) if zero else volume


def without_wild_voxels(volume: Volume) -> Volume:
    """Each gets the median of its neighbours. Resampling would smear it over them."""
    voxels = volume.voxels
    low, high = np.quantile(_sample(voxels), [0.001, 0.999]).tolist()
    least, most = low - WILD_BELOW * (high - low), high + WILD_ABOVE * (high - low)
    if low == high or (least <= voxels.min() and voxels.max() <= most):
        return volume
    wild = np.argwhere((voxels < least) | (voxels > most))
    around = wild[:, None] + np.argwhere(np.ones((3, 3, 3))) - 1
    values = voxels[tuple(around.clip(0, np.subtract(voxels.shape, 1)).T)]
    mended = voxels.copy(order="K")
    mended[tuple(wild.T)] = np.ma.median(np.ma.masked_outside(values, least, most), 0).filled(low)
    return _mended(volume, mended, WILD(count=len(wild)))


def _without_overflow(volume: Volume) -> Volume:
    """Unsigned numbers that were stored as signed. Restoring them makes it smoother."""
    voxels = volume.voxels
    low, high = float(voxels.min()), float(voxels.max())
    if abs(low + high) >= SYMMETRY * (high - low):
        return volume
    restored = np.where(voxels < 0, voxels + 2 * max(-low, high), voxels)
    before, after = (np.abs(np.diff(each, axis=0)).sum() for each in (voxels, restored))
    return _mended(volume, restored, OVERFLOWED()) if after < before else volume


def _without_padding(volume: Volume) -> Volume:
    """One value in the corners, far from all others, marks what was not reconstructed."""
    sample = _sample(volume.voxels)
    value = np.quantile(sample[np.ix_([0, -1], [0, -1])], 0.5, method="lower")
    rest = sample[sample != value]
    if value == 0 or not 0 < len(rest) <= (1 - MIN_PADDING) * sample.size:
        return volume
    floor, air, typical, top = np.quantile(rest, [0.001, 0.05, 0.75, 0.999])
    # The background of a stripped brain's z-scores is such a value too, but it is the true zero.
    has_air = max(-floor, air) < AIR_SPREAD * typical
    is_below = value < min(floor, 0) - (MIN_OFFSET * typical if has_air else typical - floor)
    if not (is_below or value > 2 * top - floor):
        return volume
    return _mended(volume, np.where(volume.voxels == value, 0, volume.voxels), PADDED(value=value))


def _mended(volume: Volume, voxels: np.ndarray, finding: str) -> Volume:
    return replace(volume.with_voxels(voxels), warnings=(*volume.warnings, finding))


def _sample(voxels: np.ndarray) -> np.ndarray:
    """Taken along the axes, so that it does not depend on the order in memory."""
    step = max(round((voxels.size / SAMPLES) ** (1 / 3)), 1)
    return voxels[::step, ::step, ::step].astype(np.float64)


def _is_centred_in_a_mask(sample: np.ndarray) -> bool:
    """As z-scores are, where the background was left at 0."""
    inside = sample[sample != 0]
    if not 0 < len(inside) <= (1 - MIN_BACKGROUND) * sample.size:
        return False
    low, high = np.quantile(inside, [MIN_OF_EACH_SIGN, 1 - MIN_OF_EACH_SIGN])
    # Interpolation also leaves values below zero around a head, but small ones.
    return bool(high > 0 and low < -0.4 * high)


def _offset(sample: np.ndarray) -> float:
    """Where the scanner's zero now lies, or 0 if it has not moved."""
    floor, air, more_air = np.quantile(sample, [1e-4, 0.1, 0.2]).tolist()
    bright = sample[sample > sample.mean()]
    if not bright.size:
        return 0.0
    if air == more_air and np.mean(sample < air) < 0.05:
        floor = air  # a masked background. Below it lies only interpolation's overshoot
    tissue = float(np.median(bright)) - floor
    has_moved = floor > MIN_OFFSET * tissue or air < -MIN_OFFSET * tissue
    corners = float(np.median(sample[np.ix_([0, -1], [0, -1], [0, -1])]))
    return floor if has_moved and corners - floor < AIR_SPREAD * tissue else 0.0
