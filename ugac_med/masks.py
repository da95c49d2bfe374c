"""Filling an outline."""

import numpy as np


def filled(mask: np.ndarray) -> np.ndarray:
    """In each slice of a (Z, Y, X) mask, all that has true elements on its four sides."""
    return _between(mask, axis=1) & _between(mask, axis=2)


def _between(mask: np.ndarray, axis: int) -> np.ndarray:
    side = mask.shape[axis]
    places = np.arange(1, side + 1, dtype=np.int16).reshape(side, *[1] * (mask.ndim - 1 - axis))
    ahead, behind = places, places[::-1].copy()
    last, first = ((mask * each).max(axis, keepdims=True) for each in (ahead, behind))
    return (ahead <= last) & (behind <= first)
