"""A start for the generator of whole exams, from a model with a generator for each direction."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from ugac_med.direction import Direction
from ugac_med.synthesis.network import CONTEXT_MM, OWN_OUTPUTS, PLANES, REACH, ExamGenerator


@torch.no_grad()
def inherit(
    network: ExamGenerator, weights: Mapping[str, Mapping[str, Tensor]], context_mm: Sequence[float]
) -> None:
    """Take over the backbone that `weights` share. The network's may be wider.

    Each contrast is read and written as in the first direction that does so, so the first two
    directions start out nearly as they were. `context_mm` is where their planes lie.
    """
    directions = {Direction.parse(name): own for name, own in weights.items()}
    first = next(iter(weights.values()))
    for name, ours in network.backbone.state_dict().items():
        theirs = first[f"backbone.0.{name}"]
        ours[: len(theirs)] = 0  # so the further channels change nothing yet
        ours[tuple(map(slice, theirs.shape))] = theirs

    stem, head, width = (
        network.stem[0].state_dict(),
        network.head[0].state_dict(),
        len(first["stem.0.bias"]),
    )
    stem["weight"][:width], stem["bias"][:width] = 0, 0
    shares = torch.tensor(
        np.array([np.interp(context_mm, CONTEXT_MM, row) for row in np.eye(REACH)])
    )
    for number, source in enumerate(network.sources):
        own = next(each for direction, each in directions.items() if direction.sources == (source,))
        planes = stem["weight"][:width, number * PLANES : (number + 1) * PLANES]
        planes[:, :REACH] = torch.einsum("oihw,pi->ophw", own["stem.0.weight"], shares.float())
        planes[:, REACH] = own["stem.0.bias"][:, None, None] / 16  # the bias, where it is present
    for number, target in enumerate(network.targets):
        own = next(each for direction, each in directions.items() if direction.target == target)
        row = number * (OWN_OUTPUTS + len(network.sources))
        head["weight"][row : row + 4, :width] = own["image_head.0.weight"]
        head["bias"][row : row + 4] = own["image_head.0.bias"]
