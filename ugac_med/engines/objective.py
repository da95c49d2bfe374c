"""What the generators minimise."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ugac_med.compute.hardware import Hardware
from ugac_med.data.patches import Patches
from ugac_med.engines.augmenter import Augmenter
from ugac_med.engines.recipe import Recipe
from ugac_med.losses.distribution import GeneralizedGaussian
from ugac_med.losses.weighted import Term
from ugac_med.networks.generators import Generators


class Outcome(NamedTuple):
    """Of one direction's patches: the inputs of the losses, and the losses before weighting."""

    patches: Patches
    values: dict[str, Any]
    losses: dict[str, Tensor]


@dataclass(frozen=True)
class Objective:
    """`domains` gives the order of the discriminators."""

    recipe: Recipe
    terms: Sequence[Term]
    augment: Augmenter
    domains: Sequence[str]
    hardware: Hardware

    def __call__(
        self,
        batch: Sequence[Patches],
        generators: Generators,
        discriminators: nn.ModuleList,
        opened: bool,
    ) -> tuple[Tensor, list[Outcome]]:
        """The weighted sum, over all directions. The round trips begin once it is `opened`."""
        batch, inputs = self.augment(batch)
        with self.hardware.autocast():
            made = generators([patches.direction for patches in batch], inputs)
        outcomes = [
            Outcome(p, self._first_leg(p, own), {}) for p, own in zip(batch, made, strict=True)
        ]
        real = [outcome for outcome in outcomes if opened and not outcome.patches.simulated]
        if real and self.needs("returned"):
            # Painted labels are targets too, but teach α and β nothing.
            has_targets = not self.recipe.painting and any(p.target is not None for p in batch)
            self._return(real, generators, has_targets)
        for patches, values, _ in real if self.needs("scores") else ():
            values["scores"] = self.judge(
                discriminators, patches.direction.target, values["translation"]
            )
        weighted, most = [], max(len(patches.source) for patches in batch)
        for patches, values, losses in outcomes:
            for term in self.terms:
                if (loss := term(values, opened)) is not None:
                    losses[term.name] = loss
                    weighted.append(loss * ((term.weight or 0) * len(patches.source) / most))
        return torch.stack(weighted).sum(), outcomes

    def needs(self, name: str) -> bool:
        return any(name in term.inputs for term in self.terms)

    def judge(self, discriminators: nn.ModuleList, domain: str, images: Tensor) -> Tensor:
        with self.hardware.autocast():
            scores = discriminators[self.domains.index(domain)](images)
        return scores[-1] if isinstance(scores, list | tuple) else scores  # MONAI's give each layer

    def _first_leg(self, patches: Patches, made: Tensor) -> dict[str, Any]:
        translation, errors = self._parts(made)
        planes, channels = _planes(patches), translation.shape[1]
        source = patches.source.narrow(1, (planes - channels) // 2, channels)
        values: dict[str, Any] = {"source": source, "translation": translation}
        if errors:
            values["errors"] = errors
        if patches.target is not None and patches.weight is not None:
            known = patches.weight > 0
            # So a loss that takes no weight finds no error where the target is unknown.
            values["target"] = torch.where(known, patches.target, translation.detach())
            values |= {
                "weight": patches.weight,
                "error_weight": patches.weight * patches.teaches_errors,
            }
        return values

    def _return(self, outcomes: list[Outcome], generators: Generators, has_targets: bool) -> None:
        inputs = []
        for patches, values, _ in outcomes:
            image = values["translation"]
            if self.recipe.cycle_noise:  # drowns any faint pattern that could carry the source
                sigma = self.recipe.cycle_noise * torch.rand_like(image[:, :1, :1, :1])
                image = image + sigma * torch.randn_like(image)
            # The slice stands in for its own context, as it does in a stack of thick slices.
            inputs.append(image.expand(-1, _planes(patches), -1, -1))
        with self.hardware.autocast():
            made = generators([outcome.patches.direction.back for outcome in outcomes], inputs)
        for outcome, own in zip(outcomes, made, strict=True):
            returned, errors = self._parts(own)
            outcome.values.update(returned=returned, return_errors=errors, has_targets=has_targets)

    def _parts(self, made: Tensor) -> tuple[Tensor, GeneralizedGaussian | None]:
        image, scale, shape = made.split([made.shape[1] - 2, 1, 1], dim=1)
        return image, GeneralizedGaussian(scale, shape) if self.recipe.uncertainty else None


def _planes(patches: Patches) -> int:
    """Of each input."""
    return patches.source.shape[1] // len(patches.direction.sources)
