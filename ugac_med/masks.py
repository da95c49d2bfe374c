"""Filling an outline."""

import numpy as np


def filled(mask: np.ndarray) -> np.ndarray:
    """In each slice of a (Z, Y, X) mask, all that has true elements on its four sides."""
    return _between(mask, axis=1) & _between(mask, axis=2)


def _between(mask: np.ndarray, axis: int) -> np.ndarray:
    after_first = np.logical_or.accumulate(mask, axis)
    before_last = np.flip(np.logical_or.accumulate(np.flip(mask, axis), axis), axis)
    return after_first & before_last
