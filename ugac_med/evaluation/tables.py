"""An evaluation as tables of text, which the terminal and the report share."""

from collections.abc import Sequence
from dataclasses import dataclass

from ugac_med.evaluation.perturbations import PAPER_NOISE
from ugac_med.evaluation.results import Estimate, Evaluation, Result

ACCURACY = ("psnr", "ssim", "mae", "mae_units", "detail")
UNCERTAINTY = ("rho", "rho_edges", "cover90", "cover90_low", "cover90_high")
DIGITS = {"psnr": 2, "mae_units": 1, "amse": 5, "assim": 4}
MISSING = "-"


@dataclass(frozen=True)
class Table:
    """The first `labels` columns name a row, and the others hold numbers."""

    title: str
    header: Sequence[str]
    rows: list[list[str]]
    labels: int = 1

    def lines(self) -> list[str]:
        grid = [self.header, *self.rows]
        widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
        return [self.title] + ["  " + "  ".join(map(str.ljust, r, widths)).rstrip() for r in grid]


def notes(evaluation: Evaluation) -> list[str]:
    """What a reader must know before the figures."""
    count = len(evaluation.subjects)
    registered = sum(subject.registered for subject in evaluation.subjects)
    noun, where = ("subject", "inside the head") if evaluation.paired else ("picture", "white is 1")
    scope = f"means over {count} {noun}s [95 % bootstrap interval]" if count > 1 else f"1 {noun}"
    lines = [f"{evaluation.direction}, {where}: {scope}."]
    if registered:
        lines.append(f"Pairs on two grids were registered rigidly: {registered} of {count}.")
    lines += [f"Left out: {sentence}" for sentence in evaluation.left_out]
    return lines + [f"Warning: {sentence}" for sentence in evaluation.warnings]


def summary_tables(evaluation: Evaluation) -> list[Table]:
    """Those that have rows."""
    models = evaluation.models
    if not evaluation.paired:
        results = [*models, *evaluation.floors]
        return [_areas(results), _by_model("Spread of the output", ("spread",), results)]
    tables = [
        _by_model("Accuracy", _accuracy_keys(evaluation), [*models, *evaluation.floors]),
        _by_model("Uncertainty", UNCERTAINTY, models),
        _areas(models),
        _losses(models),
    ]
    return [table for table in tables if table.rows]


def subject_table(evaluation: Evaluation) -> Table:
    keys = (*_accuracy_keys(evaluation), *UNCERTAINTY[:3])
    rows = [
        [subject.name, result.name, "yes" if subject.registered else "no"]
        + [_number(key, result.subjects[subject.name].get(key)) for key in keys]
        for subject in evaluation.subjects
        for result in (*evaluation.models, *evaluation.floors)
    ]
    return Table("Each subject", ("subject", "model", "registered", *keys), rows, labels=3)


def _accuracy_keys(evaluation: Evaluation) -> list[str]:
    return [key for key in ACCURACY if key in evaluation.models[0].summary]


def _by_model(title: str, keys: Sequence[str], results: Sequence[Result]) -> Table:
    rows = [
        [result.name, *(_estimate(key, result.summary[key]) for key in keys)]
        for result in results
        if keys[0] in result.summary
    ]
    return Table(title, ("model", *keys), rows)


def _areas(models: Sequence[Result]) -> Table:
    keys = ("amse", "assim")
    rows = [
        [kind, model.name, *(_estimate(key, model.summary[f"{key}_{kind}"]) for key in keys)]
        for kind in PAPER_NOISE
        for model in models
        if kind in model.robustness
    ]
    title = "Stability under noise (a constant output gets amse 0 and assim 0.3)"
    return Table(title, ("noise", "model", *keys), rows, labels=2)


def _losses(models: Sequence[Result]) -> Table:
    rows = [
        [kind, f"{curve[index].level:g}"]
        + [_estimate("ssim", m.robustness[kind][index].summary["ssim_lost"]) for m in models]
        for kind, curve in models[0].robustness.items()
        for index in range(1, len(curve))
    ]
    header = ("perturbation", "level", *(model.name for model in models))
    return Table("SSIM lost against the real scan", header, rows, labels=2)


def _estimate(key: str, estimate: Estimate) -> str:
    if estimate.low is None:
        return _number(key, estimate.mean)
    mean, low, high = (_number(key, x) for x in (estimate.mean, estimate.low, estimate.high))
    return f"{mean} [{low}, {high}]"


def _number(key: str, value: float | None) -> str:
    return MISSING if value is None else f"{value:z.{DIGITS.get(key, 3)}f}"
