"""Pictures and scores of a generator for each direction, by whole translations."""

import logging
import math
from copy import deepcopy
from statistics import fmean

from ugac_med.data.cohort import Cohort
from ugac_med.data.sample import Sample
from ugac_med.direction import Direction
from ugac_med.engines.cycle_examples import CycleExamples
from ugac_med.engines.monitor import Monitor, row_of
from ugac_med.engines.selection import Scores, lesion_kept
from ugac_med.engines.watch import WARNINGS, PictureProbe, Probe
from ugac_med.errors import ScanError, UserError
from ugac_med.evaluation.measure import scores
from ugac_med.evaluation.pairs import Pair
from ugac_med.inference.translator import Translator
from ugac_med.inferers.runner import Runner
from ugac_med.networks.narrow import mend_narrow_outputs
from ugac_med.store.blueprint import build_preprocessing
from ugac_med.store.model_file import Model
from ugac_med.tracking import Tracker
from ugac_med.transforms.pictures import ScalePicture

logger = logging.getLogger(__name__)


class CycleMonitor(Monitor):
    def __init__(self, examples: CycleExamples, tracker: Tracker) -> None:
        cohort, model, directions = examples.cohort, examples.start, examples.directions
        super().__init__(examples.step, directions, cohort, tracker, examples.folder)
        self.inferer = self.settings.inferer
        self.probes = {d: _probe(cohort, model, d) for d in directions if len(d.sources) == 1}
        try:
            self.pairs = {direction: _pairs(cohort, model, direction) for direction in directions}
        except ScanError as error:
            raise UserError(f"A validation pair cannot be used: {error}") from error

    def picture(self, model: Model, step: int, *, judge: bool) -> None:
        rows = {}
        for direction, probe in self.probes.items():
            outputs = probe.outputs(self._runner(model, direction))
            translation = outputs[:-2].flatten(0, 1).numpy()
            errors = outputs[-2:, outputs.shape[1] // 2] if model.uncertainty else ()
            rows[str(direction)] = row_of(*probe.shown(translation), *errors)
            if judge:
                found = probe.failures(translation)
                self.warn([str(direction)], {name: name in found for name in WARNINGS}, step)
        self.show(rows, model, step)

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
    return Probe.of(deepcopy(own[0]), deepcopy(other[0]))  # so no file of the cache stays mapped
