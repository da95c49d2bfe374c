"""Random numbers and smooth random fields, drawn on the device from PyTorch's generator."""

import math
from functools import cache

import torch
from torch import Tensor


@cache
def constant(values: tuple, device: torch.device, dtype: torch.dtype = torch.float32) -> Tensor:
    """Copied to the device once, since a CUDA graph cannot record a copy from the host."""
    return torch.tensor(values, dtype=dtype, device=device)


def uniform(low: float, high: float, *shape: int, device: torch.device) -> Tensor:
    return torch.empty(shape, device=device).uniform_(low, high)


def chance(share: float, *shape: int, device: torch.device) -> Tensor:
    return torch.rand(shape, device=device) < share


def pixel_positions(size: int, spacing_mm: float, device: torch.device) -> Tensor:
    """Millimetres from the middle of a patch."""
    return (torch.arange(size, device=device) - (size - 1) / 2) * spacing_mm


def smoothing(positions: Tensor, reach_mm: float, length_mm: float) -> Tensor:
    """(..., knots) weights that turn white noise into a smooth field of unit variance.

    The field is taken at `positions`, which lie within ± `reach_mm`.
    """
    step = 1.5 * length_mm
    half = math.ceil(reach_mm / step) + 1
    knots = torch.arange(-half, half + 1, device=positions.device) * step
    # The floor keeps the weights clear of denormal numbers, which are very slow.
    weights = (-0.5 * ((positions[..., None] - knots) / length_mm) ** 2).clamp_min(-12).exp()
    return weights / weights.norm(dim=-1, keepdim=True)


def smooth_planes(
    count: int, size: tuple[int, int], spacing_mm: float, length_mm: float, device: torch.device
) -> Tensor:
    """(count, H, W) independent fields."""
    rows, columns = (
        smoothing(pixel_positions(side, spacing_mm, device), side * spacing_mm / 2, length_mm)
        for side in size
    )
    return rows @ torch.randn(count, rows.shape[1], columns.shape[1], device=device) @ columns.T


def smooth_volume(
    shape: tuple[int, ...], lengths: tuple[float, float, float], generator: torch.Generator
) -> Tensor:
    """One field on the CPU, from a generator of its own. `lengths` are in voxels."""
    cpu = torch.device("cpu")
    depths, rows, columns = (
        smoothing(pixel_positions(side, 1, cpu), side / 2, length)
        for side, length in zip(shape, lengths, strict=True)
    )
    knots = torch.randn(depths.shape[1], rows.shape[1], columns.shape[1], generator=generator)
    return rows @ torch.tensordot(depths, knots, 1) @ columns.T
