"""Which voxels of the bank make up each pixel of a patch."""

from collections.abc import Iterator

import torch
from torch import Tensor

from ugac_med.simulation.fields import chance, constant, pixel_positions, smooth_planes, uniform
from ugac_med.simulation.label_maps import GRID
from ugac_med.simulation.lesions import Lesions

# A pixel is the mean of these points: in slice thicknesses along z, and in pixels along y and x.
POINTS = ((-0.375, -0.15, 0.4), (-0.125, 0.4, 0.15), (0.125, -0.4, -0.15), (0.375, 0.15, -0.4))
TURN = (0.2, 0.12, 0.28)  # the most, in radians about z, y and x
SCALE = (0.92, 1.15)  # millimetres of the label map in one of the patch
STRETCH = 0.06
WARP_MM, WARP_LENGTH_MM = 1.3, 12.0
MASS_EFFECT = 0.45  # the most by which a tumour's middle swells


def random_axes(count: int, upright_share: float, device: torch.device) -> Tensor:
    """(B, 3, 3): the steps in the bank for a millimetre along the patch's z, y and x."""
    z, y, x = (uniform(-1, 1, count, 3, device=device) * constant(TURN, device)).T
    zero = torch.zeros_like(z)
    turn = torch.stack([zero, -x, y, x, zero, -z, -y, z, zero], 1).view(count, 3, 3)
    same = torch.eye(3, device=device)
    # Cayley's formula for a rotation: unlike matrix_exp, it never waits for the device.
    axes = same + (turn + turn @ turn / 2) / (1 + (x**2 + y**2 + z**2) / 4)[:, None, None]
    axes = axes * uniform(*SCALE, count, 1, 1, device=device)
    axes = axes * uniform(1 - STRETCH, 1 + STRETCH, count, 1, 3, device=device)
    mirrored = chance(0.5, count, 1, 1, device=device)
    axes = torch.where(mirrored, axes * constant((1.0, 1.0, -1.0), device), axes)
    along_z, along_y, along_x = axes.unbind(1)
    lot = torch.rand(count, 1, 1, device=device)
    axes = torch.where(lot < upright_share, torch.stack([along_y, along_z, along_x], 1), axes)
    return torch.where(lot < upright_share / 2, torch.stack([along_x, along_z, along_y], 1), axes)


def plane_offsets(context_mm: Tensor, thickness_mm: Tensor) -> Tensor:
    """(B, K, points): how far along z the slice of each point lies.

    A scan has no plane between two slices, so there some points come from each of them.
    """
    order = (torch.arange(len(POINTS), device=context_mm.device) * 3 + 1) % len(POINTS)
    thickness = thickness_mm[:, None, None]
    return thickness * (context_mm[:, None] / thickness + (order + 0.5) / len(POINTS)).floor()


def warped_pixels(
    size: int, spacing_mm: float, lesions: Lesions, lesion_mm: Tensor, swelling: Tensor
) -> Tensor:
    """(B, 3, H, W) millimetres from the lesion's place, bent a little, and pushed by a tumour."""
    count, device = lesions.count, lesions.device
    pixels = smooth_planes(3 * count, (size, size), spacing_mm, WARP_LENGTH_MM, device)
    pixels = pixels.mul_(WARP_MM).view(count, 3, size, size)
    y, x = (pixel_positions(size, spacing_mm, device) - lesion_mm.T[..., None]).unbind()
    radius = lesions.radius_mm.view(count, 1)
    bell_y, bell_x = ((-0.7 * (axis / radius) ** 2).clamp_min(-20).exp() for axis in (y, x))
    kept = 1 - (MASS_EFFECT * swelling[:, None] * bell_y)[:, :, None] * bell_x[:, None]
    pixels[:, 1].addcmul_(kept, y[:, :, None])
    pixels[:, 2].addcmul_(kept, x[:, None])
    return pixels


def voxel_indices(
    heads: Tensor, origins: Tensor, axes: Tensor, pixels: Tensor, extent_mm: Tensor, planes: Tensor
) -> Iterator[Tensor]:
    """(B, K, H·W) indices into the flat bank, for each of the POINTS: all at once would overflow
    the processor's cache. `extent_mm` is (B, 3), of one of the patch's voxels."""
    device, strides = heads.device, (GRID[1] * GRID[2], GRID[2], 1)
    middles = torch.baddbmm(origins[..., None] + 0.5, axes.mT, pixels.flatten(2))
    points = (constant(POINTS, device) * extent_mm[:, None]) @ axes
    steps = (planes[..., None] * axes[:, None, None, 0]).round().long()
    steps = (steps * constant(strides, device, torch.long)).sum(-1)
    starts = (steps + heads[:, None, None] * (GRID[0] * strides[0])).int()
    for point, start in zip(points.unbind(1), starts.unbind(2), strict=True):
        z, y, x = (
            (middles[:, axis] + point[:, axis, None]).clamp_(0, side - 1).int()
            for axis, side in enumerate(GRID)
        )
        yield x.add_(y, alpha=strides[1]).add_(z, alpha=strides[0])[:, None] + start[..., None]
