"""The report of an evaluation on pairs: slices, charts and a row for each subject."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ugac_med.evaluation import figures, tables
from ugac_med.evaluation.accuracy import peak_of
from ugac_med.evaluation.measure import Measurement
from ugac_med.evaluation.page import SHOWN_CASES, write_page
from ugac_med.evaluation.pairs import Pair, anatomical_axes
from ugac_med.evaluation.perturbations import PERTURBATIONS
from ugac_med.evaluation.results import Evaluation

ERROR_TOP = 1.0  # times the head's mean, for the error and σ alike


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
        source = pair.scaled_source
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
    ranked = sorted(by_subject, key=lambda subject: by_subject[subject]["psnr"])
    places = np.linspace(0, len(ranked) - 1, min(SHOWN_CASES, len(ranked))).round().astype(int)
    write_page(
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
