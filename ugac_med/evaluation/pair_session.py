"""Evaluating models on real pairs of scans."""

from collections.abc import Mapping
from pathlib import Path

from ugac_med.data.sources import Source
from ugac_med.errors import ScanError, UserError
from ugac_med.evaluation import pair_report
from ugac_med.evaluation.measure import COPY, FLAT, measure, measure_floors
from ugac_med.evaluation.pairs import Pair
from ugac_med.evaluation.perturbations import PERTURBATIONS
from ugac_med.evaluation.results import Evaluation, Scored
from ugac_med.evaluation.session import Session
from ugac_med.evaluation.subjects import Subject, find_subjects
from ugac_med.inference.translator import Translator
from ugac_med.volume import Volume


class PairSession(Session[Subject]):
    noun, floors = "pair", (COPY, FLAT)

    def __init__(
        self, pairs: Path, translators: Mapping[str, Translator], robustness: bool, seed: int
    ) -> None:
        super().__init__(translators, seed)
        if len({translator.target_window for translator in translators.values()}) > 1:
            raise UserError(
                f"The models give {self.first.target} in different units or windows, so their "
                "scores would not compare. Evaluate them one by one."
            )
        self.perturbations = list(PERTURBATIONS.values()) if robustness else []
        self.passes = 1 + sum(len(each.levels) for each in self.perturbations)
        self.cases, self.left_out = find_subjects(pairs, self.first.source, self.first.target)

    def write_report(self, evaluation: Evaluation, path: Path) -> None:
        pair_report.write_report(evaluation, self.views, path)

    def _add(self, case: Subject) -> None:
        source, target = (self._read(case, scan) for scan in (case.source, case.target))
        pair = Pair.of(source, target, self.first.target, self.first.target_window)
        results = {
            name: measure(pair, self._translating(name, case), self.perturbations, self.seed)
            for name in self.translators
        }
        self.views[case.name] = pair_report.Views.of(pair, results)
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
