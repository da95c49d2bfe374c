"""An evaluation, of scans or of pictures, as one HTML file that needs no other."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from ugac_med.evaluation import figures, tables
from ugac_med.evaluation.accuracy import peak_of
from ugac_med.evaluation.measure import Measurement
from ugac_med.evaluation.pairs import Pair, anatomical_axes
from ugac_med.evaluation.perturbations import PERTURBATIONS, SHOWN_NOISE
from ugac_med.evaluation.results import Evaluation
from ugac_med.io.atomic import atomic_path

SHOWN_CASES = 5
SHOWN_SIDE = 512
SCAN_TOP = 1.0  # of the error and σ, times the head's mean
PICTURE_TOP = 0.2  # of σ, as a share of white


class Views(NamedTuple):
    """One case's `panels` by model and caption. A slice's `aspect` is in millimetres."""

    panels: dict[str, dict[str, str]]
    aspect: float | None = None


def scan_views(pair: Pair, measured: Mapping[str, Measurement]) -> Views:
    """Of the middle axial slice."""
    source = pair.scaled_source
    real, head = pair.picture(pair.real), pair.picture(pair.head)
    white = peak_of(pair.real, pair.head)
    given = {
        "Input": figures.grey(pair.picture(source), peak_of(source, pair.head)),
        "Real scan": figures.grey(real, white),
    }

    def panels(pictures: Mapping[str, np.ndarray]) -> dict[str, str]:
        maps = {"Absolute error": np.abs(pictures["translation"] - real)}
        if "uncertainty" in pictures:
            maps["Uncertainty σ"] = pictures["uncertainty"]
        coloured = {name: figures.coloured(each * head, SCAN_TOP) for name, each in maps.items()}
        return {**given, "Synthetic": figures.grey(pictures["translation"], white), **coloured}

    across, along, _ = pair.source.spacing[anatomical_axes(pair.source)]
    aspect = float(real.shape[1] * across / (real.shape[0] * along))
    return Views({name: panels(result.pictures) for name, result in measured.items()}, aspect)


def picture_views(measured: Mapping[str, Measurement]) -> Views:
    """Each picture beside its noisy copy."""
    captions = {
        "source": "Input",
        "translation": "Synthetic",
        "truth": "Real",
        "noisy": "With {} noise of {:g}".format(*SHOWN_NOISE),
        "noisy_translation": "Synthetic, from that",
    }

    def panels(pictures: Mapping[str, np.ndarray]) -> dict[str, str]:
        step = math.ceil(max(pictures["source"].shape) / SHOWN_SIDE)
        shown = {key: np.moveaxis(x[:, ::step, ::step], 0, -1) for key, x in pictures.items()}
        made = {name: figures.photo(shown[key]) for key, name in captions.items() if key in shown}
        if "uncertainty" in shown:
            made["σ of the first"] = figures.coloured(shown["uncertainty"][..., 0], PICTURE_TOP)
        return made

    return Views({name: panels(result.pictures) for name, result in measured.items()})


def write_report(evaluation: Evaluation, views: Mapping[str, Views], path: Path) -> None:
    models, paired = evaluation.models, evaluation.paired
    ranked = list(views)
    if paired:
        ranked.sort(key=lambda subject: -models[0].subjects[subject]["rmse"])
    places = np.linspace(0, len(ranked) - 1, min(SHOWN_CASES, len(ranked))).round().astype(int)
    environment = Environment(
        loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined
    )
    page = environment.get_template("evaluation.html").render(
        evaluation=evaluation,
        paired=paired,
        counted=tables.counted(evaluation),
        notes=tables.notes(evaluation),
        tables=tables.summary_tables(evaluation),
        subject_table=paired and tables.subject_table(evaluation),
        views={ranked[place]: views[ranked[place]] for place in places},
        colours=figures.COLOURS,
        colour_bar=figures.coloured(np.linspace(0, 1, 256)[None], 1.0),
        top=SCAN_TOP if paired else PICTURE_TOP,
        uncertainty=paired and figures.uncertainty_charts(models),
        robustness={
            kind: figures.robustness_chart(evaluation, PERTURBATIONS[kind])
            for kind in models[0].robustness
            if paired
        },
    )
    with atomic_path(path) as temporary:
        temporary.write_text(page, encoding="utf-8", errors="backslashreplace")
