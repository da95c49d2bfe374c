"""Running a generator over a picture of any size."""

from dataclasses import dataclass
from itertools import product

import torch
from torch import Tensor, nn

from ugac_med.compute.hardware import Hardware

GRID = 32  # tiles start on the grid of the deepest level, so that their strides agree


@dataclass(frozen=True)
class TileInferer:
    """Each tile is seen with a margin, which is dropped.

    MONAI's sliding window would blend each tile's border in, and pad a small picture to a tile.
    """

    size: int = 768
    margin: int = 128

    def __post_init__(self) -> None:
        if self.size < 1 or self.margin < 0 or self.size % GRID or self.margin % GRID:
            raise ValueError(f"size and margin must be multiples of {GRID}, and size above 0")

    @torch.no_grad()
    def __call__(self, colours: Tensor, network: nn.Module, hardware: Hardware) -> Tensor:
        """(C, H, W) to (C, 3, H, W) on the CPU: like slices, each colour has image, α and β."""
        count, height, width = colours.shape
        outputs = torch.empty(count, 3, height, width)
        for top, left in product(range(0, height, self.size), range(0, width, self.size)):
            bottom, right = top + self.size, left + self.size
            up, back = min(top, self.margin), min(left, self.margin)
            seen = colours[:, top - up : bottom + self.margin, left - back : right + self.margin]
            with hardware.autocast():
                (made,) = network(seen[None].to(hardware.device, torch.float32))
            kept = made[:, up : up + self.size, back : back + self.size]
            outputs[:, 0, top:bottom, left:right] = kept[:count]
            outputs[:, 1:, top:bottom, left:right] = kept[count:]
        return outputs


def middle_of(colours: Tensor, side: int = 256) -> Tensor:
    """At most `side` by `side` pixels, for a look whose cost does not grow with the picture."""
    top, left = (max(length - side, 0) // 2 for length in colours.shape[-2:])
    return colours[..., top : top + side, left : left + side].float()
