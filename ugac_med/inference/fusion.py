"""A network made ready to translate. On a CPU, each convolution takes its activation along.

`torch.compile` makes the same calls, but needs a C++ compiler and a long time to start.
"""

from typing import Any, TypeGuard

import torch
from torch import Tensor, nn

from ugac_med.model.hardware import Hardware

TYPICAL_BATCH, TYPICAL_SIDE = 4, 128  # a hint for the weights' layout; any size works


def for_inference(network: nn.Module, hardware: Hardware) -> nn.Module:
    """The network on its device, changed in place. It can no longer be trained, saved or copied."""
    network = hardware.place(network)
    if _can_fuse(hardware):
        _fuse_children(network, hardware.dtype)
    return network


class FusedConvolution(nn.Module):
    """One call of oneDNN, with weights that are cast and laid out for it once."""

    def __init__(self, layer: nn.Conv2d, leak: float | None, dtype: torch.dtype) -> None:
        super().__init__()
        self.dtype = dtype
        self.geometry = (layer.padding, layer.stride, layer.dilation, layer.groups)
        self.activation = ("none", []) if leak is None else ("leaky_relu", [leak])
        self.bias = None if layer.bias is None else layer.bias.detach().to(dtype)
        self.weight = torch.ops.mkldnn._reorder_convolution_weight(
            layer.weight.detach().to(dtype),
            *self.geometry,
            (TYPICAL_BATCH, layer.in_channels, TYPICAL_SIDE, TYPICAL_SIDE),
        )

    def forward(self, features: Tensor) -> Tensor:
        return torch.ops.mkldnn._convolution_pointwise.default(
            features.to(self.dtype), self.weight, self.bias, *self.geometry, *self.activation, ""
        )


def _can_fuse(hardware: Hardware) -> bool:
    if hardware.device.type != "cpu" or not torch.backends.mkldnn.is_available():
        return False
    return hardware.dtype == torch.float32 or torch.ops.mkldnn._is_mkldnn_bf16_supported()


def _fuse_children(parent: nn.Module, dtype: torch.dtype) -> None:
    """By exact types, and only in a Sequential: any other module may read its layers' weights."""
    for name, child in list(parent.named_children()):
        layers: list[Any] = list(child) if type(child) is nn.Sequential else []
        first, *rest = layers or [None]
        if _is_plain(first) and [type(layer) for layer in rest] in ([], [nn.LeakyReLU]):
            fused = FusedConvolution(first, rest[0].negative_slope if rest else None, dtype)
            setattr(parent, name, fused.eval())
        else:
            _fuse_children(child, dtype)


def _is_plain(layer: object) -> TypeGuard[nn.Conv2d]:
    return (
        type(layer) is nn.Conv2d
        and layer.padding_mode == "zeros"
        and not isinstance(layer.padding, str)
    )
