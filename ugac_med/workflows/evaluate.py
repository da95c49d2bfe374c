"""`ugac-med evaluate`: accuracy, calibration and robustness against real pairs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ugac_med.errors import UserError, writing_to
from ugac_med.evaluation import files, page, session, tables
from ugac_med.evaluation.kept import MAPS_FOLDER, KeptMaps
from ugac_med.evaluation.logbook import log_result
from ugac_med.evaluation.measure import COPY, FLAT
from ugac_med.evaluation.perturbations import PERTURBATIONS
from ugac_med.evaluation.pictures import PictureCases
from ugac_med.evaluation.reading import UNCHECKED, knows_its_scans
from ugac_med.evaluation.results import Evaluation
from ugac_med.evaluation.scans import ScanCases
from ugac_med.evaluation.segmenter import Segmenter
from ugac_med.evaluation.subjects import find_subjects
from ugac_med.inference.translator import Translator
from ugac_med.store.model_file import FILE_NAME, Model, locate
from ugac_med.text import printable

MOST_ROWS = 40


def evaluate(
    pairs: Path,
    output_dir: Path,
    *,
    models: Sequence[str | Path | None] = (None,),
    direction: str | None = None,
    dataset_dir: Path | None = None,
    table: Path | None = None,
    spacing: float | None = None,
    segmenter: str | None = None,
    keep_maps: bool = False,
    side_by_side: bool = False,
    robustness: bool = True,
    seed: int = 0,
    device: str = "auto",
    tracking_uri: str | None = None,
    trust_classes: bool = False,
) -> None:
    """Score models on the same pairs, print what is found, and write it into `output_dir`.

    A model of None is the shipped one. The direction defaults to that of the first model.
    Pictures are scored on robustness alone, unless they are pairs `side_by_side`.
    """
    if seed < 0:
        raise UserError(f"The seed {seed} is negative. Use 0 or more.")
    paths = _by_name(models or (None,))
    stored = {name: Model.load(locate(path)) for name, path in paths.items()}
    _check_alike(list(stored.values()), side_by_side)
    translators = {}
    for name, path in paths.items():
        first = translators[name] = Translator.load(
            path, direction, device=device, spacing=spacing, trust_classes=trust_classes
        )
        direction = first.direction
    first.medium.check_input(pairs)
    if first.for_pictures:
        if keep_maps or dataset_dir or table or segmenter:
            raise UserError("--keep_maps, --dataset_dir, --table and --segmenter are for scans.")
        if not robustness:
            raise UserError("Pictures are always scored on robustness. Leave out --no-robustness.")
        cases: session.Cases = PictureCases(pairs, translators, side_by_side)
    else:
        _check_units(translators)
        found = find_subjects(pairs, "+".join(first.sources), first.target, dataset_dir, table)
    command = None if segmenter is None else Segmenter(segmenter)

    with files.new_results(output_dir, keep_maps) as folder:
        kept = KeptMaps(folder) if keep_maps else None
        if not first.for_pictures:
            fingerprints = [each for model in stored.values() for each in model.fingerprints]
            perturbations = list(PERTURBATIONS.values()) if robustness else []
            cases = ScanCases(found, first, fingerprints, perturbations, command, kept)
        evaluation, views = session.run(pairs, cases, translators, seed)
        warnings = evaluation.warnings + [
            f"{name}: {UNCHECKED}" for name, model in stored.items() if not knows_its_scans(model)
        ]
        evaluation = replace(evaluation, warnings=warnings, maps=kept.files if kept else [])
        _print(evaluation)
        with writing_to(output_dir):
            files.write_tables(evaluation, folder)
            page.write_report(evaluation, views, folder / files.REPORT_FILE)
    if kept:
        print(printable(f"Maps: {output_dir / MAPS_FOLDER}"))
    print(printable(f"Report: {output_dir / files.REPORT_FILE}"))
    for result in evaluation.models:
        log_result(evaluation, result, tracking_uri)


def _by_name(models: Sequence[str | Path | None]) -> dict[str, str | Path | None]:
    """By the shortest ends of their paths that tell them apart."""
    paths = [Path(model or "shipped").expanduser().absolute() for model in models]
    paths = [path.parent if path.name == FILE_NAME else path for path in paths]
    for depth in range(1, max(len(path.parts) for path in paths) + 1):
        names = [Path(*path.parts[-depth:]).as_posix() for path in paths]
        if len({*names, COPY, FLAT}) == len(names) + 2:
            return dict(zip(names, models, strict=True))
    raise UserError("A model is given twice. Give each one once.")


def _check_alike(models: Sequence[Model], side_by_side: bool) -> None:
    medium = models[0].medium
    if other := next((model.medium for model in models if model.medium != medium), None):
        raise UserError(f"A model was trained on {other}, but this needs one for {medium}.")
    if side_by_side and medium != "pictures":
        raise UserError("--side_by_side is for pictures, but the model was trained on scans.")


def _check_units(translators: Mapping[str, Translator]) -> None:
    if len({translator.target_window for translator in translators.values()}) > 1:
        raise UserError(
            "The models give their target in different units or windows, so their scores would "
            "not compare. Evaluate them one by one."
        )


def _print(evaluation: Evaluation) -> None:
    lines = [*tables.answers(evaluation), "", *tables.notes(evaluation)]
    for table in tables.summary_tables(evaluation).values():
        lines += ["", *table.lines(MOST_ROWS)]
    print(*map(printable, lines), "", sep="\n")
