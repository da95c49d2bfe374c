"""Mending slices that were lost, or that are darker or brighter than their neighbours."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy import ndimage

from ugac_med.findings import Kind
from ugac_med.volume import Volume

PIXELS = 64  # along each side of a slice, that are compared
SPARSE = 7  # among those pixels, for the level of the tissue
LEAST_TISSUE = 0.3  # of that in the fullest slice, for a slice to be compared at all
WIDEST_GAP_MM = 3.0  # of lost slices that their neighbours can stand in for
# In brightness, of the typical slice and of any one. They double at DOUBLING_MM, since thick slices
# differ more by their anatomy. Thin slices of the corpus reach 0.013 and 0.14.
TYPICAL_JUMP, ANY_JUMP, DOUBLING_MM = 0.03, 0.18, 5
DEEPEST_JUMP = 0.45  # that can be mended, where most slices jump
BLANK = 0.1  # of the tissue in the slices around it
FEWEST_SLICES, FEWEST_PIXELS = 5, 300
TRUST = 0.03  # in the brightness as it is, which keeps slow changes along the stack

_FILLED = "Slices that are blank were filled in from their neighbours: {slices}, counted from 1."
FILLED = Kind("blank_slices", "warning", _FILLED)
GUESSED = Kind("lost_slices", "review", _FILLED + " That is {mm:.0f} mm of guessed anatomy.")
_LEVELLED = "Its slices differed in brightness by up to {jump:.0%}, and were levelled."
LEVELLED = Kind("banded", "warning", _LEVELLED)
STILL_BANDED = Kind("deep_bands", "review", _LEVELLED + " So much leaves wide bands behind.")


def with_sound_slices(volume: Volume) -> Volume:
    """Of a magnitude image. The header may not say along which axis it was acquired."""
    some = _thinned(volume, 2)
    if np.quantile(some, 0.02) < -0.25 * _tissue_level(some):  # signed values have no gain
        return volume
    for axis in range(3):
        slices = _thinned(volume, axis)
        whole = _filled(volume, axis, slices)
        volume = _levelled(whole, axis, slices if whole is volume else _thinned(whole, axis))
    return volume


def _filled(volume: Volume, axis: int, slices: np.ndarray) -> Volume:
    tissue = (slices > 0.5 * _tissue_level(slices)).sum(axis=1)
    is_blank = (np.ptp(slices, axis=1) == 0) | (tissue < BLANK * ndimage.grey_closing(tissue, 5))
    sound, mended, widest = np.flatnonzero(~is_blank).tolist(), volume.voxels, 0
    lost: list[int] = []
    for below, above in pairwise(sound):
        if above - below > 1 and tissue[[below, above]].min() > LEAST_TISSUE * tissue.max():
            mended = mended if lost else mended.copy("K")
            stack = np.moveaxis(mended, axis, 0)
            stack[below : above + 1] = np.linspace(stack[below], stack[above], above - below + 1)
            lost += range(below + 2, above + 1)
            widest = max(widest, above - below - 1)
    if not lost:
        return volume
    mm = widest * volume.spacing[axis]
    found = (GUESSED if mm > WIDEST_GAP_MM else FILLED)(slices=", ".join(map(str, lost)), mm=mm)
    return replace(volume, voxels=mended, warnings=(*volume.warnings, found))


def _levelled(volume: Volume, axis: int, slices: np.ndarray) -> Volume:
    jumps, tissue = _jumps(slices)
    jumps -= ndimage.gaussian_filter1d(jumps, 2)  # what changes slowly is anatomy
    sizes = np.abs(jumps[tissue > LEAST_TISSUE * tissue.max()])
    limit = 1 + volume.spacing[axis] / DOUBLING_MM
    is_even = len(sizes) < FEWEST_SLICES or (
        np.median(sizes) < TYPICAL_JUMP * limit and sizes.max() < ANY_JUMP * limit
    )
    if is_even:
        return volume
    # The gains whose own jumps are these, by least squares.
    same = np.eye(len(jumps))
    jump_of = (same - (np.eye(len(jumps), k=1) + np.eye(len(jumps), k=-1)) / 2)[tissue > 0]
    gains = np.linalg.solve(jump_of.T @ jump_of + TRUST * same, jump_of.T @ jumps[tissue > 0])
    factors = np.expand_dims(np.exp(-gains), tuple({0, 1, 2} - {axis})).astype(np.float32)
    jump = float(1 - np.exp(-sizes.max()))
    is_deep = jump > DEEPEST_JUMP and np.median(sizes) > TYPICAL_JUMP * limit
    warning = (STILL_BANDED if is_deep else LEVELLED)(jump=jump)
    return replace(volume, voxels=volume.voxels * factors, warnings=(*volume.warnings, warning))


def _jumps(slices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The typical logarithm of each slice's tissue over its neighbours', and its pixels."""
    logs = np.log(np.where(slices > 0.5 * _tissue_level(slices), slices, np.nan))
    logs = np.pad(logs, ((1, 1), (0, 0)), constant_values=np.nan)
    excess = logs[1:-1] - (logs[:-2] + logs[2:]) / 2
    tissue = np.isfinite(excess).sum(axis=1)
    tissue[tissue < FEWEST_PIXELS] = 0
    jumps = np.zeros(len(slices))
    jumps[tissue > 0] = [np.median(row[np.isfinite(row)]) for row in excess[tissue > 0]]
    return jumps, tissue


def _thinned(volume: Volume, axis: int) -> np.ndarray:
    """(slices, some pixels)."""
    stack = np.moveaxis(volume.voxels, axis, 0)
    rows, columns = (max(side // PIXELS, 1) for side in stack.shape[1:])
    return stack[:, ::rows, ::columns].reshape(len(stack), -1)


def _tissue_level(values: np.ndarray) -> float:
    values = values[:, ::SPARSE]
    return max(float(np.median(values[values >= min(values.mean(), values.max())])), 0)
