"""The evaluation as one HTML file, which needs no other."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from ugac_med.evaluation import figures, tables
from ugac_med.evaluation.accuracy import peak_of
from ugac_med.evaluation.measure import Measurement
from ugac_med.evaluation.pairs import Pair, anatomical_axes
from ugac_med.evaluation.perturbations import PERTURBATIONS
from ugac_med.evaluation.results import Evaluation
from ugac_med.evaluation.stability import SHOWN_NOISE
from ugac_med.io.atomic import atomic_path

SHOWN_SUBJECTS = 5
ERROR_TOP = 1.0  # times the head's mean, for the error and σ alike
PICTURE_SIGMA_TOP = 0.2  # of white
SHOWN_SIDE = 512


@dataclass(frozen=True)
class Views:
    """One subject's middle slice, as pictures that a page can embed.

    Attributes:
        aspect: their width over their height, in millimetres.
        models: by model and caption.
    """

    aspect: float
    source: str
    real: str
    models: dict[str, dict[str, str]]

    @classmethod
    def of(cls, pair: Pair, measured: Mapping[str, Measurement]) -> "Views":
        source, _ = pair.scaled(pair.source)
        real, head = pair.picture(pair.real), pair.picture(pair.head)
        white = peak_of(pair.real, pair.head)

        def panels(pictures: Mapping[str, np.ndarray]) -> dict[str, str]:
            maps = {"Absolute error": np.abs(pictures["translation"] - real)}
            if "uncertainty" in pictures:
                maps["Uncertainty σ"] = pictures["uncertainty"]
            return {"Synthetic": figures.grey(pictures["translation"], white)} | {
                caption: figures.coloured(values * head, ERROR_TOP)
                for caption, values in maps.items()
            }

        across, along, _ = pair.source.spacing[anatomical_axes(pair.source)]
        return cls(
            aspect=float(real.shape[1] * across / (real.shape[0] * along)),
            source=figures.grey(pair.picture(source), peak_of(source, pair.head)),
            real=figures.grey(real, white),
            models={name: panels(result.pictures) for name, result in measured.items()},
        )


def write_report(evaluation: Evaluation, views: Mapping[str, Views], path: Path) -> None:
    models = evaluation.models
    by_subject = models[0].subjects
    ranked = sorted(by_subject, key=lambda subject: by_subject[subject]["ssim"])
    places = np.linspace(0, len(ranked) - 1, min(SHOWN_SUBJECTS, len(ranked))).round().astype(int)
    _write(
        "evaluation.html",
        evaluation,
        path,
        subject_table=tables.subject_table(evaluation),
        views={ranked[place]: views[ranked[place]] for place in places},
        colours=figures.COLOURS,
        error_top=ERROR_TOP,
        uncertainty=figures.uncertainty_charts(models),
        robustness={
            kind: figures.robustness_chart(evaluation, PERTURBATIONS[kind])
            for kind in models[0].robustness
        },
    )


def picture_panels(measured: Measurement) -> dict[str, str]:
    """One model's view of one picture, by caption."""
    step = math.ceil(max(measured.pictures["source"].shape) / SHOWN_SIDE)
    shown = {key: np.moveaxis(x[:, ::step, ::step], 0, -1) for key, x in measured.pictures.items()}
    captions = {
        "source": "Input",
        "translation": "Synthetic",
        "noisy": "With {} noise of {:g}".format(*SHOWN_NOISE),
        "noisy_translation": "Synthetic, from that",
    }
    panels = {caption: figures.photo(shown[key]) for key, caption in captions.items()}
    if "uncertainty" in shown:
        panels["σ of the first"] = figures.coloured(shown["uncertainty"][..., 0], PICTURE_SIGMA_TOP)
    return panels


def write_picture_report(
    evaluation: Evaluation, views: Mapping[str, Mapping[str, Mapping[str, str]]], path: Path
) -> None:
    """`views` has the panels by picture and model."""
    _write("pictures.html", evaluation, path, views=views, sigma_top=PICTURE_SIGMA_TOP)


def _write(template: str, evaluation: Evaluation, path: Path, **values: object) -> None:
    environment = Environment(
        loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined
    )
    page = environment.get_template(template).render(
        evaluation=evaluation,
        notes=tables.notes(evaluation),
        tables=tables.summary_tables(evaluation),
        colour_bar=figures.coloured(np.linspace(0, 1, 256)[None], 1.0),
        **values,
    )
    with atomic_path(path) as temporary:
        temporary.write_text(page, encoding="utf-8", errors="backslashreplace")
