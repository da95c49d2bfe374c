"""Evaluating models on real pairs of scans."""

from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from ugac_med.data.sources import Source
from ugac_med.errors import ScanError, UserError
from ugac_med.evaluation import pair_report
from ugac_med.evaluation.kept import KeptMaps
from ugac_med.evaluation.measure import COPY, FLAT, measure, measure_floors
from ugac_med.evaluation.pairs import Pair
from ugac_med.evaluation.perturbations import PERTURBATIONS
from ugac_med.evaluation.regions import labels_of, lesions_of
from ugac_med.evaluation.results import Evaluation, Scored
from ugac_med.evaluation.session import Session
from ugac_med.evaluation.subjects import Subject, find_subjects
from ugac_med.inference.translator import Translator
from ugac_med.volume import Volume


class PairSession(Session[Subject]):
    noun, floors = "pair", (COPY, FLAT)

    def __init__(
        self,
        pairs: Path,
        translators: Mapping[str, Translator],
        robustness: bool,
        seed: int,
        dataset_dir: Path | None = None,
        kept: KeptMaps | None = None,
    ) -> None:
        super().__init__(translators, seed)
        if len({translator.target_window for translator in translators.values()}) > 1:
            raise UserError(
                f"The models give {self.first.target} in different units or windows, so their "
                "scores would not compare. Evaluate them one by one."
            )
        self.perturbations = list(PERTURBATIONS.values()) if robustness else []
        self.passes = 1 + sum(len(each.levels) for each in self.perturbations)
        sources = "+".join(self.first.sources)
        self.cases, self.left_out = find_subjects(pairs, sources, self.first.target, dataset_dir)
        self.kept = kept
        if kept:
            self.maps = kept.files

    def write_report(self, evaluation: Evaluation, path: Path) -> None:
        pair_report.write_report(evaluation, self.views, path)

    def _add(self, case: Subject) -> None:
        scans = (case.source, case.target, *case.others)
        source, target, *others = (self._read(case, scan) for scan in scans)
        pair = Pair.of(source, target, self.first.target, self.first.target_window)
        lesions = self._annotation(case, "mask", pair, lesions_of)
        labels = self._annotation(case, "labels", pair, labels_of)
        results = {}
        for name in self.translators:
            translate = self._translating(name, case, others)
            results[name] = measure(pair, translate, self.perturbations, self.seed, lesions, labels)
            if (expected := self.clean[name].expected_error) is not None:
                results[name].scores["expected_error"] = expected
        self.views[case.name] = pair_report.Views.of(pair, results)
        for name, result in (results | measure_floors(pair, others)).items():
            self.measured[name][case.name] = result
        if self.kept:
            self.kept.add(case.name, pair, {name: self.clean[name].volumes for name in results})
        names = [scan.name for scan in scans]
        self.scored.append(
            Scored(case.name, names[0], names[1], pair.registered, case.person, names[2:])
        )

    def _annotation(
        self, case: Subject, kind: str, pair: Pair, checked: Callable[[np.ndarray], np.ndarray]
    ) -> np.ndarray | None:
        """One that cannot be used costs its own scores alone."""
        if scan := case.annotations.get(kind):
            try:
                return checked(pair.placed(scan.read()))
            except ScanError as error:
                self.left_out.append(f"{scan.name}: {error}")
        return None

    def _read(self, subject: Subject, scan: Source) -> Volume:
        try:
            volume = scan.read()
        except ScanError as error:
            raise ScanError(f"{scan.name}: {error}") from error
        self.warnings[subject.name] += [f"{scan.name}: {text}" for text in volume.warnings]
        return volume
