"""What every kind of step shares: the optimisers, their schedule, and the averaged weights."""

import math
from abc import ABC, abstractmethod
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from ugac_med.compute.hardware import Hardware
from ugac_med.engines.muon import Muon
from ugac_med.engines.settings import TrainSettings
from ugac_med.errors import UserError
from ugac_med.networks.narrow import mend_narrow_outputs
from ugac_med.store.model_file import Weights

WARM_UP_STEPS = 30
FINAL_RATE = 0.02  # of the recipe's learning rate


class Step(ABC):
    """`averaged` is a moving average of `generators`, and makes the model.

    `parts` is all that a checkpoint holds of it, by name.
    """

    def __init__(self, generators: nn.Module, settings: TrainSettings, hardware: Hardware) -> None:
        self.settings, self.recipe, self.hardware = settings, settings.chosen, hardware
        self.parts: dict[str, nn.Module | Optimizer] = {}
        self.generators = generators
        self.optimizer = self.add("generator", generators)
        self.averaged = self.parts["averaged"] = deepcopy(generators).eval().requires_grad_(False)
        self._rate, self._renewal = (torch.zeros((), device=hardware.device) for _ in range(2))

    @abstractmethod
    def learn(self, batch: Any, opened: bool) -> dict[str, Tensor]:
        """Gives the figures to log. The round trips begin once it is `opened`."""

    @abstractmethod
    def weights(self) -> dict[str, Weights]:
        """A copy of the averaged ones, as a model holds them."""

    def start(self, seed: int, number: int, progress: float) -> None:
        """Before each step. What changes from one to the next lies in tensors."""
        torch.manual_seed(seed)
        self._rate.fill_(self.rate(number, progress))
        for part in self.parts.values():
            for group in part.param_groups if isinstance(part, Optimizer) else ():
                group["lr"] = self._rate
        # The memory grows with the run, so that a short one is not held back by its start.
        self._renewal.fill_(1 - min(self.settings.averaging, number / (number + 10)))

    def rate(self, number: int, progress: float) -> float:
        decay = FINAL_RATE + (1 - FINAL_RATE) * (1 + math.cos(math.pi * progress)) / 2
        return self.recipe.learning_rate * decay * min(1, (number + 1) / WARM_UP_STEPS)

    def add(self, name: str, networks: nn.Module) -> Optimizer:
        mend_narrow_outputs(self.hardware.place(networks)).train()
        try:
            optimizer = self.settings.optimizer(networks.parameters())
        except (TypeError, ValueError) as error:
            raise UserError(f"The setting optimizer is wrong: {error}.") from error
        if isinstance(optimizer, Muon):
            optimizer.dtype = self.hardware.dtype
        self.parts |= {f"{name}s": networks, f"{name}_optimizer": optimizer}
        return optimizer

    def update_generators(self) -> None:
        """Along their gradients."""
        self.optimizer.step()
        self.optimizer.zero_grad()
        kept, new = self.averaged, self.generators
        with torch.no_grad():
            for average, weight in zip(kept.parameters(), new.parameters(), strict=True):
                average.lerp_(weight, self._renewal)
            for old, buffer in zip(kept.buffers(), new.buffers(), strict=True):
                old.copy_(buffer)

    def is_finite(self) -> bool:
        networks = [part for part in self.parts.values() if isinstance(part, nn.Module)]
        weights = [weight for network in networks for weight in network.parameters()]
        return bool(nn.utils.get_total_norm(weights).isfinite())
