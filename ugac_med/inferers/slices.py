"""Running a generator over a stack of slices."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ugac_med.compute.cores import map_over_cores
from ugac_med.compute.hardware import Hardware
from ugac_med.errors import ScanError
from ugac_med.inferers.air import Occupied

CPU_BATCH, GPU_BATCH = 4, 32
BLANK_SIDE = 64
NO_MEMORY = "The GPU has too little memory, even for one slice. Free some, or use --device cpu."

Inferer = Callable[..., Tensor]  # called like a SliceInferer


@dataclass(frozen=True)
class SliceInferer:
    """Like MONAI's, but each slice comes with the neighbours that the generator asks for.

    Args:
        batch_size: slices at a time, on a GPU or on each core. By default, what suits the device.
        air_level: the share of the typical tissue's intensity below which there is air. The air
            around the head gets what the network makes of a blank. With 0, it sees every voxel.
    """

    batch_size: int | None = None
    air_level: float = 0.1

    def __post_init__(self) -> None:
        size = self.batch_size
        if size is not None and (not isinstance(size, int) or size < 1):
            raise ValueError("batch_size must be a positive whole number")
        if not isinstance(self.air_level, int | float) or not 0 <= self.air_level < 1:
            raise ValueError("air_level must be at least 0, and below 1")

    def __call__(
        self, slices: Tensor, network: nn.Module, hardware: Hardware, which: Tensor | None = None
    ) -> Tensor:
        """(Z, Y, X) to (Z, 3, Y, X) on the CPU. `which` picks some of the slices by index."""
        which = torch.arange(len(slices)) if which is None else which
        try:
            outputs = self._on_device(slices, network, hardware, which)
        except torch.OutOfMemoryError:
            raise ScanError(NO_MEMORY) from None
        outputs = outputs.to("cpu", non_blocking=True)  # which takes pinned memory
        if hardware.device.type == "cuda":
            torch.cuda.current_stream().synchronize()
        return outputs

    def _on_device(
        self, slices: Tensor, network: nn.Module, hardware: Hardware, which: Tensor
    ) -> Tensor:
        """Nothing here waits for a GPU."""
        reach = neighbours_of(network)
        stacks = (which[:, None] + torch.arange(-reach, reach + 1)).clamp(0, len(slices) - 1)
        occupied = Occupied.of(slices, self.air_level)
        wanted = occupied.slices[stacks].any(dim=1).nonzero()[:, 0]
        box = (..., occupied.rows, occupied.columns)
        rows, columns = occupied.less_rim(*slices.shape[1:])
        # Each channel is one block of memory, and so becomes a volume without a copy.
        outputs = torch.empty(3, len(which), *slices.shape[1:], device=hardware.device)
        outputs = outputs.transpose(0, 1)

        @torch.no_grad()  # here, as both modes hold for one thread only
        def forward(inputs: Tensor) -> Tensor:
            with hardware.autocast():
                return network(hardware.send(inputs.float()))

        def fill(batch: Tensor) -> int:
            made = forward(slices[box][stacks[batch]])
            for index, output in zip(batch.tolist(), made, strict=True):
                outputs[index][box][:, rows, columns] = output[:, rows, columns]
            return len(batch)

        if outputs[: len(wanted)][box].shape != outputs.shape:
            blank = torch.full((1, stacks.shape[1], BLANK_SIDE, BLANK_SIDE), occupied.air)
            outputs[:] = forward(blank)[..., BLANK_SIDE // 2, BLANK_SIDE // 2, None, None]
        on_cpu = hardware.device.type == "cpu"
        size = self.batch_size or (CPU_BATCH if on_cpu else GPU_BATCH)
        # Threads would take dropout's random numbers in no fixed order.
        in_threads = on_cpu and not any(module.training for module in network.modules())
        with map_over_cores() if in_threads else nullcontext(map) as each:
            while len(wanted):
                try:
                    for count in each(fill, wanted.split(size)):
                        wanted = wanted[count:]
                except torch.OutOfMemoryError:
                    size = min(size, len(wanted)) // 2
                    if not size:
                        raise
        return outputs


def neighbours_of(network: nn.Module) -> int:
    return getattr(network, "neighbours", 0)
