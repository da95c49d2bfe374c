"""The step of the recipe `exams`: one generator for any subset of contrasts, and no judge."""

import math
from copy import deepcopy

import torch
from torch import Tensor, nn

from ugac_med.compute.hardware import Hardware
from ugac_med.compute.ranks import Ranks
from ugac_med.engines.dataset import TrainingData
from ugac_med.engines.start import first_exam_generator
from ugac_med.engines.step import FINAL_RATE, Step
from ugac_med.losses.distribution import GeneralizedGaussian
from ugac_med.store.model_file import EXAM, Model, Weights
from ugac_med.synthesis.batch import Batch, Target
from ugac_med.synthesis.losses import Made, losses, sharpening
from ugac_med.synthesis.network import ExamGenerator

WARM_UP_STEPS, WARM_UP_SHARE = 150, 0.1  # whichever ends first
FALLING_SHARE = 0.85  # the rate is flat at first, and falls linearly over this share of the budget
MOST_GRADIENT = 2.0


class ExamStep(Step):
    """`frozen` makes the first leg of each round trip. In adapting, it is the starting model."""

    generators: ExamGenerator
    averaged: ExamGenerator

    def __init__(self, model: Model, data: TrainingData, hardware: Hardware, ranks: Ranks) -> None:
        super().__init__(first_exam_generator(model, data), data.settings, hardware)
        self.frozen = self.parts["frozen"] = deepcopy(self.averaged)
        self.own_terms = [t for t in self.settings.losses if t.weight and t.loss]
        exams, is_bound = self.settings.exams, data.adapts_exams and "added" not in model.training
        self._drift = exams.drift * (1 + 2 * len(data.sources.paired)) if is_bound else math.inf
        self._pass = ranks.averaging_gradients(self.generators, self._losses)

    def learn(self, batch: Batch, opened: bool) -> dict[str, Tensor]:
        total, figures = self._pass(batch.sent(self.hardware.send), opened)
        total.backward()
        nn.utils.clip_grad_norm_(self.generators.parameters(), MOST_GRADIENT)
        self.update_generators()
        return {"loss": total.detach()} | {f"{EXAM}/{k}": v.detach() for k, v in figures.items()}

    def rate(self, number: int, progress: float) -> float:
        """In adapting, more steps are smaller ones: few scans say only so much about a site."""
        steps = max(number / progress, 1) if progress else 1
        fall = min(1, max((1 - progress) / FALLING_SHARE, FINAL_RATE))
        rise = min(1, max((number + 1) / WARM_UP_STEPS, progress / WARM_UP_SHARE))
        return min(self.recipe.learning_rate, self._drift / steps) * rise * fall

    def weights(self) -> dict[str, Weights]:
        return {EXAM: dict(deepcopy(self.averaged).cpu().state_dict())}

    def run(self, network: nn.Module, planes: Tensor) -> Tensor:
        with self.hardware.autocast():
            return network(self.hardware.send(planes).to(self.hardware.dtype)).float()

    def _losses(self, batch: Batch, opened: bool) -> tuple[Tensor, dict[str, Tensor]]:
        made = Made.of(self.run(self.generators, batch.planes), batch)
        found = losses(made, batch.targets, self.settings.exams)
        weights = {name: getattr(self.recipe, name) for name in found}
        thin = self.run(self.generators.sharpener, batch.stacks.planes.movedim(3, 1))
        found["sharpener"], weights["sharpener"] = sharpening(thin, batch.stacks), 1
        for term in self.own_terms if len(batch.rows) else ():
            if (loss := term(_inputs_of_losses(made, batch.targets), opened)) is not None:
                found[term.name], weights[term.name] = loss, term.weight
        return torch.stack([weights[name] * loss for name, loss in found.items()]).sum(), found


def _inputs_of_losses(made: Made, target: Target) -> dict[str, object]:
    return {
        "translation": made.image,
        "errors": GeneralizedGaussian(made.scale, made.shape),
        "target": target.image,
        "weight": target.weight,
        "error_weight": target.weight * target.realism,
    }
