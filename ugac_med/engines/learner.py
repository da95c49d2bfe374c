"""The networks, their optimisers, and the training step that every recipe shares."""

import math
from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from ugac_med.compute.ranks import Ranks
from ugac_med.data.patches import Patches
from ugac_med.direction import Direction
from ugac_med.engines.muon import Muon
from ugac_med.engines.objective import Objective, Outcome
from ugac_med.losses.terms import least_squares
from ugac_med.networks.generators import Generators

WARM_UP_STEPS = 30
FINAL_RATE = 0.02  # of the recipe's learning rate


class Learner:
    """A generator for each direction, and a discriminator for each domain.

    Attributes:
        averaged: the generators with a moving average of their weights. These make the model.

    With `some_rest`, a step may hold no patch of a direction.
    """

    def __init__(
        self,
        generators: Generators,
        discriminators: nn.ModuleList,
        optimizer: Callable[..., Optimizer],
        objective: Objective,
        averaging: float,
        ranks: Ranks,
        some_rest: bool,
    ) -> None:
        self.objective, self.averaging, hardware = objective, averaging, objective.hardware
        self.generators, self.discriminators = generators, discriminators
        for networks in (generators, discriminators):
            hardware.place(networks).train()
        self.averaged = deepcopy(generators).eval().requires_grad_(False)
        self.generator_optimizer = optimizer(generators.parameters())
        self.discriminator_optimizer = optimizer(discriminators.parameters())
        for each in (self.generator_optimizer, self.discriminator_optimizer):
            if isinstance(each, Muon):
                each.dtype = hardware.dtype
        self._rate, self._renewal = (torch.zeros((), device=hardware.device) for _ in range(2))
        self._generator_pass = ranks.averaging_gradients(generators, objective, some_rest)
        self._discriminator_pass = ranks.averaging_gradients(
            discriminators, self.judging_losses, some_rest
        )

    def schedule(self, number: int, progress: float) -> None:
        """Before each step. What changes from one to the next lies in tensors."""
        decay = FINAL_RATE + (1 - FINAL_RATE) * (1 + math.cos(math.pi * progress)) / 2
        warmth = min(1, (number + 1) / WARM_UP_STEPS)
        self._rate.fill_(self.objective.recipe.learning_rate * decay * warmth)
        for optimizer in (self.generator_optimizer, self.discriminator_optimizer):
            for group in optimizer.param_groups:
                group["lr"] = self._rate
        # The memory grows with the run, so that a short one is not held back by its start.
        self._renewal.fill_(1 - min(self.averaging, number / (number + 10)))

    def step(self, batch: Sequence[Patches], opened: bool) -> dict[str, Tensor]:
        """Update the generators, then the discriminators. Gives the figures to log.

        It reads no value, and makes the same calls each time, so a CUDA graph can replay it.
        """
        self.discriminators.requires_grad_(False)
        total, outcomes = self._generator_pass(batch, self.generators, self.discriminators, opened)
        _update(self.generator_optimizer, total)
        self._average()

        if judged := [outcome for outcome in outcomes if "scores" in outcome.values]:
            self.discriminators.requires_grad_(True)
            losses = self._discriminator_pass(
                [outcome.patches.direction for outcome in judged],
                [outcome.values["source"] for outcome in judged],
                [outcome.values["translation"].detach() for outcome in judged],
            )
            if losses.requires_grad:
                _update(self.discriminator_optimizer, losses.sum())
            for outcome in judged:
                domain = self.objective.domains.index(outcome.patches.direction.target)
                outcome.losses["discriminator"] = losses[domain]
        return {"loss": total.detach()} | {k: v for o in outcomes for k, v in _figures(o).items()}

    def judging_losses(
        self,
        directions: Sequence[Direction],
        sources: Sequence[Tensor],
        translations: Sequence[Tensor],
    ) -> Tensor:
        """Of each domain's discriminator. The sources are its real images."""
        losses = []
        for domain in self.objective.domains:
            real = [s for d, s in zip(directions, sources, strict=True) if d.sources[0] == domain]
            fake = [t for d, t in zip(directions, translations, strict=True) if d.target == domain]
            if not (real and fake):  # its directions rest in this step
                losses.append(sources[0].new_zeros(()))
                continue
            scores = self.objective.judge(self.discriminators, domain, torch.cat(real + fake))
            true, false = scores.tensor_split([sum(map(len, real))])
            losses.append((least_squares(true, real=True) + least_squares(false, real=False)) / 2)
        return torch.stack(losses)

    def is_finite(self) -> bool:
        networks = (self.generators, self.discriminators, self.averaged)
        weights = [weight for network in networks for weight in network.parameters()]
        return bool(nn.utils.get_total_norm(weights).isfinite())

    def state_dict(self) -> dict[str, Any]:
        return {name: part.state_dict() for name, part in self._parts().items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, part in self._parts().items():
            part.load_state_dict(state[name])

    def _parts(self) -> dict[str, nn.Module | Optimizer]:
        return {
            "generators": self.generators,
            "discriminators": self.discriminators,
            "averaged": self.averaged,
            "generator_optimizer": self.generator_optimizer,
            "discriminator_optimizer": self.discriminator_optimizer,
        }

    @torch.no_grad()
    def _average(self) -> None:
        for kept, new in zip(self.averaged.parameters(), self.generators.parameters(), strict=True):
            kept.lerp_(new, self._renewal)
        for old, buffer in zip(self.averaged.buffers(), self.generators.buffers(), strict=True):
            old.copy_(buffer)


def _figures(outcome: Outcome) -> dict[str, Tensor]:
    figures = dict(outcome.losses)
    if errors := outcome.values.get("errors"):
        figures |= {
            "mean_scale": errors.scale.detach().mean(),
            "mean_shape": errors.shape.detach().mean(),
        }
    group = f"{outcome.patches.direction}{'/simulated' * outcome.patches.simulated}"
    return {f"{group}/{name}": value.detach() for name, value in figures.items()}


def _update(optimizer: Optimizer, loss: Tensor) -> None:
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
