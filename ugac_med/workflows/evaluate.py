"""`ugac-med evaluate`: accuracy, calibration and robustness against real pairs."""

from collections.abc import Sequence
from pathlib import Path

from ugac_med.errors import UserError, writing_to
from ugac_med.evaluation import files, tables
from ugac_med.evaluation.kept import MAPS_FOLDER, KeptMaps
from ugac_med.evaluation.logbook import log_result
from ugac_med.evaluation.measure import COPY, FLAT
from ugac_med.evaluation.pair_session import PairSession
from ugac_med.evaluation.picture_session import PictureSession
from ugac_med.evaluation.results import Evaluation
from ugac_med.inference.picture_translator import translator_class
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
    translators = _load(models or (None,), direction, device, trust_classes)
    first = next(iter(translators.values()))
    first.medium.check_input(pairs)
    kept = KeptMaps(output_dir) if keep_maps else None
    session: PictureSession | PairSession
    if side_by_side and not first.for_pictures:
        raise UserError("--side_by_side is for pictures, but the model was trained on scans.")
    if not first.for_pictures:
        session = PairSession(pairs, translators, robustness, seed, dataset_dir, kept)
    elif kept or dataset_dir:
        raise UserError("--keep_maps and --dataset_dir are for scans. Leave them out.")
    else:
        session = PictureSession(pairs, translators, robustness, seed, side_by_side)
    with writing_to(output_dir):
        files.prepare_folder(output_dir)
        if kept:
            kept.check_folder()

    failures = session.run()
    if not session.scored:
        raise UserError(f"No {session.noun} in {pairs} could be scored. {failures[0]}")
    evaluation = session.evaluation(failures)
    _print(evaluation)
    with writing_to(output_dir):
        files.write_files(evaluation, output_dir)
        session.write_report(evaluation, output_dir / files.REPORT_FILE)
    if kept:
        print(printable(f"Maps: {output_dir / MAPS_FOLDER}"))
    print(printable(f"Report: {output_dir / files.REPORT_FILE}"))
    for result in evaluation.models:
        log_result(evaluation, result, tracking_uri)


def _load(
    models: Sequence[str | Path | None], direction: str | None, device: str, trust_classes: bool
) -> dict[str, Translator]:
    """By the shortest ends of their paths that tell them apart."""
    kind = translator_class(Model.load(locate(models[0])))
    translators, paths = [], []
    for model in models:
        translators.append(kind.load(model, direction, device=device, trust_classes=trust_classes))
        direction = translators[0].direction
        path = Path("shipped") if model is None else Path(model).expanduser().absolute()
        paths.append(path.parent if path.name == FILE_NAME else path)
    for depth in range(1, max(len(path.parts) for path in paths) + 1):
        names = [Path(*path.parts[-depth:]).as_posix() for path in paths]
        if len({*names, COPY, FLAT}) == len(names) + 2:
            return dict(zip(names, translators, strict=True))
    raise UserError("A model is given twice. Give each one once.")


def _print(evaluation: Evaluation) -> None:
    lines = [*tables.answers(evaluation), "", *tables.notes(evaluation)]
    for table in tables.summary_tables(evaluation).values():
        lines += ["", *table.lines(MOST_ROWS)]
    print(*map(printable, lines), "", sep="\n")
