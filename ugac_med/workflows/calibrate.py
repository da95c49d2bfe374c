"""`ugac-med calibrate`: fit the width of the intervals to a site's own pairs."""

import shutil
from pathlib import Path
from statistics import fmean

import numpy as np

from ugac_med.errors import ScanError, UserError, writing_to
from ugac_med.evaluation.calibration import Fit, error_ratios
from ugac_med.evaluation.pairs import Pair
from ugac_med.evaluation.subjects import find_subjects
from ugac_med.inference.translator import Translator
from ugac_med.io.atomic import atomic_path
from ugac_med.store.calibration import Calibration, Correction
from ugac_med.store.exported import bundle_of
from ugac_med.store.model_file import FILE_NAME, Model, locate, shipped_name
from ugac_med.text import printable


def calibrate(
    pairs: Path,
    model: str | Path | None = None,
    output_dir: Path | None = None,
    *,
    dataset_dir: Path | None = None,
    in_place: bool = False,
    device: str = "auto",
    trust_classes: bool = False,
) -> None:
    """Each direction that the pairs allow. Unless `in_place`, the result is a copy of the model."""
    source = locate(model)
    destination = _destination(source, output_dir, in_place)
    loaded = Model.load(source)
    if not loaded.uncertainty:
        raise UserError("The model has no uncertainty to calibrate. Use another recipe's model.")
    corrections, skipped, told = {}, {}, set[str]()
    for direction in loaded.directions:
        translator = Translator.load(
            source, direction, device=device, calibrated=False, trust_classes=trust_classes
        )
        try:
            ratios = _ratios_by_subject(pairs, dataset_dir, translator, told)
        except UserError as error:
            skipped[direction] = error
            continue
        fit = Fit.of(list(ratios.values()))
        corrections[direction] = Correction(factor=fit.factor, subjects=len(ratios))
        _print(direction, list(ratios), fit)
    if not corrections:
        raise next(iter(skipped.values()))
    if skipped:
        first, cause = next(iter(skipped.items()))
        print(printable(f"Not calibrated: {', '.join(skipped)}. For {first}: {cause}"))
    sha256 = translator.provenance["model"]["sha256"]
    if skipped:
        corrections = Calibration.load(source, sha256).directions | corrections
    with writing_to(destination.parent):
        # The calibration first: a copy of the weights without it would pass for calibrated.
        Calibration(model_sha256=sha256, directions=corrections).save(destination)
        if not destination.exists():
            with atomic_path(destination) as temporary:
                shutil.copyfile(source, temporary)
    shown = destination.parent if destination.name == FILE_NAME else destination
    print(printable(f"Translate with --model {bundle_of(destination) or shown}"))


def _destination(source: Path, output_dir: Path | None, in_place: bool) -> Path:
    """The model file beside which the calibration goes."""
    shipped = shipped_name(source)
    if in_place:
        if shipped:
            raise UserError("The installed model is never changed. Give --output_dir instead.")
        if output_dir:
            raise UserError("Give --in_place or --output_dir, not both.")
        return source
    folder = bundle_of(source.absolute()) or source.absolute().parent
    run = Path("runs", shipped) if shipped else folder
    destination = (output_dir or Path(f"{run}_calibrated")).expanduser() / FILE_NAME
    if destination.exists() or bundle_of(destination.parent):
        raise UserError(
            f"{destination.parent} holds a model already. Choose another --output_dir, or give "
            "that one as --model, with --in_place."
        )
    return destination


def _ratios_by_subject(
    pairs: Path, dataset_dir: Path | None, translator: Translator, told: set[str]
) -> dict[str, np.ndarray]:
    """Says whom it leaves out, unless that is among what was `told` for another direction."""
    sources = "+".join(translator.sources)
    subjects, left_out = find_subjects(pairs, sources, translator.target, dataset_dir)
    ratios = {}
    for subject in subjects:
        try:
            scans = subject.source.read(), subject.target.read()
            pair = Pair.of(*scans, translator.target, translator.target_window)
            others = (scan.read() for scan in subject.others)
            volumes = translator.translate_volume(pair.source, *others).volumes
            ratios[subject.name] = error_ratios(pair, volumes)
        except ScanError as error:
            left_out.append(f"{subject.name}: {error}")
    for reason in left_out:
        if reason not in told:
            told.add(reason)
            print(printable(f"Left out: {reason}"))
    if len(ratios) < 2:
        raise UserError(
            f"{pairs} has {len(ratios)} usable pairs. Give at least 2, so that each can check "
            "a factor that was fitted without it."
        )
    return ratios


def _print(direction: str, names: list[str], fit: Fit) -> None:
    rows = [*zip(map(printable, names), fit.before, fit.left_out, strict=True)]
    rows.append(("mean", fmean(fit.before), fmean(fit.left_out)))
    width = max(len(name) for name, _, _ in rows)
    print(f"{direction}: α and σ are multiplied by {fit.factor:.3f}. The 90 % interval holds:")
    print(f"  {'':{width}}  before  after, fitted on the others")
    for name, before, after in rows:
        print(f"  {name:{width}}  {before:6.3f}  {after:5.3f}")
