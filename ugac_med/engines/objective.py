"""What the generators minimise."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ugac_med.compute.hardware import Hardware
from ugac_med.data.patches import Patches
from ugac_med.engines.recipe import Recipe
from ugac_med.inferers.slices import neighbours_of
from ugac_med.losses.distribution import GeneralizedGaussian
from ugac_med.losses.terms import level_loss, mean_where
from ugac_med.networks.discriminator import least_squares

# Air has a tiny α, which would give its residuals most of the gradient.
LEAST_RELATIVE_SCALE = 0.5


@dataclass(frozen=True)
class Outcome:
    """`losses` are unweighted, and named as in the recipe."""

    source: Tensor
    translation: Tensor
    errors: GeneralizedGaussian
    losses: dict[str, Tensor]


@dataclass(frozen=True)
class Objective:
    recipe: Recipe
    augment: Callable[[Tensor], Tensor]
    structure_loss: Callable[[Tensor, Tensor], Tensor]
    sharpness_loss: Callable[[Tensor, Tensor, Tensor], Tensor]
    hardware: Hardware

    def __call__(
        self,
        patches: Patches,
        there: nn.Module,
        back: nn.Module,
        discriminator: nn.Module,
        *,
        round_trip: bool,
    ) -> Outcome:
        """One direction: `there` translates the patches, and `back` brings them home."""
        translations, scales, shapes = self._generate(there, self.augment(patches.source))
        channels = getattr(there, "channels", 1)
        source, translation = _middle(patches.source, channels), _middle(translations, channels)
        errors = GeneralizedGaussian(_middle(scales), _middle(shapes))
        losses = {}
        if round_trip:
            losses["cycle"] = self._cycle_loss(source, translations, back)
            with self.hardware.autocast():
                losses["adversarial"] = least_squares(discriminator(translation), real=True)
            # Not earlier: a copy satisfies it too, and would win before the contrast is learnt.
            if self.recipe.structure:
                losses["structure"] = self.structure_loss(translation, source)
        if self.recipe.anchored:
            known, anchor = patches.anchor.isfinite().float(), patches.anchor.nan_to_num()
            residual = translation - anchor
            losses["anchor"] = mean_where(residual.abs(), known)
            losses["level"] = level_loss(residual * known)
            if self.recipe.uncertainty:
                # Detached, or the image would give up wherever α is large.
                losses["error"] = mean_where(errors.loss(residual.detach()), known)
            if self.recipe.sharpness and round_trip:
                losses["sharpness"] = self.sharpness_loss(translation, anchor, known)
        return Outcome(source, translation, errors, losses)

    def total(self, losses: dict[str, Tensor]) -> Tensor:
        return torch.stack([getattr(self.recipe, k) * loss for k, loss in losses.items()]).sum()

    def _cycle_loss(self, source: Tensor, translations: Tensor, back: nn.Module) -> Tensor:
        if self.recipe.cycle_noise:  # drowns any faint pattern that could carry the source
            sigma = self.recipe.cycle_noise * torch.rand_like(translations[:, :1, :1, :1])
            translations = translations + sigma * torch.randn_like(translations)
        returned, scale, shape = self._generate(back, translations)
        residual = returned - source
        if not self.recipe.uncertainty:
            return residual.abs().mean()
        if not self.recipe.anchored:
            return GeneralizedGaussian(scale, shape).loss(residual).mean()
        # Here α and β belong to the translation. The round trip borrows their pattern, at the size
        # of its own residual, and is multiplied by that size to keep the gradient of an L1 loss.
        size = residual.detach().abs().mean()
        pattern = (scale / scale.mean()).detach().clamp_min(LEAST_RELATIVE_SCALE)
        return size * GeneralizedGaussian(size * pattern, shape.detach()).loss(residual).mean()

    def _generate(self, generator: nn.Module, stack: Tensor) -> tuple[Tensor, ...]:
        """Image, α and β of each slice in (B, S, H, W) that has all its neighbours there.

        For a picture, S is its colours.
        """
        channels = getattr(generator, "channels", 1)
        windows = stack.unfold(1, 2 * neighbours_of(generator) + channels, 1).movedim(-1, 2)
        with self.hardware.autocast():
            outputs = generator(windows.flatten(0, 1))
        parts = outputs.float().unflatten(0, windows.shape[:2]).split((channels, 1, 1), dim=2)
        return tuple(part.flatten(1, 2) for part in parts)


def _middle(stack: Tensor, channels: int = 1) -> Tensor:
    return stack.narrow(1, (stack.shape[1] - channels) // 2, channels)
