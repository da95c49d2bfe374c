"""An evaluation as tables of text, which the terminal and the report share."""

from collections.abc import Sequence
from dataclasses import dataclass

from ugac_med.evaluation.glossary import DEFINITIONS
from ugac_med.evaluation.perturbations import PAPER_NOISE
from ugac_med.evaluation.results import MIN_PEOPLE, Estimate, Evaluation, Result

ACCURACY = ("psnr", "ssim", "colour_error", "mae", "mae_units", "detail")
UNCERTAINTY = ("rho", "rho_edges", "cover90", "cover90_low", "cover90_high")
LESIONS = ("lesion", "lesion_cover", "recall", "lesion_dice", "false_lesions", "false_ml")
STRUCTURES = ("volume_ml", "dice", "volume_bias")
REGIONS = ("volume_ml", "real", "bias", "mae", "sigma", "cover90")
MARKS = {True: "ok", False: "NO", None: ""}
DIGITS = {
    "false_lesions": 1,
    "false_ml": 2,
    "volume_ml": 1,
    "psnr": 2,
    "mae_units": 1,
    "amse": 5,
    "assim": 4,
}
MISSING = "-"


@dataclass(frozen=True)
class Table:
    """The first `labels` columns name a row, and the others hold numbers."""

    title: str
    header: Sequence[str]
    rows: list[list[str]]
    labels: int = 1
    score: str | None = None  # that of all the numbers, where the header names none

    @property
    def definitions(self) -> dict[str, str]:
        keys = [self.score] if self.score else self.header[self.labels :]
        if "registered" in self.header[: self.labels]:
            keys = ["registered", *keys]
        return {key: DEFINITIONS[key] for key in keys}

    def lines(self, most: int) -> list[str]:
        grid = [self.header, *self.rows[:most]]
        widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in grid]
        if len(self.rows) > most:
            lines.append(f"... and {len(self.rows) - most} more rows in the report.")
        lines += [f"  {key}: {text}." for key, text in self.definitions.items()]
        return [self.title, *(f"  {line}" for line in lines)]


def answers(evaluation: Evaluation) -> list[str]:
    """The findings, as lines."""
    lines = []
    for model in evaluation.models:
        lines.append(f"{model.name}, {evaluation.direction}, on {counted(evaluation)}:")
        lines += [f"  {MARKS[each.passed]:2}  {each.text}" for each in model.findings]
    return lines


def counted(evaluation: Evaluation) -> str:
    count, people = len(evaluation.subjects), len(set(evaluation.people.values()))
    if not evaluation.paired:
        return f"{count} picture{'s' * (count > 1)}"
    text = f"{people} people" if people > 1 else "1 person"
    return text if count == people else f"{count} pairs of {text}"


def notes(evaluation: Evaluation) -> list[str]:
    """What a reader must know before the figures."""
    count = len(evaluation.subjects)
    registered = sum(subject.registered for subject in evaluation.subjects)
    where = "inside the head" if evaluation.paired else "with white as 1"
    lines = [f"Scores are taken {where}, and are means over {counted(evaluation)}"]
    if len(set(evaluation.people.values())) >= MIN_PEOPLE:
        lines[0] += " [95 % confidence limits, by bootstrap]."
    else:
        lines[0] += f". That is too few for confidence limits, which take {MIN_PEOPLE}."
    if _present(LESIONS, evaluation.models):
        having = sum("lesion" in scores for scores in evaluation.models[0].subjects.values())
        if having < count:
            lines.append(f"{having} of {count} have a mask of lesions that the real scan shows.")
    if registered:
        lines.append(
            f"Pairs on two grids, or misaligned, were registered rigidly: {registered} of {count}."
        )
    lines += [f"Left out: {sentence}" for sentence in evaluation.left_out]
    return lines + [f"Warning: {sentence}" for sentence in evaluation.warnings]


def summary_tables(evaluation: Evaluation) -> dict[str, Table]:
    """Those that have rows."""
    models = evaluation.models
    results = [*models, *evaluation.floors]
    tables = {
        "accuracy": _by_model("Accuracy", ACCURACY, results),
        "uncertainty": _by_model("Uncertainty", UNCERTAINTY, models),
    }
    if evaluation.paired:
        tables |= {
            "lesions": _by_model("Lesions", LESIONS, models),
            "regions": _by_label("regions", REGIONS, models),
            "segmenter": _by_model("Segmenter", ("dice", "volume_error"), models),
            "structures": _by_label("structures", STRUCTURES, models),
            "areas": _areas(models),
            "losses": _losses(models),
        }
    else:
        spread = _by_model("Spread of the output", ("spread",), results)
        tables |= {"areas": _areas(results), "spread": spread}
    return {name: table for name, table in tables.items() if table.rows}


def subject_table(evaluation: Evaluation) -> Table:
    keys = _present(
        (*ACCURACY, "rmse", "expected_error", *UNCERTAINTY[:3], *LESIONS), evaluation.models
    )
    rows = [
        [subject.name, result.name, "yes" if subject.registered else "no"]
        + [_number(key, result.subjects[subject.name].get(key)) for key in keys]
        for subject in evaluation.subjects
        for result in (*evaluation.models, *evaluation.floors)
    ]
    return Table("Each subject", ("subject", "model", "registered", *keys), rows, labels=3)


def _present(keys: Sequence[str], results: Sequence[Result]) -> list[str]:
    return [key for key in keys if any(key in result.summary for result in results)]


def _by_model(title: str, keys: Sequence[str], results: Sequence[Result]) -> Table:
    keys = _present(keys, results)
    rows = [
        [result.name, *(_estimate(key, result.summary.get(key)) for key in keys)]
        for result in results
        if _present(keys, [result])
    ]
    return Table(title, ("model", *keys), rows)


def _by_label(field: str, keys: Sequence[str], models: Sequence[Result]) -> Table:
    rows = [
        [label, model.name, str(len(region.subjects))]
        + [_estimate(key, getattr(model, field)[label].summary.get(key)) for key in keys]
        for label, region in getattr(models[0], field).items()
        for model in models
    ]
    return Table(field.capitalize(), ("label", "model", "subjects", *keys), rows, labels=3)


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
    return Table("SSIM lost against the real scan", header, rows, labels=2, score="ssim_lost")


def _estimate(key: str, estimate: Estimate | None) -> str:
    if estimate is None or estimate.low is None:
        return _number(key, estimate.mean if estimate else None)
    mean, low, high = (_number(key, x) for x in (estimate.mean, estimate.low, estimate.high))
    return f"{mean} [{low}, {high}]"


def _number(key: str, value: float | None) -> str:
    return MISSING if value is None else f"{value:z.{DIGITS.get(key, 3)}f}"
