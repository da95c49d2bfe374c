"""Undoing what earlier processing did to a scan's intensities, so that air is at zero again.

A scan as it comes from the scanner passes through untouched.
"""

from dataclasses import replace

import numpy as np

from ugac_med.volume import Volume

SAMPLES = 200_000
WILD_BELOW, WILD_ABOVE = 2, 10  # times the range of the other voxels, beyond that range
MIN_OFFSET = 0.05  # of typical tissue. The noise of many coils can lift air nearly so far
AIR_SPREAD = 0.25  # of typical tissue: the corners lie within it, if they are air
MIN_BACKGROUND = 0.05
MIN_OF_EACH_SIGN = 0.15


def as_magnitude(volume: Volume) -> Volume:
    volume = without_wild_voxels(volume)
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
    warning = f"Voxels far outside the range of the rest got their neighbours' value: {len(wild)}."
    return replace(volume, voxels=mended, warnings=(*volume.warnings, warning))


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
