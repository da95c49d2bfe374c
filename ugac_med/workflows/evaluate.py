"""`ugac-med evaluate`: accuracy, calibration and robustness against real pairs."""

import tempfile
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from ugac_med.batch.output_dir import writing_to
from ugac_med.batch.terminal import printable
from ugac_med.errors import UserError
from ugac_med.evaluation import files, tables
from ugac_med.evaluation.measure import COPY, FLAT
from ugac_med.evaluation.results import FORMAT, Evaluation, Result
from ugac_med.inference.model_file import FILE_NAME, Model, locate
from ugac_med.inference.picture_translator import PictureTranslator
from ugac_med.inference.translator import Translator
from ugac_med.io.atomic import write_json
from ugac_med.training.tracking import Tracker
from ugac_med.workflows.evaluation_sessions import PairSession, PictureSession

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
    Pictures need no pairs: they are scored on robustness alone.
    """
    if seed < 0:
        raise UserError(f"The seed {seed} is negative. Use 0 or more.")
    translators = _load(models or (None,), direction, device)
    first = next(iter(translators.values()))
    first.medium.check_input(pairs)
    kind = PictureSession if first.for_pictures else PairSession
    session = kind(pairs, translators, robustness, seed)
    with writing_to(output_dir):
        files.prepare_folder(output_dir)

    failures = session.run()
    if not session.scored:
        raise UserError(f"No {session.noun} in {pairs} could be scored. {failures[0]}")
    evaluation = session.evaluation(failures)
    _print(evaluation)
    with writing_to(output_dir):
        files.write_files(evaluation, output_dir)
        session.write_report(evaluation, output_dir / files.REPORT_FILE)
    print(printable(f"Report: {output_dir / files.REPORT_FILE}"))
    for result in evaluation.models:
        _track(evaluation, result, tracking_uri)


def _load(
    models: Sequence[str | Path | None], direction: str | None, device: str
) -> dict[str, Translator]:
    """By the shortest ends of their paths that tell them apart."""
    kind = PictureTranslator if Model.load(locate(models[0])).for_pictures else Translator
    translators, paths = [], []
    for model in models:
        translators.append(kind.load(model, direction, device=device))
        direction = translators[0].direction
        path = Path("shipped") if model is None else Path(model).expanduser().absolute()
        paths.append(path.parent if path.name == FILE_NAME else path)
    for depth in range(1, max(len(path.parts) for path in paths) + 1):
        names = [Path(*path.parts[-depth:]).as_posix() for path in paths]
        if len({*names, COPY, FLAT}) == len(names) + 2:
            return dict(zip(names, translators, strict=True))
    raise UserError("A model is given twice. Give each one once.")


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
    for prefix, floor in zip(("floor_copy", "floor_flat"), evaluation.floors, strict=False):
        means |= {f"{prefix}/{key}": estimate.mean for key, estimate in floor.summary.items()}
    for kind, curve in result.robustness.items() if evaluation.paired else ():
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
