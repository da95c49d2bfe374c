"""Real pairs of scans as the cases of an evaluation."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from ugac_med.errors import ScanError
from ugac_med.evaluation.kept import KeptMaps
from ugac_med.evaluation.measure import Measurement, Outputs, measure, measure_floors
from ugac_med.evaluation.page import scan_views
from ugac_med.evaluation.pairs import Pair
from ugac_med.evaluation.perturbations import Perturbation
from ugac_med.evaluation.reading import TRAINED_ON, Visit, scans_of, trained_on
from ugac_med.evaluation.regions import labels_of, lesions_of
from ugac_med.evaluation.results import Scored
from ugac_med.evaluation.segmenter import Segmenter, overall
from ugac_med.evaluation.session import Models, Outcome
from ugac_med.evaluation.subjects import Subject
from ugac_med.inference.translator import Translator


class ScanCases:
    """`translator` is any of the models, and `fingerprints` are those of all of them."""

    noun = "pair"

    def __init__(
        self,
        found: tuple[list[Subject], list[str]],
        translator: Translator,
        fingerprints: Sequence[str],
        perturbations: Sequence[Perturbation],
        segmenter: Segmenter | None,
        kept: KeptMaps | None,
    ) -> None:
        subjects, self.left_out = found
        known = trained_on(subjects, fingerprints)
        self.left_out += [f"{s.name}: {TRAINED_ON}" for s in subjects if s.person in known]
        self._subjects = {s.name: s for s in subjects if s.person not in known}
        self.names, self.perturbations = list(self._subjects), perturbations
        self._translator, self._segmenter, self._kept = translator, segmenter, kept

    def outcome(self, name: str, models: Models, seed: int) -> Outcome:
        subject, visit = self._subjects[name], Visit()
        pair = visit.pair(subject, self._translator)
        others = list(map(visit.read, subject.others))
        lesions = self._annotation(subject, "mask", pair, lesions_of)
        labels = self._annotation(subject, "labels", pair, labels_of)
        warnings = {f"real {pair.domain}": pair.target.warnings}
        measured, outputs = {}, {}
        for model, translate in models.items():
            clean = translate(pair.given, *others)
            outputs[model], warnings[model] = clean.volumes, clean.warnings
            measured[model] = measure(
                pair,
                lambda spoiled, translate=translate: translate(spoiled, *others).volumes,  # type: ignore[misc]
                self.perturbations,
                seed,
                lesions,
                labels,
                clean.volumes,
            )
            if clean.expected_error is not None:
                measured[model].scores["expected_error"] = clean.expected_error
        floors = measure_floors(pair, others)
        self._add_structures(name, pair, outputs, measured)
        if self._kept:
            self._kept.add(name, pair, outputs)
        first, real, *further = (scan.name for scan in scans_of(subject))
        scored = Scored(name, first, real, pair.registered, subject.person, further)
        return Outcome(scored, measured | floors, warnings, scan_views(pair, measured))

    def _annotation(
        self, subject: Subject, kind: str, pair: Pair, checked: Callable[[np.ndarray], np.ndarray]
    ) -> np.ndarray | None:
        """One that cannot be used costs its own scores alone."""
        if scan := subject.annotations.get(kind):
            try:
                return checked(pair.placed(scan.read()))
            except ScanError as error:
                self.left_out.append(f"{scan.name}: {error}")
        return None

    def _add_structures(
        self,
        name: str,
        pair: Pair,
        outputs: Mapping[str, Outputs],
        measured: Mapping[str, Measurement],
    ) -> None:
        if not self._segmenter:
            return
        try:
            found = self._segmenter.compare(pair, [own["translation"] for own in outputs.values()])
        except ScanError as error:
            self.left_out.append(f"the structures of {name}: {error}")
            return
        for result, structures in zip(measured.values(), found, strict=True):
            result.structures.update(structures)
            result.scores.update(overall(structures))
