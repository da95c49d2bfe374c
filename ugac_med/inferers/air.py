"""The part of a stack of slices that is worth a network's time."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

BLOCK = 4  # pixels are judged in blocks, which averages noise away
MARGIN, MARGIN_SLICES = 8, 4
RIM = 5  # of the margin. There a network's zero padding would draw the box in the air


@dataclass(frozen=True)
class Occupied:
    """Outside `rows` and `columns`, and in each slice that `slices` does not mark, is air alone.

    Attributes:
        air: its typical intensity.
    """

    slices: Tensor
    rows: slice
    columns: slice
    air: float = 0.0

    @classmethod
    def of(cls, planes: Tensor, level: float, grid: int) -> "Occupied":
        """In (C, Z, Y, X), air is what is darker than `level` times the typical tissue.

        `grid` is the network's deepest stride: a box that starts on it shifts nothing.
        """
        everything = cls(torch.ones(planes.shape[1], dtype=torch.bool), slice(None), slice(None))
        if not level:
            return everything
        blocks = functional.avg_pool2d(planes, BLOCK, ceil_mode=True).float()
        middle = blocks[len(blocks) // 2]
        limit = level * middle[middle > middle.mean()].median()  # a spike would move a mean
        solid = (blocks > limit).any(dim=0)
        if solid.all() or not solid.any():
            return everything
        near = functional.max_pool1d(
            solid.any(dim=(1, 2))[None].float(), 2 * MARGIN_SLICES + 1, 1, MARGIN_SLICES
        )
        return cls(
            slices=near[0].bool(),
            rows=_span(solid.any(dim=(0, 2)), grid),
            columns=_span(solid.any(dim=(0, 1)), grid),
            air=middle[middle <= limit].median().item(),
        )

    def less_rim(self, height: int, width: int) -> tuple[slice, ...]:
        """Rows and columns within the box. Where it ends with the slice, it has no rim."""
        return _less_rim(self.rows, height), _less_rim(self.columns, width)


def _less_rim(span: slice, side: int) -> slice:
    start, stop, _ = span.indices(side)
    return slice(RIM if start else 0, stop - start - (RIM if stop < side else 0))


def _span(blocks: Tensor, grid: int) -> slice:
    """The pixels from the first true block to the last, with a margin."""
    first, last = blocks.nonzero()[[0, -1], 0].tolist()
    start, stop = max(first * BLOCK - MARGIN, 0), (last + 1) * BLOCK + MARGIN
    return slice(start - start % grid, stop + -stop % grid)
