"""Thin slices that agree with the thick ones that were scanned. Images are (Z, Y, X)."""

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from ugac_med.synthesis.resampling import thickening
from ugac_med.synthesis.stacks import Input, Slicing

ROUNDS = 2  # more would sharpen the noise, and trust the slices' profile too far
PHASES = 16  # a tilted stack's lines are sorted into so many kinds
BLOCK, WINDOW = 4, 2.0  # two images are compared in blocks of voxels, under a Gaussian of this σ
LEAST_DETAIL = 1e-5  # a variance, in white matter. Less is noise
MOST_TRUST = 0.8
STRIPE_WIDTH = 2.0  # a σ, in voxels


def enforced(image: Tensor, stack: Input) -> Tensor:
    """`image`, changed so that a scan of it would give this one stack again.

    So all that the scanner saw is kept, and the network adds only what lies between the slices.
    """
    given, inside = torch.from_numpy(stack.voxels), torch.from_numpy(stack.reach.copy())
    if not stack.slicings:
        return given.where(inside, image)
    (slicing,) = stack.slicings
    # `rescanned` runs along the grid, not across a tilted stack, so it misplaces fine detail.
    blur = (
        2
        * np.linalg.norm(np.delete(slicing.row[:3], slicing.axis))
        / slicing.row[slicing.axis] ** 2
    )
    for _ in range(ROUNDS):
        lacking = (inside * (given - rescanned(image, slicing))).numpy()
        image = image + inside * torch.from_numpy(ndimage.gaussian_filter(lacking, blur))
    return image.clamp_min(0)


def with_detail_of(translation: Tensor, image: Tensor, stack: Input) -> Tensor:
    """`image` is of `stack` alone. It takes what other contrasts show between the slices.

    The translation is trusted as far as it foretells how the stack changes from slice to slice.
    So one that lies a little off, or misses a lesion, adds little there.
    """
    if len(stack.slicings) != 1:
        return image
    (slicing,), given = stack.slicings, torch.from_numpy(stack.voxels)
    real, foretold = (_changes(each, slicing) for each in (given, rescanned(translation, slicing)))
    own, other = (_nearby(each.square()) + LEAST_DETAIL for each in (real, foretold))
    trust = (1.1 * _nearby(real * foretold).relu().square() / (own * other)).clamp_max(MOST_TRUST)
    gain = (own / other).sqrt().clamp_max(1)  # this scanner may show fat, say, far less bright
    both = torch.stack([trust, gain])[None]
    trust, gain = functional.interpolate(both, image.shape, mode="trilinear")[0]
    between = gain * translation - image
    for _ in range(ROUNDS):
        between -= rescanned(between, slicing)
    return image + trust * between


def without_stripes(image: Tensor, slicing: Slicing) -> Tensor:
    """A translation of thick slices repeats their rhythm. What is broad and has it is removed."""
    axis, half = 2 - slicing.axis, 0.5 / slicing.row[slicing.axis]
    period = (half + 0.5 - np.abs(np.arange(-round(half), round(half) + 1))).clip(0, 1)
    stripes = image.numpy()
    for _ in range(2):  # once would also take slower changes, which are anatomy
        stripes = stripes - ndimage.correlate1d(stripes, period / period.sum(), axis)
    within = tuple({0, 1, 2} - {axis})
    return image - torch.from_numpy(ndimage.gaussian_filter(stripes, STRIPE_WIDTH, axes=within))


def rescanned(image: Tensor, slicing: Slicing) -> Tensor:
    """As a stack with these slices would show it, on the same grid."""
    axis = 2 - slicing.axis
    lines = image.movedim(axis, 2)
    first, second, across = np.array(slicing.row[2::-1])[[*{0, 1, 2} - {axis}, axis]]
    rows, columns = np.indices(lines.shape[:2], sparse=True)
    phases = first * rows + second * columns + across * (lines.shape[2] // 2) + slicing.row[3]
    kinds = torch.from_numpy(np.round(PHASES * phases).astype(int) % PHASES)
    scanned = torch.empty(lines.shape)
    for kind in kinds.unique().tolist():
        phase = np.mean((phases[kinds == kind] - kind / PHASES + 0.5) % 1) - 0.5 + kind / PHASES
        matrix = thickening(lines.shape[2], 1 / across, phase)
        scanned[kinds == kind] = lines[kinds == kind] @ matrix.T
    return scanned.movedim(2, axis)


def _changes(image: Tensor, slicing: Slicing) -> Tensor:
    size = round(1 / slicing.row[slicing.axis]) // 2 * 2 + 1
    means = ndimage.uniform_filter1d(image.numpy(), max(size, 3), 2 - slicing.axis)
    return image - torch.from_numpy(means)


def _nearby(values: Tensor) -> Tensor:
    sizes = [min(BLOCK, side) for side in values.shape]
    blocks = functional.avg_pool3d(values[None], sizes, ceil_mode=True)[0]
    return torch.from_numpy(ndimage.gaussian_filter(blocks.numpy(), WINDOW))
