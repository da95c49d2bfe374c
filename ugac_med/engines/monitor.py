"""What a training tells its user: losses, pictures, warnings and validation scores."""

import logging
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from copy import deepcopy
from statistics import fmean

import numpy as np
import torch
from torch import Tensor

from ugac_med.data.cohort import Cohort
from ugac_med.data.sample import Sample
from ugac_med.direction import Direction
from ugac_med.engines.folder import RunFolder
from ugac_med.engines.ranges import signals_seen
from ugac_med.engines.selection import Scores, lesion_kept
from ugac_med.engines.snapshot import save_grid
from ugac_med.engines.step import Step
from ugac_med.engines.watch import WARNINGS, PictureProbe, Probe
from ugac_med.errors import ScanError, UserError
from ugac_med.evaluation.measure import scores
from ugac_med.evaluation.pairs import Pair
from ugac_med.inference.translator import Translator
from ugac_med.inferers.runner import Runner
from ugac_med.losses.distribution import GeneralizedGaussian
from ugac_med.networks.narrow import mend_narrow_outputs
from ugac_med.store.blueprint import build_preprocessing
from ugac_med.store.model_file import Model
from ugac_med.targets.pairs import Pairs
from ugac_med.tracking import Tracker
from ugac_med.transforms.pictures import ScalePicture

logger = logging.getLogger(__name__)


class Monitor:
    """`failures` holds, by direction, the keys of WARNINGS that the last review found."""

    def __init__(
        self,
        model: Model,
        directions: Sequence[Direction],
        cohort: Cohort,
        pairs: Pairs,
        step: Step,
        tracker: Tracker,
        folder: RunFolder,
    ) -> None:
        self.directions, self.cohort, self.aligned, self.tracker = (
            directions,
            cohort,
            pairs,
            tracker,
        )
        self.settings, self.hardware, self.inferer = (
            step.settings,
            step.hardware,
            step.settings.inferer,
        )
        self.folder, self.people = folder.path / "pictures", len(cohort.validation)
        self.probes = {d: _probe(cohort, model, d) for d in directions if len(d.sources) == 1}
        try:
            self.pairs = {direction: _pairs(cohort, model, direction) for direction in directions}
        except ScanError as error:
            raise UserError(f"A validation pair cannot be used: {error}") from error
        self.failures: dict[str, list[str]] = {}
        self._figures: dict[str, list[Tensor]] = defaultdict(list)
        self._steps, self._waiting, self._working = 0, 0.0, 0.0

    def record(self, figures: Mapping[str, Tensor], waiting: float, working: float) -> None:
        """A step's figures, and its seconds of waiting for data and of computing."""
        for name, value in figures.items():
            self._figures[name].append(value)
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

    def picture(self, model: Model, step: int, *, judge: bool) -> None:
        """If `judge` is set, it also warns of failures."""
        rows = {}
        for direction, probe in self.probes.items():
            outputs = probe.outputs(self._runner(model, direction))
            rows[str(direction)] = _row(probe, outputs, model)
            if judge:
                self._warn(str(direction), probe.failures(outputs[:-2].flatten(0, 1).numpy()), step)
        path = self.folder / f"step_{step:07d}.png"
        save_grid(rows, f"step {step}" + (", simulated heads" if model.simulated else ""), path)
        if self.settings.track_pictures:  # they show a patient
            self.tracker.artifact(path, "pictures")

    def seen(self, model: Model) -> dict[str, dict[str, float]]:
        scans = self.cohort, self.aligned
        return signals_seen(model, self.directions, *scans, self.inferer, self.hardware)

    def score(self, model: Model, step: int) -> Scores:
        """Of each learnt direction that has weights: on the held-out people, and on a lesion."""
        found = {}
        for direction in (each for each in self.directions if str(each) in model.weights):
            means = self._validate(model, direction, step) if self.pairs[direction] else {}
            if not model.for_pictures:
                means |= lesion_kept(
                    self._runner(model, direction),
                    self._unseen(model, direction),
                    direction,
                    model.by_white_matter,
                )
            self.tracker.metrics({f"validation/{direction}/{k}": v for k, v in means.items()}, step)
            found[str(direction)] = {
                name: float(v) for name, v in means.items() if math.isfinite(v)
            }
        return found

    def _validate(self, model: Model, direction: Direction, step: int) -> dict[str, float]:
        translate = Translator(model, str(direction), self.hardware, self.inferer).translate_volume
        rows = [scores(pair, translate(*scans).volumes) for pair, scans in self.pairs[direction]]
        means = {name: fmean(row[name] for row in rows) for name in rows[0]}
        shown = ", ".join(f"{name} {value:.3f}" for name, value in means.items())
        logger.info("%s at step %d: %s", direction, step, shown)
        return means

    def _unseen(self, model: Model, direction: Direction) -> Sample:
        """A scan of the first source: a held-out person's, if there is one."""
        domain = direction.sources[0]
        for person in self.cohort.validation:
            if domain in person:
                preprocessing = build_preprocessing(model.preprocessing[domain])
                return Sample.of_head("", preprocessing.prepare(person[domain]))
        return self.cohort.samples(domain)[0]

    def _runner(self, model: Model, direction: Direction) -> Runner:
        network = mend_narrow_outputs(self.hardware.place(model.network(str(direction))))
        return Runner(network, self.inferer, self.hardware)

    def _warn(self, direction: str, failures: list[str], step: int) -> None:
        self.failures[direction] = failures
        for failure in failures:
            logger.warning("%s at step %d: %s.", direction, step, WARNINGS[failure])
            self.tracker.tag(f"warning/{direction}/{failure}", f"step {step}: {WARNINGS[failure]}")
        flags = {f"watch/{direction}/{name}": float(name in failures) for name in WARNINGS}
        self.tracker.metrics(flags, step)


def _pairs(cohort: Cohort, model: Model, direction: Direction) -> list[tuple[Pair, list]]:
    """Each with the scans to translate."""
    sources, target = direction
    window = model.intensity(target).window
    return [
        (Pair.of(person[sources[0]], person[target], target, window), [person[d] for d in sources])
        for person in cohort.validation
        if person.keys() >= {*sources, target}
    ]


def _probe(cohort: Cohort, model: Model, direction: Direction) -> Probe | PictureProbe:
    domains = direction.sources[0], direction.target
    (own, other), (source, target) = map(cohort.samples, domains), map(model.intensity, domains)
    if isinstance(source, ScalePicture) and isinstance(target, ScalePicture):
        return PictureProbe.of(own, other, source, target)
    return Probe.of(*deepcopy((own[0], other[0])))  # which leaves no file of the cache mapped


def _row(probe: Probe | PictureProbe, outputs: Tensor, model: Model) -> dict[str, np.ndarray]:
    scale, shape = outputs[-2:, outputs.shape[1] // 2]
    source, translation = probe.shown(outputs[:-2].flatten(0, 1).numpy())
    row = {"input": source, "translation": translation}
    if model.uncertainty:
        sigma = GeneralizedGaussian(scale, shape).sigma
        row |= {"scale α": scale.numpy(), "shape β": shape.numpy(), "uncertainty σ": sigma.numpy()}
    return row
