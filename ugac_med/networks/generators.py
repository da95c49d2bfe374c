"""The generators of all directions, run as one."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from ugac_med.direction import Direction
from ugac_med.networks.generator import Generator


class Generators(nn.ModuleList):
    """Generators may hold the same backbone. It then makes one pass for all their patches."""

    def __init__(self, generators: Mapping[Direction, nn.Module]) -> None:
        super().__init__(generators.values())
        self.directions = list(generators)

    def of(self, direction: Direction) -> nn.Module:
        return self[self.directions.index(direction)]

    def forward(self, directions: Sequence[Direction], batches: Sequence[Tensor]) -> list[Tensor]:
        """Each (B, planes, H, W) batch through the generator of its direction, in float32."""
        outputs: dict[int, Tensor] = {}
        sharing: dict[nn.Module, dict[int, Generator]] = defaultdict(dict)
        for index, generator in enumerate(map(self.of, directions)):
            # A subclass or a hook may do more than the three steps below.
            if type(generator) is Generator and generator.channels == 1:
                sharing[generator.backbone][index] = generator
            else:
                outputs[index] = generator(batches[index]).float()
        for backbone, group in sharing.items():
            stems = [generator.features(batches[index]) for index, generator in group.items()]
            features = backbone(torch.cat(stems)).split(list(map(len, stems)))
            for (index, generator), own in zip(group.items(), features, strict=True):
                height, width = batches[index].shape[-2:]
                outputs[index] = generator.heads(own)[..., :height, :width]
        return [outputs[index] for index in range(len(batches))]
