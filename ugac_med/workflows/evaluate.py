"""`ugac-med evaluate`: accuracy, calibration and robustness against real pairs."""

import tempfile
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path

from tqdm import tqdm

from ugac_med.batch.output_dir import writing_to
from ugac_med.batch.terminal import printable
from ugac_med.data.sources import Source
from ugac_med.errors import ScanError, UserError
from ugac_med.evaluation import files, tables
from ugac_med.evaluation.measure import COPY, FLAT, Measurement, measure, measure_floors
from ugac_med.evaluation.pairs import Pair
from ugac_med.evaluation.perturbations import PERTURBATIONS, Perturbation
from ugac_med.evaluation.report import Views, write_report
from ugac_med.evaluation.results import FORMAT, Evaluation, Result, Scored, summarise
from ugac_med.evaluation.subjects import Subject, find_subjects
from ugac_med.inference.model_file import FILE_NAME
from ugac_med.inference.translator import Translator
from ugac_med.io.atomic import write_json
from ugac_med.training.tracking import Tracker
from ugac_med.volume import Volume

EXPERIMENT = "ugac-med-evaluation"


def evaluate(
    pairs: Path,
    output_dir: Path,
    *,
    models: Sequence[str | Path | None] = (None,),
    direction: str | None = None,
    robustness: bool = True,
    seed: int = 0,
    device: str = "auto",
    tracking_uri: str | None = None,
) -> None:
    """Score models on the same pairs, print the tables, and write them into `output_dir`.

    A model of None is the shipped one. The direction defaults to that of the first model.
    """
    if seed < 0:
        raise UserError(f"The seed {seed} is negative. Use 0 or more.")
    translators = _load(models or (None,), direction, device)
    first = next(iter(translators.values()))
    subjects, left_out = find_subjects(pairs, first.source, first.target)
    with writing_to(output_dir):
        files.prepare_folder(output_dir)

    session = _Session(translators, list(PERTURBATIONS.values()) if robustness else [], seed)
    failures = session.run(subjects)
    if not session.scored:
        raise UserError(f"No pair in {pairs} could be scored. {failures[0]}")
    evaluation = session.evaluation(left_out + failures)
    _print(evaluation)
    with writing_to(output_dir):
        files.write_files(evaluation, output_dir)
        write_report(evaluation, session.views, output_dir / files.REPORT_FILE)
    print(printable(f"Report: {output_dir / files.REPORT_FILE}"))
    for result in evaluation.models:
        _track(evaluation, result, tracking_uri)


def _load(
    models: Sequence[str | Path | None], direction: str | None, device: str
) -> dict[str, Translator]:
    """By the shortest ends of their paths that tell them apart."""
    translators, paths = [], []
    for model in models:
        translators.append(Translator.load(model, direction, device=device))
        direction = translators[0].direction
        path = Path("shipped") if model is None else Path(model).expanduser().absolute()
        paths.append(path.parent if path.name == FILE_NAME else path)
    for depth in range(1, max(len(path.parts) for path in paths) + 1):
        names = [Path(*path.parts[-depth:]).as_posix() for path in paths]
        if len({*names, COPY, FLAT}) == len(names) + 2:
            return dict(zip(names, translators, strict=True))
    raise UserError("A model is given twice. Give each one once.")


