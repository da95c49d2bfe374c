"""Whether pictures are labels, that is regions of a few flat colours, and which those are."""

import torch
from torch import Tensor
from torch.nn import functional

PIXELS = 2048
MOST_COLOURS = 24
# Distances are on the model's scale, where a domain's standard deviation is 0.6.
NEAR, APART, EXACT = 0.1, 0.15, 0.05
RAREST = 0.003  # of the even pixels
LEAST_EXACT = 0.7  # of those outside the commonest colour. A JPEG spoils up to a fifth
LEAST_AREA = 0.05  # of all pixels, for those. A line drawing has none


def label_colours(patches: Tensor) -> Tensor | None:
    """(colours, C) of (B, C, H, W) patches, from the commonest on. None if they are no labels."""
    steps = functional.max_pool2d(patches, 2, 1) + functional.max_pool2d(-patches, 2, 1)
    is_even = steps.amax(dim=1) < NEAR  # an edge holds mixed colours
    pixels = patches[..., 1:, 1:].movedim(1, -1)[is_even]
    pixels = left = pixels[torch.randperm(len(pixels))[:PIXELS]]
    colours: list[Tensor] = []
    while len(left) and len(colours) < MOST_COLOURS:
        close = torch.cdist(left, left) < NEAR
        members = left[close[close.sum(dim=1).argmax()]]
        if len(members) < RAREST * len(pixels):
            break
        colours.append(members.median(dim=0).values)
        left = left[(left - colours[-1]).norm(dim=1) > APART]
    if len(colours) < 2:
        return None
    # A plain background does not make labels of photographs.
    distances, nearest = torch.cdist(pixels, torch.stack(colours)).min(dim=1)
    others = nearest > 0
    area, exact = is_even.float().mean() * others.float().mean(), distances[others] < EXACT
    is_flat = area >= LEAST_AREA and exact.float().mean() >= LEAST_EXACT
    return torch.stack(colours) if is_flat else None
