"""The report of an evaluation on pictures: each beside its noisy copy."""

import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ugac_med.evaluation import figures
from ugac_med.evaluation.measure import Measurement
from ugac_med.evaluation.page import write_page
from ugac_med.evaluation.results import Evaluation
from ugac_med.evaluation.stability import SHOWN_NOISE

SIGMA_TOP = 0.2  # of white
SHOWN_SIDE = 512


def panels_of(measured: Measurement) -> dict[str, str]:
    """One model's view of one picture, by caption."""
    step = math.ceil(max(measured.pictures["source"].shape) / SHOWN_SIDE)
    shown = {key: np.moveaxis(x[:, ::step, ::step], 0, -1) for key, x in measured.pictures.items()}
    captions = {
        "source": "Input",
        "translation": "Synthetic",
        "truth": "Real",
        "noisy": "With {} noise of {:g}".format(*SHOWN_NOISE),
        "noisy_translation": "Synthetic, from that",
    }
    panels = {
        caption: figures.photo(shown[key]) for key, caption in captions.items() if key in shown
    }
    if "uncertainty" in shown:
        panels["σ of the first"] = figures.coloured(shown["uncertainty"][..., 0], SIGMA_TOP)
    return panels


def write_report(
    evaluation: Evaluation, views: Mapping[str, Mapping[str, Mapping[str, str]]], path: Path
) -> None:
    """`views` has the panels by picture and model."""
    write_page("pictures.html", evaluation, path, views=views, sigma_top=SIGMA_TOP)
