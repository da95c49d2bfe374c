"""Labels painted as rough photographs, which makes pairs from one domain alone.

Each class gets another look in each patch, so only its shapes and its place can tell it.
"""

import torch
from torch import Tensor
from torch.nn import functional

# The greatest σ of each, on the model's scale.
SHADE, TINT, GRAIN, LIGHT = 0.75, 0.07, 0.5, 0.2


def paint_labels(labels: Tensor, colours: Tensor, photographs: Tensor) -> Tensor:
    """(B, C, H, W) patches of these (classes, C) colours. The photographs lend their mean."""
    count, channels, size, _ = labels.shape
    device, shape = labels.device, (count, len(colours), 1)
    classes = (labels[:, None] - colours[..., None, None]).square().sum(dim=2).min(dim=1).indices

    def by_class(values: Tensor) -> Tensor:
        """(B, classes, N) to (B, N, H, W)."""
        return values[torch.arange(count, device=device)[:, None, None], classes].movedim(-1, 1)

    normal = torch.randn(*shape[:2], 2 + channels, device=device)
    shade, height, tint = normal.tensor_split([1, 2], dim=2)
    contrast, roughness, kind = torch.rand(3, *shape, device=device)
    one, other = _grain(2 * count, size, device).chunk(2)
    painted = (
        photographs.mean(dim=(2, 3), keepdim=True)
        + by_class(SHADE * contrast * shade + TINT * tint)
        + by_class(GRAIN * roughness) * torch.where(by_class(kind) < 0.5, one, other)
        + LIGHT * _noise(count, (3, 3), size, device)
        + _relief(by_class(height))
    )
    return painted.lerp(functional.avg_pool2d(painted, 3, 1, 1, count_include_pad=False), 0.5)


def _noise(count: int, knots: tuple[int, int], size: int, device: torch.device) -> Tensor:
    values = torch.randn(count, 1, *knots, device=device)
    return functional.interpolate(values, size, mode="bilinear")


def _grain(count: int, size: int, device: torch.device) -> Tensor:
    """A random mix of specks, of streaks either way, and of blotches."""
    half = size // 2
    kinds = ((size, size), (half, half), (half, 4), (4, half), (8, 8))
    layers = torch.stack([_noise(count, knots, size, device) for knots in kinds])
    return (layers * torch.rand(len(kinds), count, 1, 1, 1, device=device) ** 2).sum(dim=0)


def _relief(heights: Tensor) -> Tensor:
    """Light and dark lines along the edges, which often are all that a photograph shows of them."""
    kernels = torch.randn(len(heights), 1, 3, 3, device=heights.device) / 3
    kernels -= kernels.mean(dim=(2, 3), keepdim=True)
    padded = functional.pad(heights, [1, 1, 1, 1], mode="replicate").transpose(0, 1)
    return functional.conv2d(padded, kernels, groups=len(heights)).transpose(0, 1)
