"""The step of the recipe `exams`: one generator for any subset of contrasts, and no judge."""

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
from ugac_med.synthesis.examples import Batch
from ugac_med.synthesis.losses import losses
from ugac_med.synthesis.network import ExamGenerator

WARM_UP_STEPS, WARM_UP_SHARE = 150, 0.1  # whichever ends first
FALLING_SHARE = 0.85  # the rate is flat at first, and falls linearly over this share of the budget
MOST_GRADIENT = 2.0
IN_RECIPE = {"absolute": "anchor"}


class ExamStep(Step):
    """`frozen` makes the first leg of each round trip. In adapting, it is the starting model."""

    averaged: ExamGenerator

    def __init__(self, model: Model, data: TrainingData, hardware: Hardware, ranks: Ranks) -> None:
        super().__init__(first_exam_generator(model, data), data.settings, hardware)
        self.frozen = self.parts["frozen"] = deepcopy(self.averaged)
        self.own_terms = [t for t in self.settings.losses if t.weight and t.loss]
        self.lacking = [n for n, name in enumerate(model.domains) if name not in data.domains]
        self._pass = ranks.averaging_gradients(self.generators, self._losses)

    def learn(self, batch: Batch, opened: bool) -> dict[str, Tensor]:
        total, figures = self._pass(Batch(*map(self.hardware.send, batch)), opened)
        total.backward()
        nn.utils.clip_grad_norm_(self.generators.parameters(), MOST_GRADIENT)
        self.update_generators()
        return {"loss": total.detach()} | {f"{EXAM}/{k}": v.detach() for k, v in figures.items()}

    def rate(self, number: int, progress: float) -> float:
        fall = min(1, max((1 - progress) / FALLING_SHARE, FINAL_RATE))
        rise = min(1, max((number + 1) / WARM_UP_STEPS, progress / WARM_UP_SHARE))
        return self.recipe.learning_rate * rise * fall

    def weights(self) -> dict[str, Weights]:
        return {EXAM: dict(deepcopy(self.averaged).cpu().state_dict())}

    def run(self, network: nn.Module, planes: Tensor) -> Tensor:
        """(B, contrasts, 3, H, W): each one's image, α and β."""
        with self.hardware.autocast():
            made = network(self.hardware.send(planes).to(self.hardware.dtype))
        return made.float().unflatten(1, (-1, 3))

    def _losses(self, batch: Batch, opened: bool) -> tuple[Tensor, dict[str, Tensor]]:
        made = self.run(self.generators, batch.planes)
        found = losses(made.flatten(1, 2), batch)
        weights = {name: getattr(self.recipe, IN_RECIPE.get(name, name)) for name in found}
        if self.lacking:  # the site's scans say nothing of these, so they stay as they were
            before = self.run(self.frozen, batch.planes)
            found["kept"] = (made - before)[:, self.lacking].abs().mean()
            weights["kept"] = self.recipe.anchor
        for term in self.own_terms:
            if (loss := term(_inputs_of_losses(made, batch), opened)) is not None:
                found[term.name], weights[term.name] = loss, term.weight
        return torch.stack([weights[name] * loss for name, loss in found.items()]).sum(), found


def _inputs_of_losses(made: Tensor, batch: Batch) -> dict[str, object]:
    image, scale, shape = made.flatten(0, 1)[batch.rows].split(1, dim=1)
    return {
        "translation": image,
        "errors": GeneralizedGaussian(scale, shape),
        "target": batch.target.where(batch.weight > 0, image.detach()),
        "weight": batch.weight,
        "error_weight": batch.weight * batch.realism,
    }
