"""Cubic splines from one grid to another. Splines keep the detail that lines would blur."""

from collections.abc import Sequence

import numpy as np
import torch
from nibabel.affines import from_matvec
from nibabel.orientations import inv_ornt_aff, io_orientation
from scipy import ndimage
from torch import Tensor

from ugac_med.volume import Grid, Volume

DRIFT = 0.02  # voxels over a whole grid: two grids that differ by less have the same axes
SUPPORT = 6  # voxels. Beyond it, the spline's ripples are below a thousandth
_OFFSETS = np.linspace(0, SUPPORT, 64 * SUPPORT + 1)
_SPLINE = ndimage.map_coordinates(np.eye(8 * SUPPORT)[4 * SUPPORT], [_OFFSETS + 4 * SUPPORT])


def upright(grid: Grid) -> Grid:
    """The same voxels, with the axes nearest to right, front and top."""
    axes = io_orientation(grid.affine)
    shape = tuple(grid.shape[axis] for axis in np.argsort(axes[:, 0]))
    return Grid(shape, grid.affine @ inv_ornt_aff(axes, grid.shape))


def divided(grid: Grid, shape: Sequence[int]) -> Grid:
    """The same box, in so many voxels."""
    steps = np.divide(grid.shape, shape)
    return Grid(tuple(map(int, shape)), grid.affine @ from_matvec(np.diag(steps), (steps - 1) / 2))


def spline_weights(positions: np.ndarray, length: int, step: float = 1.0) -> np.ndarray:
    """(positions, length): interpolation among `length` voxels, whose first and last go on.

    With a `step` above 1, it also removes what is too fine for samples that far apart.

    >>> (spline_weights(np.array([1.0, 9.5]), 20) @ np.arange(20.0)).round(2).tolist()
    [1.0, 9.5]
    """
    step = max(step, 1.0)
    margin = int(SUPPORT * step) + 1
    distances = np.abs(positions.clip(0, length - 1)[:, None] - np.arange(-margin, length + margin))
    wide = np.interp(distances / step, _OFFSETS, _SPLINE, right=0)
    weights = wide[:, margin:-margin].copy()
    weights[:, 0] += wide[:, :margin].sum(axis=1)
    weights[:, -1] += wide[:, -margin:].sum(axis=1)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def mean_weights(positions: np.ndarray, length: int, step: float) -> np.ndarray:
    """(positions, length): the mean over a slice `step` voxels thick, as a scanner takes it."""
    distances = np.abs(positions.clip(0, length - 1)[:, None] - np.arange(length))
    weights = ((step + 1) / 2 - distances).clip(0, 1)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def thickening(length: int, step: float, phase: float, width: float = 1.0) -> Tensor:
    """(length, length): to slices `step` voxels apart, and back by splines.

    `phase` is that of the middle voxel between two slices. `width` is a slice's share of the step.
    """
    places = (np.arange(length) - length // 2) / step + phase  # in slices
    slices = np.arange(np.round(places[0]), np.round(places[-1]) + 1)
    edge = 0.07 + 0.1 / step
    profile = 1 / (1 + np.exp(((np.abs(places - slices[:, None]) - width / 2) / edge).clip(max=15)))
    profile /= profile.sum(axis=1, keepdims=True)
    return torch.from_numpy(spline_weights(places - slices[0], len(slices)) @ profile).float()


def resampled(volume: Volume, grid: Grid, *, as_scanned: bool = False) -> np.ndarray:
    """Its voxels on `grid`, untouched where both have the same. Its faces go on beyond it.

    With `as_scanned`, a coarser voxel is the plain mean of what lies in it.
    """
    matrix = np.linalg.solve(volume.affine, grid.affine)
    own_axes = np.abs(matrix[:3, :3]).argmax(axis=0)
    steps = matrix[own_axes, range(3)]
    skew = (np.abs(matrix[:3, :3]).sum(axis=0) - np.abs(steps)) @ grid.shape
    if skew > DRIFT or len(set(own_axes)) < 3:
        return _turned(volume, grid)
    voxels = volume.voxels.transpose(own_axes)
    for axis in np.argsort(-np.abs(steps)):  # what shrinks comes first
        positions = matrix[own_axes[axis], 3] + steps[axis] * np.arange(grid.shape[axis])
        length, step, nearest = voxels.shape[axis], abs(steps[axis]), positions.round()
        if np.abs(positions - nearest).max() < DRIFT and step < 1 + DRIFT:
            voxels = _picked(voxels, nearest.astype(int).clip(0, length - 1), axis)
        else:
            weigh = mean_weights if as_scanned and step > 1.5 else spline_weights
            weights = torch.from_numpy(weigh(positions, length, step))
            lines = torch.from_numpy(np.ascontiguousarray(np.moveaxis(voxels, axis, 0), np.float32))
            voxels = np.moveaxis(torch.tensordot(weights, lines, 1).numpy(), 0, axis)
    return voxels


def reach(own: Grid, grid: Grid) -> np.ndarray:
    """True for the voxels of `grid` that lie in the box of `own`."""
    inside = np.ones((1, 1, 1), bool)
    for row, length in zip(np.linalg.solve(own.affine, grid.affine), own.shape, strict=False):
        inside = inside & (np.abs(_along(grid, row) - (length - 1) / 2) <= length / 2 + DRIFT)
    return np.broadcast_to(inside, grid.shape)


def _along(grid: Grid, row: np.ndarray) -> np.ndarray:
    """row · (i, j, k, 1) for each voxel. An axis on which it does not change has length 1."""
    total = np.full((1, 1, 1), row[3], np.float32)
    for indices, step in zip(np.indices(grid.shape, sparse=True), row, strict=False):
        if abs(step) * indices.size > DRIFT:
            total = total + (step * indices).astype(np.float32)
    return total


def _picked(voxels: np.ndarray, indices: np.ndarray, axis: int) -> np.ndarray:
    for whole in (voxels, np.flip(voxels, axis)):  # as a view, if it can be one
        if np.array_equal(indices, np.arange(voxels.shape[axis])):
            return whole
        indices = indices[::-1]
    return voxels.take(indices, axis)


def _turned(volume: Volume, grid: Grid) -> np.ndarray:
    own = volume.grid
    ratios = own.spacing / grid.spacing.min()
    if ratios.min() < 0.75:  # else the finer axes would alias
        sides = np.where(ratios < 0.75, np.ceil(ratios * own.shape / 0.75), own.shape)
        own = divided(own, sides.tolist())
    voxels, matrix = resampled(volume, own), np.linalg.solve(own.affine, grid.affine)
    return ndimage.affine_transform(voxels, matrix, 0, grid.shape, np.float32, mode="nearest")
