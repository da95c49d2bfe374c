"""Running the models of an evaluation over its cases."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Generic, TypeVar

from tqdm import tqdm

from ugac_med.data.sources import Source
from ugac_med.errors import ScanError
from ugac_med.evaluation.findings import findings_of
from ugac_med.evaluation.measure import Measurement, Translate
from ugac_med.evaluation.results import Evaluation, Result, Scored, summarise
from ugac_med.evaluation.subjects import Subject
from ugac_med.inference.translation import Translation
from ugac_med.inference.translator import Translator
from ugac_med.remarks import grouped
from ugac_med.volume import Volume

Case = TypeVar("Case", Subject, Source)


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
        self.warnings: dict[str, list[str]] = defaultdict(list)  # by case
        self.maps: list[str] = []
        self.clean: dict[str, Translation] = {}  # of the case at hand, by model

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
        people = {subject.name: subject.person for subject in self.scored}

        def result(name: str, provenance: dict[str, Any] | None = None) -> Result:
            return summarise(name, provenance, self.measured[name], self.seed, people)

        evaluation = Evaluation(
            direction=self.first.direction,
            seed=self.seed,
            subjects=self.scored,
            left_out=self.left_out + failures,
            warnings=[f"{text} ({self._listed(names)})" for text, names in grouped(self.warnings)],
            models=[result(name, each.provenance) for name, each in self.translators.items()],
            floors=list(map(result, self.floors)),
            maps=self.maps,
        )
        models = [
            replace(each, findings=findings_of(evaluation, each)) for each in evaluation.models
        ]
        return replace(evaluation, models=models)

    @abstractmethod
    def write_report(self, evaluation: Evaluation, path: Path) -> None: ...

    @abstractmethod
    def _add(self, case: Case) -> None:
        """Measure it with every model and floor. Raises ScanError."""

    def _translating(self, model: str, case: Case, others: Sequence[Volume] = ()) -> Translate:
        """Its first call is for the clean input. Spoiled ones are meant to look wrong."""
        self.clean.pop(model, None)

        def translate(volume: Volume) -> Mapping[str, Volume]:
            translation = self.translators[model].translate_volume(volume, *others)
            if self.clean.setdefault(model, translation) is translation:
                told = {text for scan in (volume, *others) for text in scan.warnings}
                own = [text for text in translation.warnings if text not in told]
                self.warnings[case.name] += [f"{model}: {text}" for text in own]
            self._bar.update()
            return translation.volumes

        return translate

    def _listed(self, names: list[str]) -> str:
        return "all subjects" if {s.name for s in self.scored} <= set(names) else ", ".join(names)
