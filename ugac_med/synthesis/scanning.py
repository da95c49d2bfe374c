"""Where a training patch lies in a head, and what a random scanner makes of it."""

from dataclasses import dataclass
from functools import cache, cached_property, lru_cache

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from ugac_med.simulation.fields import smooth_volume
from ugac_med.synthesis.consistency import ROUNDS
from ugac_med.synthesis.network import context_steps
from ugac_med.synthesis.resampling import spline_weights, thickening
from ugac_med.synthesis.stacks import BLUR, Slicing

MARGIN = 4  # voxels around a patch, for the splines
DEPTH_MM = 11  # on each side of a patch, for thick axial slices
ZOOMS = (0.88, 0.92, 0.96, 1.04, 1.08, 1.12)
UNZOOMED = ((1, 1), (-1, 1))
FIELD = (40, 200, 200)  # of noise that is drawn once, and cut at random
COIL_MM, BLOTCH_MM = 70, 12  # the scales of a coil's shading, and of what its correction leaves


@dataclass(frozen=True)
class Place:
    """A patch of `size` pixels around a voxel. It is cut from a block of (Z, side, side) voxels.

    Attributes:
        centre, spacing, zoom: along X, Y and Z. A negative zoom mirrors.
    """

    centre: tuple[int, ...]
    spacing: tuple[float, ...]
    zoom: tuple[float, float]
    size: int

    @cached_property
    def side(self) -> int:
        return 2 * (round(self.size * (1 if self.zoom in UNZOOMED else max(ZOOMS)) / 2) + MARGIN)

    @cached_property
    def context(self) -> tuple[int, ...]:
        return tuple(context_steps(self.spacing[2]))

    @cached_property
    def deep(self) -> tuple[int, ...]:
        reach = round(DEPTH_MM / self.spacing[2])
        return tuple(range(-reach, reach + 1))

    def cut(
        self, array: np.ndarray, steps: tuple[int, ...], centre: tuple[int, ...] = ()
    ) -> Tensor:
        """The slices `steps` away. The first and the last go on, and beside them lies air."""
        x, y, z = centre or self.centre
        top, left = y - self.side // 2, x - self.side // 2
        depths = np.add(steps, z).clip(0, len(array) - 1)
        part = array[depths, max(top, 0) : top + self.side, max(left, 0) : left + self.side]
        block = np.zeros((len(steps), self.side, self.side), array.dtype)
        block[:, max(-top, 0) :, max(-left, 0) :][:, : part.shape[1], : part.shape[2]] = part
        return torch.from_numpy(block)

    def pixels(self, axis: int) -> Tensor:
        """Where they lie in the block, along X or Y."""
        return _pixels(self.size, self.side, self.zoom[axis])

    def nearest(self, block: Tensor) -> Tensor:
        x, y = (self.pixels(axis).round().long() for axis in (0, 1))
        return block.index_select(-2, y).index_select(-1, x)

    def sampling(self, axis: int, blur: float = 0.0, shift: float = 0.0) -> Tensor:
        """(size, side), with a Gaussian of this σ, and this far out of place."""
        return _sampling(self.size, self.side, self.zoom[axis], blur, shift)

    def wave(self, slicing: Slicing) -> Tensor:
        """Of a stack whose slicing is given on the head's grid."""
        x, y = (self.pixels(axis) + self.centre[axis] - self.side // 2 for axis in (0, 1))
        wave = slicing.wave(x, y, torch.tensor([float(self.centre[2])]))
        wave[:, 1] *= -1 if slicing.axis == 0 and self.zoom[0] < 0 else 1
        return wave


@dataclass(frozen=True)
class Stack:
    """Thick slices along an axis, brought back to the thin grid as a real stack would be.

    Attributes:
        step: between slices, in voxels.
        phase: of the patch's centre between two slices.
        width: of a slice, as a share of the step. The rest is a gap.
    """

    axis: int
    step: float
    phase: float
    width: float

    @classmethod
    def draw(cls, rng: np.random.Generator, axis: int, mm: float, place: Place) -> "Stack":
        """In few sizes, so that their matrices can be kept."""
        step = round(3 * mm / place.spacing[axis]) / 3
        return cls(axis, step, rng.integers(10) / 10, 0.8 if rng.random() < 0.35 else 1.0)

    def matrix(self, length: int) -> Tensor:
        return _thickening(length, self.step, self.phase, self.width)

    def lacking(self, length: int) -> Tensor:
        """What a stack in another plane can add to this one, as in `Input.of`."""
        return torch.eye(length) - _gaussian(length, BLUR * self.step)

    def unseen(self, place: Place) -> Tensor:
        """(size, size): what `enforced` leaves of an error along a patch's pixels."""
        zoom = place.zoom[self.axis]
        seen = thickening(place.size, self.step / abs(zoom), self.phase * np.sign(zoom), self.width)
        return (torch.eye(place.size) - seen).matrix_power(ROUNDS)

    def slicing(self, place: Place) -> Slicing:
        row = np.zeros(4)
        row[self.axis], row[3] = 1 / self.step, self.phase - place.centre[self.axis] / self.step
        zoom = (*map(abs, place.zoom), 1)[self.axis]
        return Slicing(self.step * place.spacing[self.axis] / zoom, row)


def blurred(block: Tensor, sigma: float) -> Tensor:
    """Within each of its square slices."""
    matrix = _gaussian(block.shape[-1], sigma)
    return matrix @ block @ matrix.T


def noise(rng: np.random.Generator, shape: torch.Size) -> Tensor:
    return _part(rng, _field(0), shape)


def shading(rng: np.random.Generator, size: int, mm: float = COIL_MM) -> Tensor:
    """(size, size), smooth and of unit variance."""
    field = _part(rng, _field(mm), torch.Size((1, size, size)))[0]
    return field if rng.random() < 0.5 else -field


def _part(rng: np.random.Generator, field: Tensor, shape: torch.Size) -> Tensor:
    if any(side > most for side, most in zip(shape, FIELD, strict=True)):
        field = field.repeat(*(-(-side // most) for side, most in zip(shape, FIELD, strict=True)))
    starts = [
        int(rng.random() * (n - side + 1)) for n, side in zip(field.shape, shape, strict=True)
    ]
    return field[tuple(slice(i, i + n) for i, n in zip(starts, shape, strict=True))]


@cache
def _field(mm: float) -> Tensor:
    generator = torch.Generator().manual_seed(0)
    if not mm:
        return torch.randn(FIELD, generator=generator)
    return smooth_volume(FIELD, (0.5, mm, mm), generator)


@cache
def _pixels(size: int, side: int, zoom: float) -> Tensor:
    return side // 2 + zoom * (torch.arange(size) - size // 2)


@lru_cache(4096)
def _sampling(size: int, side: int, zoom: float, blur: float, shift: float) -> Tensor:
    positions = _pixels(size, side, zoom).numpy() + shift
    return torch.from_numpy(spline_weights(positions, side)) @ _gaussian(side, blur)


@cache
def _gaussian(length: int, sigma: float) -> Tensor:
    same = np.eye(length, dtype=np.float32)
    return torch.from_numpy(ndimage.gaussian_filter(same, (sigma, 0), mode="nearest"))


_thickening = lru_cache(8192)(thickening)
