"""All the stacks of one contrast, as one input on the grid on which the network works."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from ugac_med.networks.generator import CENTRE
from ugac_med.synthesis.network import PLANES, REACH, context_steps
from ugac_med.synthesis.resampling import divided, reach, resampled, upright
from ugac_med.volume import Grid, Volume

NATIVE_MM = (0.8, 1.15)  # pixels that the network reads as they are. Others become 1 mm
THICKEST_WORKING_MM = 1.7
THICK_MM = 1.5
BLUR = 0.33  # the σ of a stack's blur across its slices, as a share of their distance


def working_grid(output: Grid) -> Grid:
    """The box of `output` in axial slices. Its voxels stay, as far as the network can read them."""
    grid = upright(output)
    shape = [
        side if NATIVE_MM[0] <= mm <= NATIVE_MM[1] else max(round(side * mm), 1)
        for side, mm in zip(grid.shape, grid.spacing, strict=True)
    ]
    if (thickness := grid.spacing[2]) >= NATIVE_MM[0]:
        # An odd number, so that one of them lies in the middle of each thick slice.
        shape[2] = grid.shape[2] * (math.ceil(thickness / THICKEST_WORKING_MM) // 2 * 2 + 1)
    return divided(grid, shape)


def thinnest_first(stacks: Iterable[Volume]) -> list[Volume]:
    return sorted(stacks, key=lambda stack: round(stack.spacing.max(), 1))


class Slicing(NamedTuple):
    """Where a stack's slices lie. `row` · (i, j, k, 1) is a whole number in the middle of each."""

    mm: float
    row: np.ndarray

    @classmethod
    def of(cls, stack: Grid, grid: Grid) -> "Slicing | None":
        """None for thin slices."""
        axis = int(stack.spacing.argmax())
        row = np.linalg.solve(stack.affine, grid.affine)[axis]
        row = row * np.sign(row[np.abs(row[:3]).argmax()])
        return cls(float(stack.spacing[axis]), row) if stack.spacing[axis] >= THICK_MM else None

    @property
    def axis(self) -> int:
        return int(np.abs(self.row[:3]).argmax())

    def seen_from(self, corner: Sequence[int]) -> "Slicing":
        """For the part of the grid that starts at this voxel."""
        return Slicing(self.mm, np.append(self.row[:3], self.row @ (*corner, 1)))

    def mirrored(self, width: int) -> "Slicing":
        row = self.seen_from((width - 1, 0, 0)).row * (-1, 1, 1, 1)
        return Slicing(self.mm, row * np.sign(row[self.axis]))

    def wave(self, x: Tensor, y: Tensor, z: Tensor) -> Tensor:
        """(Z, 2, Y, X): what tells the network where the slices were taken, and how thick."""
        across, ahead, up, offset = self.row.tolist()
        phase = (up * z + offset).view(-1, 1, 1, 1) + (ahead * y[:, None] + across * x)
        quarter = torch.tensor([0.25, 0.0]).view(2, 1, 1)
        return (2 * math.pi * (phase + quarter)).sin_().mul_(min(self.mm - 1, 7) / 4)


class Input(NamedTuple):
    """One contrast on the working grid. Arrays are (Z, Y, X), and `voxels` 0 beyond `reach`."""

    voxels: np.ndarray
    reach: np.ndarray
    slicings: tuple[Slicing, ...] = ()

    @classmethod
    def of(cls, stacks: Sequence[Volume], grid: Grid) -> "Input":
        """From aligned stacks on the model's scale. The thinnest leads.

        Another adds the detail that this lacks across its slices, and goes on where this ends.
        """
        first, *others = thinnest_first(stacks)
        voxels, inside = resampled(first, grid), reach(first.grid, grid)
        slicings = [each] if (each := Slicing.of(first.grid, grid)) else []
        for other in others:
            own, its = reach(other.grid, grid), Slicing.of(other.grid, grid)
            crosses = len(slicings) == 1 and its is not None and its.axis != slicings[0].axis
            if not (crosses or (own & ~inside).any()):
                continue
            values = resampled(other, grid)
            if its and crosses:
                across = slicings[0].axis
                sigma = BLUR * slicings[0].mm / grid.spacing[across]
                voxels = voxels + own * (values - ndimage.gaussian_filter1d(values, sigma, across))
                slicings.append(its)
            voxels, inside = np.where(inside, voxels, values), inside | own
        voxels = np.ascontiguousarray(voxels.T).clip(0) * inside.T
        return cls(voxels, inside.T, tuple(slicings))

    def cut(self, box: tuple[slice, ...]) -> "Input":
        """`box` is along Z, Y and X."""
        corner = [side.start for side in reversed(box)]
        slicings = tuple(each.seen_from(corner) for each in self.slicings)
        return Input(self.voxels[box], self.reach[box], slicings)

    def mirrored(self) -> "Input":
        """With left and right swapped."""
        slicings = tuple(each.mirrored(self.voxels.shape[2]) for each in self.slicings)
        return Input(self.voxels[..., ::-1], self.reach[..., ::-1], slicings)

    def planes(self, which: Tensor, thickness_mm: float) -> Tensor:
        """(which, PLANES, Y, X), as the network reads these slices."""
        depth, height, width = self.voxels.shape
        around = (which[:, None] + torch.tensor(context_steps(thickness_mm))).clamp(0, depth - 1)
        slices, inside = (torch.from_numpy(each[around.numpy()]) for each in self[:2])
        positions = (torch.arange(width), torch.arange(height), which)
        return as_planes(slices, inside, [each.wave(*positions) for each in self.slicings])


def as_planes(slices: Tensor, inside: Tensor, waves: Sequence[Tensor]) -> Tensor:
    """`slices` and `inside` are (B, context, Y, X). Beyond a scan, its middle slice stands in."""
    middle = slices.shape[1] // 2
    planes = torch.empty(len(slices), PLANES, *slices.shape[2:])
    context = torch.sub(slices, CENTRE, out=planes[:, :REACH])
    planes[:, REACH], planes[:, REACH + 1 :] = 1, sum(waves) / max(len(waves), 1)
    if not inside.numpy().all():  # NumPy's is faster than PyTorch's
        planes[:, :REACH] = context.where(inside, context[:, middle, None])
        planes *= inside[:, middle, None]
    return planes
