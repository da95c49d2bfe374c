"""Running the models of an evaluation over its cases, be they scans or pictures."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from tqdm import tqdm

from ugac_med.errors import ScanError, UserError
from ugac_med.evaluation.findings import findings_of
from ugac_med.evaluation.measure import Measurement
from ugac_med.evaluation.page import Views
from ugac_med.evaluation.perturbations import Perturbation
from ugac_med.evaluation.results import Evaluation, Result, Scored, summarise
from ugac_med.findings import grouped
from ugac_med.inference.translation import Translation
from ugac_med.inference.translator import Translator

Models = Mapping[str, Callable[..., Translation]]  # by name: from the input volumes


class Outcome(NamedTuple):
    """Of one case. `measured` is by model and floor, and `warnings` by whose they are."""

    scored: Scored
    measured: Mapping[str, Measurement]
    warnings: Mapping[str, Sequence[str]]
    views: Views | None


class Cases(Protocol):
    """What differs between scans and pictures: how they are found, and what is measured."""

    noun: str
    names: list[str]
    left_out: list[str]
    perturbations: Sequence[Perturbation]

    def outcome(self, name: str, models: Models, seed: int) -> Outcome:
        """Raises ScanError."""


def run(
    folder: Path, cases: Cases, translators: Mapping[str, Translator], seed: int
) -> tuple[Evaluation, dict[str, Views]]:
    """One case at a time is in memory. One that fails counts for no model, so means compare."""
    passes = len(translators) * (1 + sum(len(each.levels) for each in cases.perturbations))
    outcomes, failures = {}, []
    with tqdm(total=passes * len(cases.names), unit="pass", disable=None, leave=False) as bar:

        def counted(translator: Translator) -> Callable[..., Translation]:
            def translate(*volumes: Any) -> Translation:
                bar.update()
                return translator.translate_volume(*volumes)

            return translate

        models = {name: counted(translator) for name, translator in translators.items()}
        for done, name in enumerate(cases.names, 1):
            try:
                outcomes[name] = cases.outcome(name, models, seed)
            except ScanError as error:
                failures.append(f"{name}: {error}")
                bar.update(done * passes - bar.n)
    if not outcomes:
        cause = (failures or cases.left_out[::-1])[0]
        raise UserError(f"No {cases.noun} in {folder} could be scored. {cause}")
    people = {name: outcome.scored.person for name, outcome in outcomes.items()}

    def result(model: str, provenance: dict[str, Any] | None = None) -> Result:
        measured = {name: outcome.measured[model] for name, outcome in outcomes.items()}
        return summarise(model, provenance, measured, seed, people)

    first = next(iter(outcomes.values()))
    evaluation = Evaluation(
        direction=next(iter(translators.values())).direction,
        seed=seed,
        subjects=[outcome.scored for outcome in outcomes.values()],
        left_out=cases.left_out + failures,
        warnings=_warnings(outcomes),
        models=[result(name, each.provenance) for name, each in translators.items()],
        floors=[result(name) for name in first.measured if name not in translators],
    )
    judged = [replace(each, findings=findings_of(evaluation, each)) for each in evaluation.models]
    views = {name: outcome.views for name, outcome in outcomes.items() if outcome.views}
    return replace(evaluation, models=judged), views


def _warnings(outcomes: Mapping[str, Outcome]) -> list[str]:
    by_owner: dict[str, dict[str, Sequence[str]]] = defaultdict(dict)
    for name, outcome in outcomes.items():
        for owner, warnings in outcome.warnings.items():
            by_owner[owner][name] = warnings
    return [
        f"{owner}: {text} ({'all subjects' if len(names) == len(outcomes) else ', '.join(names)})"
        for owner, warnings in by_owner.items()
        for text, names in grouped(warnings)
    ]
