"""Random patches for all directions, cut from a bank in one gather."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor

from ugac_med.data.bank import Bank
from ugac_med.data.sample import CENTRE_STRIDE
from ugac_med.direction import Direction
from ugac_med.simulation.fields import constant

SMALLEST_PATCH = 16


class Patches(NamedTuple):
    """One direction's part of a batch.

    Attributes:
        source: (B, planes, H, W), as the generator reads it.
        target: (B, channels, H, W), or None in a direction without targets.
        weight: of each pixel of the target. It is 0 where the target is unknown.
        teaches_errors: (B, 1, 1, 1), 1 where α and β learn from the target.
        simulated: then it takes no round trip, and no discriminator takes it for real.
    """

    direction: Direction
    source: Tensor
    target: Tensor | None = None
    weight: Tensor | None = None
    teaches_errors: Tensor | float = 1.0
    simulated: bool = False


@dataclass(frozen=True)
class RandomPatches:
    """Axial patches centred inside the head, half of them mirrored left to right.

    It draws on PyTorch's generator, on the bank's device.

    Args:
        count: patches for each domain in a step. The directions share them.
        size: their width and height in pixels.
        zoom_share: the share that shows a wider field, shrunk to `size`. An anchor's error in
            position shrinks with it, so these patches teach sharp edges.
        zoom_range: how many times wider that field is.
        gain: a patch and its target get one gain, whose logarithm lies within ± this. Two scans of
            one person share the coil's uneven gain, which another person's anchor cannot teach.
        emphasis: by direction, how many times its even share it gets, if not once. Shares are then
            rounded at random, so steps differ, and a CUDA graph cannot replay them.
    """

    count: int
    size: int
    zoom_share: float
    zoom_range: Sequence[float]
    gain: float = 0.0
    emphasis: Mapping[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.count < 1 or self.size < SMALLEST_PATCH:
            raise ValueError(f"count must be at least 1, and size at least {SMALLEST_PATCH}")
        if len(self.zoom_range) != 2 or not 0 < self.zoom_range[0] <= self.zoom_range[1]:
            raise ValueError("zoom_range is two positive numbers, the lower one first")
        if min(self.emphasis.values(), default=1) <= 0:
            raise ValueError("emphasis holds positive numbers")

    def rows(self, directions: Sequence[Direction], share: float = 1.0) -> list[int]:
        """Of each direction."""
        total = share * self.count * len({direction.target for direction in directions})
        parts = [self.emphasis.get(str(direction), 1) for direction in directions]
        if not self.emphasis:
            return [max(1, round(total / len(parts)))] * len(parts)
        ends = torch.tensor([0.0, *parts]).cumsum(0) * max(total, 1) / sum(parts)
        return (ends + torch.rand(())).int().diff().tolist()

    def __call__(self, bank: Bank) -> list[Patches]:
        rows, device = self.rows(bank.directions), bank.device
        numbers = tuple(number for number, own in enumerate(rows) for _ in range(own))
        direction = constant(numbers, device, torch.long)
        pick, zoomed, zoom, mirrored, gain = torch.rand(5, len(direction), device=device)
        chosen = torch.searchsorted(bank.edges, direction + pick.double(), right=True)
        least, most = self.zoom_range
        zoom = torch.where(zoomed < self.zoom_share, least + (most - least) * zoom, 1.0)
        side = (self.size * zoom).round()
        depth, top, left = self._corners(bank, chosen, side)

        offsets = (torch.arange(self.size, device=device) + 0.5) * side[:, None] / self.size - 0.5
        across = torch.where(mirrored[:, None] < 0.5, offsets.flip(1), offsets)
        slices, height, width = bank.shapes[chosen, :, None].unbind(1)
        y, y_share = self._taps(top[:, None] + offsets, height)
        x, x_share = self._taps(left[:, None] + across, width)
        z = (depth[:, None] + bank.steps[chosen]).clamp_min(0).minimum(slices - 1)
        starts = bank.starts[chosen] + z * height * width
        # (B, planes, 2, H, 2, W): the four voxels around each pixel.
        lines = starts[..., None, None] + (y * width[..., None])[:, None]
        values = bank.take(lines[..., None, None] + x[:, None, None, None]).float()
        y_share = y_share * torch.exp(self.gain * (2 * gain - 1)).view(-1, 1, 1)
        values = (values * y_share[:, None, :, :, None, None]).sum(2)
        values = (values * x_share[:, None, None]).sum(3)

        known = values.isfinite().all(dim=1, keepdim=True) * bank.weights[chosen].view(-1, 1, 1, 1)
        teaches = bank.teaches_errors[chosen].view(-1, 1, 1, 1)
        parts = (each.split(rows) for each in (values.nan_to_num(), known, teaches))
        return [
            Patches(
                d,
                planes[:, : bank.planes[d]],
                *((planes[:, -1:], *rest) if bank.has_target[d] else ()),
            )
            for d, planes, *rest in zip(bank.directions, *parts, strict=True)
            if len(planes)
        ]

    def _corners(self, bank: Bank, chosen: Tensor, side: Tensor) -> tuple[Tensor, ...]:
        """The slice, the top and the left of each patch."""
        pick = (torch.rand_like(side).double() * bank.centre_counts[chosen]).long()
        depth, *centre = bank.centres[bank.first_centres[chosen] + pick].unbind(1)
        return depth, *(c + torch.randint_like(c, CENTRE_STRIDE) - side // 2 for c in centre)

    def _taps(self, positions: Tensor, length: Tensor) -> tuple[Tensor, Tensor]:
        """(B, 2, size): the voxels on both sides of each position, and their shares in it."""
        below = positions.floor()
        indices = torch.stack([below, positions.ceil()], dim=1).long()
        shares = torch.stack([1 - (positions - below), positions - below], dim=1)
        taps = 2 if self.zoom_share else 1  # without a zoom, each position is a voxel's
        return self._inside(indices[:, :taps], shares[:, :taps], length[..., None])

    def _inside(self, indices: Tensor, shares: Tensor, length: Tensor) -> tuple[Tensor, Tensor]:
        inside = indices.clamp_min(0).minimum(length - 1)
        return inside, shares * (inside == indices)  # beyond the scan lies air


class RandomCrops(RandomPatches):
    """Patches from anywhere in a picture. A small one is mirrored to fit."""

    def _corners(self, bank: Bank, chosen: Tensor, side: Tensor) -> tuple[Tensor, ...]:
        room = (bank.shapes[chosen, 1:] - side[:, None]).clamp_min(0) + 1
        return torch.zeros_like(chosen), *(torch.rand_like(room) * room).floor().unbind(1)

    def _inside(self, indices: Tensor, shares: Tensor, length: Tensor) -> tuple[Tensor, Tensor]:
        folded = indices % (2 * length)
        return folded.minimum(2 * length - 1 - folded), shares
