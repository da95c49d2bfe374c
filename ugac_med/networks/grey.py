"""Holding a colour generator to grey, where its target domain has no colour."""

import torch
from torch import Tensor, nn


def keep_grey(generator: nn.Module) -> None:
    """Otherwise it would hide the source in faint colours, which no real grey picture has."""
    generator.register_forward_hook(_with_mean_colour)


def _with_mean_colour(_: nn.Module, __: object, outputs: Tensor) -> Tensor:
    colours, errors = outputs[:, :-2], outputs[:, -2:]
    return torch.cat([colours.mean(dim=1, keepdim=True).expand_as(colours), errors], dim=1)
