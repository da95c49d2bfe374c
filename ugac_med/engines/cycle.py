"""The paper's step: a generator for each direction, and a discriminator for each domain."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ugac_med.compute.hardware import Hardware
from ugac_med.compute.ranks import Ranks
from ugac_med.data.patches import Patches
from ugac_med.direction import Direction
from ugac_med.engines.augmenter import Augmenter
from ugac_med.engines.dataset import TrainingData
from ugac_med.engines.start import first_generators
from ugac_med.engines.step import Step
from ugac_med.losses.distribution import GeneralizedGaussian
from ugac_med.losses.terms import least_squares
from ugac_med.networks.generators import Generators
from ugac_med.store.blueprint import build
from ugac_med.store.model_file import Model, Weights


class Trip(NamedTuple):
    """Of one direction's patches: the inputs of the losses, and the losses before weighting."""

    patches: Patches
    values: dict[str, Any]
    losses: dict[str, Tensor]


class CycleStep(Step):
    """It reads no value, and makes the same calls each time, so a CUDA graph can replay it."""

    generators: Generators
    averaged: Generators

    def __init__(self, model: Model, data: TrainingData, hardware: Hardware, ranks: Ranks) -> None:
        generators, settings, domains = first_generators(model, data), data.settings, data.domains
        super().__init__(generators, settings, hardware)
        self.domains, self.terms = domains, settings.terms
        self.needed = {name for term in self.terms for name in term.inputs}
        self.augment = Augmenter(settings.augmentation)
        judges = (build(settings.discriminator, nn.Module) for _ in domains)
        self.discriminators = nn.ModuleList(judges)
        self.discriminator_optimizer = self.add("discriminator", self.discriminators)
        some_rest = bool(settings.patches.emphasis)
        self._generator_pass = ranks.averaging_gradients(generators, self.generator_loss, some_rest)
        self._discriminator_pass = ranks.averaging_gradients(
            self.discriminators, self.discriminator_losses, some_rest
        )

    def learn(self, batch: Sequence[Patches], opened: bool) -> dict[str, Tensor]:
        self.discriminators.requires_grad_(False)
        total, trips = self._generator_pass(batch, opened)
        total.backward()
        self.update_generators()

        figures = {"loss": total.detach()}
        if judged := [trip for trip in trips if "scores" in trip.values]:
            self.discriminators.requires_grad_(True)
            losses = self._discriminator_pass(
                [trip.patches.direction for trip in judged],
                [trip.values["source"] for trip in judged],
                [trip.values["translation"].detach() for trip in judged],
            )
            if losses.requires_grad:
                losses.sum().backward()
                self.discriminator_optimizer.step()
                self.discriminator_optimizer.zero_grad()
            for patches, _, own in judged:
                own["discriminator"] = losses[self.domains.index(patches.direction.target)]
        return figures | {name: value for trip in trips for name, value in _figures(trip).items()}

    def generator_loss(self, batch: Sequence[Patches], opened: bool) -> tuple[Tensor, list[Trip]]:
        """a → b, b → ā, the judge of b, and the weighted sum of the losses on them."""
        batch, inputs = self.augment(batch)
        there = self._translate([patches.direction for patches in batch], inputs)
        trips = [Trip(p, _first_leg(p, *made), {}) for p, made in zip(batch, there, strict=True)]
        real = [trip for trip in trips if opened and not trip.patches.simulated]
        if real and self.needed & {"returned", "return_errors", "has_targets"}:
            back = self._translate(
                [trip.patches.direction.back for trip in real], list(map(self._way_back, real))
            )
            # Painted labels are targets too, but teach α and β nothing.
            has_targets = not self.recipe.painting and any(p.target is not None for p in batch)
            for trip, (returned, errors) in zip(real, back, strict=True):
                trip.values.update(returned=returned, return_errors=errors, has_targets=has_targets)
        for patches, values, _ in real if "scores" in self.needed else ():
            values["scores"] = self._judge(patches.direction.target, values["translation"])

        weighted, most = [], max(len(patches.source) for patches in batch)
        for patches, values, losses in trips:
            for term in self.terms:
                if (loss := term(values, opened)) is not None:
                    losses[term.name] = loss
                    weighted.append(loss * ((term.weight or 0) * len(patches.source) / most))
        return torch.stack(weighted).sum(), trips

    def discriminator_losses(
        self,
        directions: Sequence[Direction],
        sources: Sequence[Tensor],
        translations: Sequence[Tensor],
    ) -> Tensor:
        """Of each domain. The sources are its real images."""
        losses = []
        for domain in self.domains:
            real = [s for d, s in zip(directions, sources, strict=True) if d.sources[0] == domain]
            fake = [t for d, t in zip(directions, translations, strict=True) if d.target == domain]
            if not (real and fake):  # its directions rest in this step
                losses.append(sources[0].new_zeros(()))
                continue
            scores = self._judge(domain, torch.cat(real + fake))
            true, false = scores.tensor_split([sum(map(len, real))])
            losses.append((least_squares(true, real=True) + least_squares(false, real=False)) / 2)
        return torch.stack(losses)

    def start(self, seed: int, number: int, progress: float) -> None:
        super().start(seed, number, progress)
        self.augment.seed(seed)

    def weights(self) -> dict[str, Weights]:
        averaged = deepcopy(self.averaged).cpu()  # a shared backbone stays one
        return {str(d): dict(averaged.of(d).state_dict()) for d in averaged.directions}

    def _translate(
        self, directions: Sequence[Direction], inputs: Sequence[Tensor]
    ) -> list[tuple[Tensor, GeneralizedGaussian | None]]:
        with self.hardware.autocast():
            made = self.generators(directions, inputs)
        return [
            (image, GeneralizedGaussian(scale, shape) if self.recipe.uncertainty else None)
            for image, scale, shape in (own.split([own.shape[1] - 2, 1, 1], 1) for own in made)
        ]

    def _way_back(self, trip: Trip) -> Tensor:
        image = trip.values["translation"]
        if self.recipe.cycle_noise:  # drowns any faint pattern that could carry the source
            sigma = self.recipe.cycle_noise * torch.rand_like(image[:, :1, :1, :1])
            image = image + sigma * torch.randn_like(image)
        # The slice stands in for its own context, as it does in a stack of thick slices.
        return image.expand(-1, _planes(trip.patches), -1, -1)

    def _judge(self, domain: str, images: Tensor) -> Tensor:
        with self.hardware.autocast():
            scores = self.discriminators[self.domains.index(domain)](images)
        return scores[-1] if isinstance(scores, list | tuple) else scores  # MONAI's give each layer


def _first_leg(
    patches: Patches, translation: Tensor, errors: GeneralizedGaussian | None
) -> dict[str, Any]:
    channels = translation.shape[1]
    source = patches.source.narrow(1, (_planes(patches) - channels) // 2, channels)
    values: dict[str, Any] = {"source": source, "translation": translation}
    if errors:
        values["errors"] = errors
    if patches.target is not None and patches.weight is not None:
        # So a loss that takes no weight finds no error where the target is unknown.
        values["target"] = torch.where(patches.weight > 0, patches.target, translation.detach())
        values["weight"] = patches.weight
        values["error_weight"] = patches.weight * patches.teaches_errors
    return values


def _planes(patches: Patches) -> int:
    """Of each input."""
    return patches.source.shape[1] // len(patches.direction.sources)


def _figures(trip: Trip) -> dict[str, Tensor]:
    figures = dict(trip.losses)
    if errors := trip.values.get("errors"):
        figures["mean_scale"] = errors.scale.detach().mean()
        figures["mean_shape"] = errors.shape.detach().mean()
    group = f"{trip.patches.direction}{'/simulated' * trip.patches.simulated}"
    return {f"{group}/{name}": value.detach() for name, value in figures.items()}
