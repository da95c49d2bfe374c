"""`ugac-med calibrate`: fit the width of the intervals to a site's own pairs."""

import shutil
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from statistics import fmean

import numpy as np
from tqdm import tqdm

from ugac_med.direction import Direction
from ugac_med.errors import ScanError, UserError, writing_to
from ugac_med.evaluation.calibration import Fit, error_ratios
from ugac_med.evaluation.reading import TRAINED_ON, UNCHECKED, Visit, knows_its_scans, trained_on
from ugac_med.evaluation.subjects import Subject, find_subjects
from ugac_med.inference.translator import Translator
from ugac_med.io.atomic import atomic_path
from ugac_med.store.calibration import Calibration, Correction
from ugac_med.store.exported import bundle_of, sha256_of
from ugac_med.store.model_file import FILE_NAME, locate, shipped_name
from ugac_med.store.trained import Trained
from ugac_med.text import printable


def calibrate(
    pairs: Path,
    model: str | Path | None = None,
    output_dir: Path | None = None,
    *,
    dataset_dir: Path | None = None,
    table: Path | None = None,
    spacing: float | None = None,
    in_place: bool = False,
    device: str = "auto",
    trust_classes: bool = False,
) -> None:
    """Each direction that the pairs allow. Unless `in_place`, the result is a copy of the model."""
    source = locate(model)
    destination = _destination(source, output_dir, in_place)
    loaded = Trained(source, trust_classes=trust_classes).model
    if loaded.for_pictures:
        raise UserError("The model was trained on pictures, but this needs one for scans.")
    if not loaded.uncertainty:
        raise UserError("The model has no uncertainty to calibrate. Use another recipe's model.")
    if not knows_its_scans(loaded):
        print(f"Warning: {UNCHECKED}")
    subjects, left_out, skipped = {}, [], {}
    for direction in loaded.directions:
        sources, target = Direction.parse(direction)
        try:
            subjects[direction], lacking = find_subjects(
                pairs, "+".join(sources), target, dataset_dir, table
            )
            left_out += lacking
        except UserError as error:
            skipped[direction] = error
    translators = {
        way: Translator.load(
            source,
            way,
            device=device,
            spacing=spacing,
            calibrated=False,
            trust_classes=trust_classes,
        )
        for way in subjects
    }
    ratios = _ratios(subjects, translators, loaded.fingerprints, left_out)
    for reason in dict.fromkeys(left_out):
        print(printable(f"Left out: {reason}"))
    corrections = {}
    for direction, own in ratios.items():
        if len(own) < 2:
            skipped = {
                direction: UserError(
                    f"{pairs} has {len(own)} usable pairs. Give at least 2, so that each can check "
                    "a factor that was fitted without it."
                )
            } | skipped
            continue
        fit = Fit.of(list(own.values()))
        corrections[direction] = Correction(factor=fit.factor, subjects=len(own))
        _print(direction, list(own), fit)
    if not corrections:
        raise next(iter(skipped.values()))
    if skipped:
        first, cause = next(iter(skipped.items()))
        print(printable(f"Not calibrated: {', '.join(skipped)}. For {first}: {cause}"))
    sha256 = sha256_of(source)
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


def _ratios(
    subjects: Mapping[str, list[Subject]],
    translators: Mapping[str, Translator],
    fingerprints: list[str],
    left_out: list[str],
) -> dict[str, dict[str, np.ndarray]]:
    """By direction and subject. It goes person by person, so that directions share the work."""
    known = trained_on((each for own in subjects.values() for each in own), fingerprints)
    by_name: dict[str, dict[str, Subject]] = defaultdict(dict)
    for direction, own in subjects.items():
        for subject in own:
            if subject.person in known:
                left_out.append(f"{subject.name}: {TRAINED_ON}")
            else:
                by_name[subject.name][direction] = subject
    ratios: dict[str, dict[str, np.ndarray]] = {direction: {} for direction in subjects}
    for name in tqdm(by_name, unit="person", disable=None, leave=False):
        visit = Visit()
        for direction, subject in by_name[name].items():
            try:
                pair = visit.pair(subject, translators[direction])
                inputs = pair.given, *map(visit.read, subject.others)
                outputs = translators[direction].translate_volume(*inputs).volumes
                ratios[direction][name] = error_ratios(pair, outputs)
            except ScanError as error:
                left_out.append(f"{name}: {error}")
    return ratios


def _print(direction: str, names: list[str], fit: Fit) -> None:
    rows = [*zip(map(printable, names), fit.before, fit.left_out, strict=True)]
    rows.append(("mean", fmean(fit.before), fmean(fit.left_out)))
    width = max(len(name) for name, _, _ in rows)
    print(f"{direction}: α and σ are multiplied by {fit.factor:.3f}. The 90 % interval holds:")
    print(f"  {'':{width}}  before  after, fitted on the others")
    for name, before, after in rows:
        print(f"  {name:{width}}  {before:6.3f}  {after:5.3f}")
