"""Muon for the inner convolutions, and Adam for the rest."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

MOMENTUM = 0.9
LEAST_CHANNELS = 16  # stems and heads have fewer, and too few directions to even out
ADAM_STEP_SIZE = 0.2  # the usual root mean square of Adam's step, so that one rate serves both
NEWTON_SCHULZ, ITERATIONS = (3.4445, -4.7750, 2.0315), 5


class Muon(torch.optim.Adam):
    """A kernel's step is its momentum with all singular values set to about 1.

    That learns in fewer steps than Adam. PyTorch's own Muon takes no convolutions.
    `decay` shrinks the kernels, and the further arguments are Adam's.
    """

    def __init__(
        self, parameters: Iterable[nn.Parameter], decay: float = 0.03, **adam: Any
    ) -> None:
        super().__init__(parameters, **adam)
        if not 0 <= decay < 1:
            raise ValueError("decay must be at least 0, and below 1")
        self._decay = decay
        self.dtype = torch.float32  # of the iteration. A training sets it to its own precision

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        (group,), alike = self.param_groups, defaultdict(list)
        rate = group["lr"]
        for weight in group["params"]:
            if weight.grad is None or weight.dim() < 2 or min(weight.shape[:2]) < LEAST_CHANNELS:
                continue
            state = self.state[weight]
            if not state:  # Adam expects a step in each state that it loads
                state |= {"step": torch.zeros(()), "mean": torch.zeros_like(weight)}
            ahead = weight.grad.lerp(state["mean"].lerp_(weight.grad, 1 - MOMENTUM), MOMENTUM)
            alike[weight.shape].append((weight, ahead.movedim(1, -1)))  # as it lies in memory
            weight.grad = None  # so Adam passes it by
        for weights, directions in (zip(*each, strict=True) for each in alike.values()):
            steps = orthogonalised(torch.stack(directions).flatten(2), self.dtype)
            steps *= rate * ADAM_STEP_SIZE * max(steps.shape[1:]) ** 0.5
            for weight, step in zip(weights, steps.view(-1, *directions[0].shape), strict=True):
                weight.mul_(1 - rate * self._decay).sub_(step.movedim(-1, 1))
        super().step()


def orthogonalised(matrices: Tensor, dtype: torch.dtype) -> Tensor:
    """(B, rows, columns) with the same singular vectors, by the iteration of Newton and Schulz."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT, dtype).mT.contiguous()
    x = (matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp_min(1e-12)).to(dtype)
    linear, cubic, quintic = NEWTON_SCHULZ
    for _ in range(ITERATIONS):
        gram = x @ x.mT
        x = x.baddbmm(gram.baddbmm(gram, gram, beta=cubic, alpha=quintic), x, beta=linear)
    return x.float()
