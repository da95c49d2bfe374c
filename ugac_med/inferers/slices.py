"""Running a generator over a stack of slices."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from ugac_med.compute.cores import map_over_cores
from ugac_med.compute.hardware import Hardware
from ugac_med.errors import ScanError
from ugac_med.inferers.air import Occupied

CPU_BATCH, GPU_BATCH = 4, 32
BLANK_SIDE = 64
LEAST_STRIDE = 8  # assumed of a network that does not tell its `deepest_stride`
NO_MEMORY = "The GPU has too little memory, even for one slice. Free some, or use --device cpu."


@dataclass(frozen=True)
class SliceInferer:
    """Like MONAI's along the first axis, but it skips the air and gives each core its own slices.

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

    def __call__(self, inputs: Tensor, network: Callable, *_: Any, **__: Any) -> Tensor:
        """(B, planes, Z, Y, X) to (B, outputs, Z, Y, X), on the device of the inputs."""
        try:
            made = [self._on_device(each, network) for each in inputs.as_subclass(Tensor)]
        except torch.OutOfMemoryError:
            raise ScanError(NO_MEMORY) from None
        outputs = made[0][None] if len(made) == 1 else torch.stack(made)
        outputs = outputs.to(inputs.device, non_blocking=True)  # which takes pinned memory
        if made[0].is_cuda:
            torch.cuda.current_stream(made[0].device).synchronize()
        return outputs

    def _on_device(self, planes: Tensor, network: Callable) -> Tensor:
        """Nothing here waits for a GPU."""
        modules = list(network.modules()) if isinstance(network, nn.Module) else []
        device = next((w.device for module in modules for w in module.parameters()), planes.device)
        stride = max([LEAST_STRIDE, *(getattr(each, "deepest_stride", 0) for each in modules)])
        occupied = Occupied.of(planes, self.air_level, stride)
        wanted = occupied.slices.nonzero()[:, 0]
        box = (..., occupied.rows, occupied.columns)
        rows, columns = occupied.less_rim(*planes.shape[2:])

        @torch.no_grad()  # here, as it holds for one thread only
        def forward(batch: Tensor) -> Tensor:
            return network(Hardware(device, torch.float32).send(batch.float()))

        def fill(batch: Tensor) -> int:
            made = forward(planes[box].transpose(0, 1)[batch])
            for index, output in zip(batch.tolist(), made, strict=True):
                outputs[:, index][box][:, rows, columns] = output[:, rows, columns]
            return len(batch)

        has_air = planes[:, : len(wanted)][box].shape != planes.shape
        if has_air or not (channels := getattr(network, "out_channels", 0)):
            blank = forward(torch.full((1, len(planes), BLANK_SIDE, BLANK_SIDE), occupied.air))[0]
            channels = len(blank)
        outputs = torch.empty(channels, *planes.shape[1:], device=device)
        if has_air:
            outputs[:] = blank[:, BLANK_SIDE // 2, BLANK_SIDE // 2, None, None, None]
        on_cpu = device.type == "cpu"
        size = self.batch_size or (CPU_BATCH if on_cpu else GPU_BATCH)
        # Threads would take dropout's random numbers in no fixed order.
        in_threads = on_cpu and not any(module.training for module in modules)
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
