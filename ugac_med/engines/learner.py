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
from ugac_med.engines.objective import Objective, Outcome
from ugac_med.networks.discriminator import least_squares

DIRECTIONS = ((0, 1), (1, 0))
WARM_UP_STEPS = 30
FINAL_RATE = 0.02  # of the recipe's learning rate


class Learner:
    """Generator i reads domain i, and discriminator i judges it.

    Attributes:
        averaged: the generators with a moving average of their weights. These make the model.
    """

    def __init__(
        self,
        generator: Callable[[], nn.Module],
        discriminator: Callable[[], nn.Module],
        optimizer: Callable[..., Optimizer],
        objective: Objective,
        averaging: float,
        ranks: Ranks,
    ) -> None:
        self.objective, self.averaging = objective, averaging
        self.generators, self.discriminators = (
            nn.ModuleList(objective.hardware.place(make()) for _ in range(2))
            for make in (generator, discriminator)
        )
        self.averaged = deepcopy(self.generators).eval().requires_grad_(False)
        self.generator_optimizer = optimizer(self.generators.parameters())
        self.discriminator_optimizer = optimizer(self.discriminators.parameters())
        self._generator_pass = ranks.averaging_gradients(self.generators, self._translate)
        self._discriminator_pass = ranks.averaging_gradients(
            self.discriminators, self.discriminator_losses
        )

    def step(
        self, batch: Sequence[Patches], number: int, progress: float
    ) -> list[dict[str, Tensor]]:
        """Update the generators, then the discriminators. Gives the figures of each direction."""
        recipe = self.objective.recipe
        round_trip = recipe.has_round_trip(number, progress)
        self._set_learning_rate(number, progress)

        self.discriminators.requires_grad_(False)
        total, outcomes = self._generator_pass(batch, round_trip)
        _update(self.generator_optimizer, total)
        self._average(number)

        figures = [{k: loss.detach() for k, loss in each.losses.items()} for each in outcomes]
        if round_trip:
            self.discriminators.requires_grad_(True)
            real = [outcome.source for outcome in outcomes]
            losses = self._discriminator_pass(real, [o.translation.detach() for o in outcomes])
            _update(self.discriminator_optimizer, losses.sum())
            for direction, loss in zip(figures, losses.detach(), strict=True):
                direction["discriminator"] = loss

        if recipe.uncertainty:
            for direction, outcome in zip(figures, outcomes, strict=True):
                direction["mean_scale"] = outcome.errors.scale.detach().mean()
                direction["mean_shape"] = outcome.errors.shape.detach().mean()
        return figures

    def discriminator_losses(
        self, real: Sequence[Tensor], translations: Sequence[Tensor]
    ) -> Tensor:
        """Of each direction. Both arguments are in the order of the source domains."""
        losses = []
        for source, target in DIRECTIONS:
            images = torch.cat([real[target], translations[source]])
            with self.objective.hardware.autocast():
                true, fake = self.discriminators[target](images).chunk(2)
            losses.append((least_squares(true, real=True) + least_squares(fake, real=False)) / 2)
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

    def _translate(
        self, batch: Sequence[Patches], round_trip: bool
    ) -> tuple[Tensor, list[Outcome]]:
        outcomes = []
        for source, target in DIRECTIONS:
            there, back = self.generators[source], self.generators[target]
            judge = self.discriminators[target]
            outcomes.append(
                self.objective(batch[source], there, back, judge, round_trip=round_trip)
            )
        return torch.stack([self.objective.total(each.losses) for each in outcomes]).sum(), outcomes

    def _parts(self) -> dict[str, nn.Module | Optimizer]:
        return {
            "generators": self.generators,
            "discriminators": self.discriminators,
            "averaged": self.averaged,
            "generator_optimizer": self.generator_optimizer,
            "discriminator_optimizer": self.discriminator_optimizer,
        }

    def _set_learning_rate(self, number: int, progress: float) -> None:
        decay = FINAL_RATE + (1 - FINAL_RATE) * (1 + math.cos(math.pi * progress)) / 2
        rate = self.objective.recipe.learning_rate * decay * min(1, (number + 1) / WARM_UP_STEPS)
        for optimizer in (self.generator_optimizer, self.discriminator_optimizer):
            for group in optimizer.param_groups:
                group["lr"] = rate

    @torch.no_grad()
    def _average(self, number: int) -> None:
        # The memory grows with the run, so that a short one is not held back by its random start.
        decay = min(self.averaging, number / (number + 10))
        averaged, current = list(self.averaged.parameters()), list(self.generators.parameters())
        torch._foreach_lerp_(averaged, current, 1 - decay)  # type: ignore[arg-type]
        for kept, buffer in zip(self.averaged.buffers(), self.generators.buffers(), strict=True):
            kept.copy_(buffer)


def _update(optimizer: Optimizer, loss: Tensor) -> None:
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
