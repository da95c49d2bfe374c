"""On CPUs with AMX, a strided bfloat16 convolution gives garbage for an output of one column."""

from typing import Any

import torch
from torch import Tensor, nn


def mend_narrow_outputs(network: nn.Module) -> nn.Module:
    """Such an output is made again in float32. Small patches and thin stacks can cause one."""
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d) and max(layer.stride) > 1:
            layer.register_forward_hook(_again_if_narrow)
    return network


def _again_if_narrow(layer: nn.Module, inputs: Any, output: Tensor) -> Tensor:
    if not (output.is_cpu and output.dtype == torch.bfloat16 and output.shape[-1] == 1):
        return output
    with torch.autocast("cpu", enabled=False):
        return layer.forward(inputs[0].float()).bfloat16()
