"""A network made ready to translate. On a CPU, each convolution takes its activation along.

Where PyTorch cannot do that, the network runs as it is.
`torch.compile` makes the same calls, but needs a C++ compiler and a long time to start.
"""

from typing import Any, TypeGuard

import torch
from torch import Tensor, nn
from torch.nn import functional

from ugac_med.compute.hardware import Hardware

TYPICAL_BATCH, TYPICAL_SIDE = 4, 128  # a hint for the weights' layout; any size works
LANES = 16  # the outputs that a vector instruction computes, however few a layer has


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
        self.step = layer.stride[1]
        reach = layer.dilation[1] * (layer.kernel_size[1] - 1) + 1
        self.two_column_input = reach + self.step - 2 * int(layer.padding[1])
        self.activation = ("none", []) if leak is None else ("leaky_relu", [leak])
        self.bias = None if layer.bias is None else layer.bias.detach().to(dtype)
        self.weight = torch.ops.mkldnn._reorder_convolution_weight(
            layer.weight.detach().to(dtype),
            *self.geometry,
            (TYPICAL_BATCH, layer.in_channels, TYPICAL_SIDE, TYPICAL_SIDE),
        )

    def forward(self, features: Tensor) -> Tensor:
        # On CPUs with AMX, oneDNN gives garbage for a strided output of a single column.
        if self.step > 1 and (lacking := self.two_column_input - features.shape[-1]) > 0:
            return self(functional.pad(features, (0, lacking)))[..., :1]
        return torch.ops.mkldnn._convolution_pointwise.default(
            features.to(self.dtype), self.weight, self.bias, *self.geometry, *self.activation, ""
        )


class NarrowConvolution(nn.Module):
    """A 3 × 3 convolution with few outputs, computed for 2 × 2 pixels at once to fill the lanes."""

    def __init__(self, layer: nn.Conv2d, leak: float | None, dtype: torch.dtype) -> None:
        super().__init__()
        assert layer.bias is not None
        shifts = [(x, 1 - x, y, 1 - y) for y in (0, 1) for x in (0, 1)]
        wide = nn.Conv2d(layer.in_channels, 4 * layer.out_channels, 4, 2, 1, device="meta")
        wide.weight = nn.Parameter(torch.cat([functional.pad(layer.weight, s) for s in shifts]))
        wide.bias = nn.Parameter(layer.bias.repeat(4))
        self.wide = FusedConvolution(wide, leak, dtype)

    @staticmethod
    def suits(layer: nn.Conv2d) -> bool:
        geometry = (
            *layer.kernel_size,
            *layer.stride,
            *layer.padding,
            *layer.dilation,
            layer.groups,
        )
        usual = geometry == (3, 3, 1, 1, 1, 1, 1, 1, 1) and layer.bias is not None
        return usual and 4 * layer.out_channels <= LANES

    def forward(self, features: Tensor) -> Tensor:
        height, width = features.shape[-2:]
        if height % 2 or width % 2:
            features = functional.pad(features, (0, width % 2, 0, height % 2))
        # To (B, H / 2, 2, W / 2, 2, C), which keeps the channels last in memory.
        blocks = self.wide(features).unflatten(1, (2, 2, -1)).permute(0, 4, 1, 5, 2, 3)
        return blocks.flatten(3, 4).flatten(1, 2).movedim(3, 1)[..., :height, :width]


def _can_fuse(hardware: Hardware) -> bool:
    if hardware.device.type != "cpu" or not torch.backends.mkldnn.is_available():
        return False
    try:  # the operators are private, so another PyTorch may lack them or want other arguments
        with torch.random.fork_rng(devices=()):  # the device `meta` takes half a second to import
            layer = FusedConvolution(nn.Conv2d(1, 1, 1), 0.1, hardware.dtype)
        layer(torch.zeros(1, 1, 2, 2))
    except (AttributeError, RuntimeError, TypeError):
        return False
    return True


def _fuse_children(parent: nn.Module, dtype: torch.dtype) -> None:
    """By exact types, and only in a Sequential: any other module may read its layers' weights."""
    for name, child in list(parent.named_children()):
        layers: list[Any] = list(child) if type(child) is nn.Sequential else []
        first, *rest = layers or [None]
        if _is_plain(first) and [type(layer) for layer in rest] in ([], [nn.LeakyReLU]):
            kind = NarrowConvolution if NarrowConvolution.suits(first) else FusedConvolution
            fused = kind(first, rest[0].negative_slope if rest else None, dtype)
            setattr(parent, name, fused.eval())
        else:
            _fuse_children(child, dtype)


def _is_plain(layer: object) -> TypeGuard[nn.Conv2d]:
    return (
        type(layer) is nn.Conv2d
        and layer.padding_mode == "zeros"
        and not isinstance(layer.padding, str)
    )
