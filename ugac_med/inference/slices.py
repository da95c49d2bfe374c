"""Running a generator over a stack of slices."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ugac_med.model.hardware import Hardware


@dataclass(frozen=True)
class SliceInferer:
    """Like MONAI's, but each slice comes with the neighbours that the generator asks for."""

    batch_size: int = 4

    def __post_init__(self) -> None:
        if not isinstance(self.batch_size, int) or self.batch_size < 1:
            raise ValueError("batch_size must be a positive whole number")

    @torch.no_grad()
    def __call__(
        self, slices: Tensor, network: nn.Module, hardware: Hardware, which: Tensor | None = None
    ) -> Tensor:
        """(Z, Y, X) to (Z, 3, Y, X) on the CPU. `which` picks some of the slices by index."""
        which = torch.arange(len(slices)) if which is None else which
        reach = neighbours_of(network)
        stacks = (which[:, None] + torch.arange(-reach, reach + 1)).clamp(0, len(slices) - 1)
        outputs = torch.empty(len(which), 3, *slices.shape[1:])
        with hardware.autocast():
            for stack, output in zip(
                stacks.split(self.batch_size), outputs.split(self.batch_size), strict=True
            ):
                output.copy_(network(slices[stack].to(hardware.device, torch.float32)))
        return outputs


def neighbours_of(network: nn.Module) -> int:
    return getattr(network, "neighbours", 0)
