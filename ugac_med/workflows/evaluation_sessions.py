"""Running the models of an evaluation over pairs of scans, or over pictures."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
from tqdm import tqdm

from ugac_med.batch.pictures import select_pictures
from ugac_med.batch.selection import input_root
from ugac_med.data.sources import Source
from ugac_med.errors import ScanError, UserError
from ugac_med.evaluation import report
from ugac_med.evaluation.measure import COPY, FLAT, Measurement, measure, measure_floors
from ugac_med.evaluation.pairs import Pair
from ugac_med.evaluation.perturbations import PERTURBATIONS
from ugac_med.evaluation.results import Evaluation, Scored, summarise
from ugac_med.evaluation.stability import PASSES, measure_stability
from ugac_med.evaluation.subjects import Subject, find_subjects
from ugac_med.inference.picture_translator import PictureTranslator
from ugac_med.inference.translator import Translator
from ugac_med.io.contrast import shows_outline_best
from ugac_med.io.scan import Scan
from ugac_med.volume import Volume

Case = TypeVar("Case", Subject, Source)
Translate = Callable[[Volume], Mapping[str, Volume]]


class Session(ABC, Generic[Case]):
    """Goes case by case, so that one at a time is in memory.

    Attributes:
        passes: translations of each case by each model.
    """

    noun: str
    floors: tuple[str, ...]
    passes: int
    cases: Sequence[Case]
    left_out: list[str]

    def __init__(self, translators: Mapping[str, Translator], seed: int) -> None:
        self.translators, self.seed = translators, seed
        self.first = next(iter(translators.values()))
        self.scored: list[Scored] = []
        self.views: dict[str, Any] = {}
        self.measured: dict[str, dict[str, Measurement]] = defaultdict(dict)
        self.warnings: dict[str, list[str]] = defaultdict(list)  # the cases of each sentence

    def run(self) -> list[str]:
        """Returns why cases failed. They count for no model, so that the means compare."""
        each = len(self.translators) * self.passes
        failures = []
        self._bar = tqdm(total=each * len(self.cases), unit="pass", disable=None, leave=False)
        with self._bar:
            for done, case in enumerate(self.cases, 1):
                try:
                    self._add(case)
                except ScanError as error:
                    failures.append(f"{case.name}: {error}")
                    self._bar.update(done * each - self._bar.n)
        return failures

    def evaluation(self, failures: list[str]) -> Evaluation:
        return Evaluation(
            direction=self.first.direction,
            seed=self.seed,
            subjects=self.scored,
            left_out=self.left_out + failures,
            warnings=[f"{text} ({self._listed(names)})" for text, names in self.warnings.items()],
            models=[
                summarise(name, translator.provenance, self.measured[name], self.seed)
                for name, translator in self.translators.items()
            ],
            floors=[summarise(name, None, self.measured[name], self.seed) for name in self.floors],
        )

    @abstractmethod
    def write_report(self, evaluation: Evaluation, path: Path) -> None: ...

    @abstractmethod
    def _add(self, case: Case) -> None:
        """Measure it with every model and floor. Raises ScanError."""

    def _translating(self, model: str, case: Case) -> Translate:
        """Its first call is for the clean input. Spoiled ones are meant to look wrong."""
        clean = True

        def translate(volume: Volume) -> Mapping[str, Volume]:
            nonlocal clean
            translation = self.translators[model].translate_volume(volume)
            for text in translation.warnings if clean else ():
                if text not in volume.warnings:
                    self.warnings[f"{model}: {text}"].append(case.name)
            clean = False
            self._bar.update()
            return translation.volumes

        return translate

    def _listed(self, names: list[str]) -> str:
        return "all subjects" if {s.name for s in self.scored} <= set(names) else ", ".join(names)


class PairSession(Session[Subject]):
    noun, floors = "pair", (COPY, FLAT)

    def __init__(
        self, pairs: Path, translators: Mapping[str, Translator], robustness: bool, seed: int
    ) -> None:
        super().__init__(translators, seed)
        self.perturbations = list(PERTURBATIONS.values()) if robustness else []
        self.passes = 1 + sum(len(each.levels) for each in self.perturbations)
        self.cases, self.left_out = find_subjects(pairs, self.first.source, self.first.target)

    def write_report(self, evaluation: Evaluation, path: Path) -> None:
        report.write_report(evaluation, self.views, path)

    def _add(self, case: Subject) -> None:
        source, target = (self._read(case, scan) for scan in (case.source, case.target))
        pair = Pair.of(source, target, outline_of_target=shows_outline_best(self.first.target))
        results = {
            name: measure(pair, self._translating(name, case), self.perturbations, self.seed)
            for name in self.translators
        }
        self.views[case.name] = report.Views.of(pair, results)
        for name, result in (results | measure_floors(pair)).items():
            self.measured[name][case.name] = result
        self.scored.append(Scored(case.name, case.source.name, case.target.name, pair.registered))

    def _read(self, subject: Subject, scan: Source) -> Volume:
        try:
            volume = scan.read()
        except ScanError as error:
            raise ScanError(f"{scan.name}: {error}") from error
        for text in volume.warnings:
            self.warnings[f"{scan.name}: {text}"].append(subject.name)
        return volume


class PictureSession(Session[Source]):
    noun, floors, passes = "picture", (COPY,), PASSES
    translators: Mapping[str, PictureTranslator]
    first: PictureTranslator

    def __init__(
        self, folder: Path, translators: Mapping[str, Translator], robustness: bool, seed: int
    ) -> None:
        super().__init__(translators, seed)
        if not robustness:
            raise UserError("Pictures are scored on robustness alone. Leave out --no-robustness.")
        cases, self.left_out = [], []
        for candidate in select_pictures(folder, self.first.source, "contrast"):
            found = candidate.verdict
            name = found.path.relative_to(input_root(folder)).as_posix()
            if isinstance(found, Scan):
                cases.append(Source(name, found.read))
            elif not found.path.is_dir() or found.status == "failed":
                self.left_out.append(f"{name}: {found.reason}")
        if not cases:
            test = f"test{self.first.source.upper()}/"
            raise UserError(f"{folder} has no picture to score. Give a folder of them, or {test}.")
        self.cases = cases

    def write_report(self, evaluation: Evaluation, path: Path) -> None:
        report.write_picture_report(evaluation, self.views, path)

    def _add(self, case: Source) -> None:
        volume = case.read()
        for text in volume.warnings:
            self.warnings[text].append(case.name)
        pixels = volume.voxels.T / self.first.source_scale.brightest
        results = {name: self._measure(name, case, pixels) for name in self.translators}
        if len(self.views) < report.SHOWN_SUBJECTS:
            self.views[case.name] = {k: report.picture_panels(v) for k, v in results.items()}
        results[COPY] = measure_stability(pixels, lambda same: {"translation": same}, self.seed)
        for name, result in results.items():
            self.measured[name][case.name] = replace(result, pictures={})
        self.scored.append(Scored(case.name, case.name, None, registered=False))

    def _measure(self, model: str, case: Source, clean: np.ndarray) -> Measurement:
        translate, white = (
            self._translating(model, case),
            self.translators[model].target_scale.white,
        )

        def translate_pixels(pixels: np.ndarray) -> dict[str, np.ndarray]:
            volumes = translate(Volume(pixels.T * self.first.source_scale.brightest, np.eye(4)))
            kinds = volumes.keys() & {"translation", "uncertainty"}
            return {kind: volumes[kind].voxels.T / white for kind in kinds}

        return measure_stability(clean, translate_pixels, self.seed)
