"""What a training tells its user: losses, pictures, warnings and validation scores."""

import logging
from collections import defaultdict
from pathlib import Path
from statistics import fmean

import numpy as np
import torch
from torch import Tensor

from ugac_med.compute.hardware import Hardware
from ugac_med.data.cohort import Cohort
from ugac_med.engines.snapshot import save_grid
from ugac_med.engines.watch import WARNINGS, PictureProbe, Probe
from ugac_med.errors import ScanError, UserError
from ugac_med.evaluation.measure import scores
from ugac_med.evaluation.pairs import Pair
from ugac_med.inference.translator import Translator
from ugac_med.inferers.slices import SliceInferer
from ugac_med.losses.distribution import GeneralizedGaussian
from ugac_med.store.model_file import Model
from ugac_med.tracking import Tracker
from ugac_med.transforms.pictures import ScalePicture

logger = logging.getLogger(__name__)


class Monitor:
    def __init__(
        self, cohort: Cohort, model: Model, tracker: Tracker, hardware: Hardware, folder: Path
    ) -> None:
        self.tracker, self.hardware, self.folder = tracker, hardware, folder
        self.directions = model.directions
        self.probes = [_probe(cohort, model, index) for index in (0, 1)]
        try:
            self.pairs = [_pairs(cohort, model, index) for index in (0, 1)]
        except ScanError as error:
            raise UserError(f"A validation pair cannot be used: {error}") from error
        self._figures: dict[str, list[Tensor]] = defaultdict(list)
        self._steps, self._waiting, self._working = 0, 0.0, 0.0

    def record(self, figures: list[dict[str, Tensor]], waiting: float, working: float) -> None:
        """A step's figures, and its seconds of waiting for data and of computing."""
        for direction, values in zip(self.directions, figures, strict=True):
            for name, value in values.items():
                self._figures[f"{direction}/{name}"].append(value)
        self._steps += 1
        self._waiting += waiting
        self._working += working

    def log_means(self, step: int) -> None:
        if not self._steps:
            return
        means = {name: torch.stack(values).mean().item() for name, values in self._figures.items()}
        seconds = self._waiting + self._working
        means["speed/steps_per_second"] = self._steps / seconds
        means["speed/share_waiting_for_data"] = self._waiting / seconds
        self.tracker.metrics(means, step)
        self._figures.clear()
        self._steps, self._waiting, self._working = 0, 0.0, 0.0

    def review(self, model: Model, step: int, *, judge: bool) -> None:
        """Picture and score a model, and if `judge` is set, warn of failures."""
        rows = {}
        for index, (direction, probe) in enumerate(zip(self.directions, self.probes, strict=True)):
            outputs = probe.outputs(self.hardware.place(model.network(index)), self.hardware)
            rows[direction] = _row(probe, outputs, model)
            if judge:
                self._warn(direction, probe.failures(outputs[:, 0].numpy()), step)
            if self.pairs[index]:
                self._validate(model, direction, self.pairs[index], step)
        path = self.folder / f"step_{step:07d}.png"
        save_grid(rows, f"step {step}" + (", simulated heads" if model.simulated else ""), path)
        self.tracker.artifact(path, "pictures")

    def _warn(self, direction: str, failures: list[str], step: int) -> None:
        for failure in failures:
            logger.warning("%s at step %d: %s.", direction, step, WARNINGS[failure])
            self.tracker.tag(f"warning/{direction}/{failure}", f"step {step}: {WARNINGS[failure]}")
        flags = {f"watch/{direction}/{name}": float(name in failures) for name in WARNINGS}
        self.tracker.metrics(flags, step)

    def _validate(self, model: Model, direction: str, pairs: list[Pair], step: int) -> None:
        translator = Translator(model, direction, self.hardware, SliceInferer())
        rows = [scores(pair, translator.translate_volume(pair.source).volumes) for pair in pairs]
        means = {name: fmean(row[name] for row in rows) for name in rows[0]}
        self.tracker.metrics({f"validation/{direction}/{k}": v for k, v in means.items()}, step)
        shown = ", ".join(f"{name} {value:.3f}" for name, value in means.items())
        logger.info("%s at step %d: %s", direction, step, shown)


def _pairs(cohort: Cohort, model: Model, index: int) -> list[Pair]:
    domain, window = model.domains[1 - index], model.intensity(1 - index).window
    return [Pair.of(pair[index], pair[1 - index], domain, window) for pair in cohort.pairs]


def _probe(cohort: Cohort, model: Model, index: int) -> Probe | PictureProbe:
    own, other = cohort.heads[index], cohort.heads[1 - index]
    source, target = model.intensity(index), model.intensity(1 - index)
    if isinstance(source, ScalePicture) and isinstance(target, ScalePicture):
        return PictureProbe.of(own, other, source, target)
    return Probe.of(own[0], other[0])


def _row(probe: Probe | PictureProbe, outputs: Tensor, model: Model) -> dict[str, np.ndarray]:
    _, scale, shape = outputs[len(outputs) // 2]
    source, translation = probe.shown(outputs[:, 0].numpy())
    row = {"input": source, "translation": translation}
    if model.uncertainty:
        sigma = GeneralizedGaussian(scale, shape).sigma
        row |= {"scale α": scale.numpy(), "shape β": shape.numpy(), "uncertainty σ": sigma.numpy()}
    return row