class _Session:
    """Goes subject by subject, so that one pair at a time is in memory."""

    def __init__(
        self, translators: dict[str, Translator], perturbations: list[Perturbation], seed: int
    ) -> None:
        self.translators, self.perturbations, self.seed = translators, perturbations, seed
        self.first = next(iter(translators.values()))
        self.scored: list[Scored] = []
        self.views: dict[str, Views] = {}
        self.measured: dict[str, dict[str, Measurement]] = defaultdict(dict)
        self.warnings: dict[str, list[str]] = defaultdict(list)  # the subjects of each sentence

    def run(self, subjects: Sequence[Subject]) -> list[str]:
        """Returns why subjects failed. They count for no model, so that the means compare."""
        each = len(self.translators) * (1 + sum(len(p.levels) for p in self.perturbations))
        failures = []
        with tqdm(total=each * len(subjects), unit="scan", disable=None, leave=False) as bar:
            for done, subject in enumerate(subjects, 1):
                try:
                    self._add(subject, bar.update)
                except ScanError as error:
                    failures.append(f"{subject.name}: {error}")
                    bar.update(done * each - bar.n)
        return failures

    def evaluation(self, left_out: list[str]) -> Evaluation:
        return Evaluation(
            direction=self.first.direction,
            seed=self.seed,
            subjects=self.scored,
            left_out=left_out,
            warnings=[f"{text} ({self._listed(names)})" for text, names in self.warnings.items()],
            models=[
                summarise(name, translator.provenance, self.measured[name], self.seed)
                for name, translator in self.translators.items()
            ],
            floors=[summarise(name, None, self.measured[name], self.seed) for name in (COPY, FLAT)],
        )

    def _listed(self, names: list[str]) -> str:
        return "all subjects" if all(s.name in names for s in self.scored) else ", ".join(names)

    def _add(self, subject: Subject, tick: Callable[[], object]) -> None:
        source, target = (self._read(subject, scan) for scan in (subject.source, subject.target))
        # A T1 shows the scalp best, and both directions are then scored on the same voxels.
        pair = Pair.of(source, target, outline_of_target=self.first.target.lower() == "t1")
        results = {name: self._measure(name, subject, pair, tick) for name in self.translators}
        self.views[subject.name] = Views.of(pair, results)
        for name, result in (results | measure_floors(pair)).items():
            self.measured[name][subject.name] = result
        paths = subject.source.name, subject.target.name
        self.scored.append(Scored(subject.name, *paths, pair.registered))

    def _read(self, subject: Subject, scan: Source) -> Volume:
        try:
            volume = scan.read()
        except ScanError as error:
            raise ScanError(f"{scan.name}: {error}") from error
        for text in volume.warnings:
            self.warnings[f"{scan.name}: {text}"].append(subject.name)
        return volume

    def _measure(
        self, name: str, subject: Subject, pair: Pair, tick: Callable[[], object]
    ) -> Measurement:
        def translate(volume: Volume) -> dict[str, Volume]:
            translation = self.translators[name].translate_volume(volume)
            if volume is pair.source:  # spoiled scans are meant to look wrong
                for text in translation.warnings:
                    if text not in volume.warnings:
                        self.warnings[f"{name}: {text}"].append(subject.name)
            tick()
            return translation.volumes

        return measure(pair, translate, self.perturbations, self.seed)


def _print(evaluation: Evaluation) -> None:
    lines = tables.notes(evaluation)
    for table in tables.summary_tables(evaluation):
        lines += ["", *table.lines()]
    print(*map(printable, lines), "", sep="\n")


def _track(evaluation: Evaluation, result: Result, uri: str | None) -> None:
    """One run for each model, known by its hash: the names of files may be those of patients."""
    assert result.provenance is not None
    model = result.provenance["model"]
    settings = {
        "direction": evaluation.direction,
        "seed": evaluation.seed,
        "subjects": len(evaluation.subjects),
        "registered": sum(subject.registered for subject in evaluation.subjects),
        **{f"model_{key}": model[key] for key in ("sha256", "recipe", "steps") if key in model},
    }
    means = {key: estimate.mean for key, estimate in result.summary.items()}
    for prefix, floor in zip(("floor_copy", "floor_flat"), evaluation.floors, strict=True):
        means |= {f"{prefix}/{key}": estimate.mean for key, estimate in floor.summary.items()}
    for kind, curve in result.robustness.items():
        means |= {
            f"ssim_lost/{kind}_{at.level:g}": at.summary["ssim_lost"].mean for at in curve[1:]
        }
    summary = {key: asdict(estimate) for key, estimate in result.summary.items()}
    name = f"{evaluation.direction} {model.get('recipe', 'model')} {model['sha256'][:8]}"
    # The tracker sends in the background, so the folder must outlive it.
    with tempfile.TemporaryDirectory() as folder, Tracker.open(uri, EXPERIMENT, name) as tracker:
        tracker.params(settings)
        tracker.metrics(means, 0)
        path = Path(folder, "summary.json")
        write_json({"format": FORMAT, "summary": summary, "curves": result.curves}, path)
        tracker.artifact(path)
