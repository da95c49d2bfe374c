"""Filling an outline."""

import numpy as np


def filled(mask: np.ndarray) -> np.ndarray:
    """In each slice of a (Z, Y, X) mask, all that has true elements on its four sides."""
    return _between(mask, axis=1) & _between(mask, axis=2)


def _between(mask: np.ndarray, axis: int) -> np.ndarray:
    """`argmax` stops at the first true element, which makes it faster than `accumulate`."""
    lines = np.ascontiguousarray(np.moveaxis(mask, axis, -1))
    places = np.arange(lines.shape[-1], dtype=np.int32)
    first, last = (each.argmax(axis=-1, keepdims=True) for each in (lines, lines[..., ::-1]))
    inside = (places >= first.astype(np.int32)) & (places[::-1] >= last.astype(np.int32))
    return np.moveaxis(inside & lines.any(axis=-1, keepdims=True), -1, axis)
