"""An evaluation as one HTML file, which needs no other."""

from pathlib import Path

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from ugac_med.evaluation import figures, tables
from ugac_med.evaluation.results import Evaluation
from ugac_med.io.atomic import atomic_path

SHOWN_CASES = 5


def write_page(template: str, evaluation: Evaluation, path: Path, **values: object) -> None:
    environment = Environment(
        loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined
    )
    page = environment.get_template(template).render(
        evaluation=evaluation,
        counted=tables.counted(evaluation),
        notes=tables.notes(evaluation),
        tables=tables.summary_tables(evaluation),
        colour_bar=figures.coloured(np.linspace(0, 1, 256)[None], 1.0),
        **values,
    )
    with atomic_path(path) as temporary:
        temporary.write_text(page, encoding="utf-8", errors="backslashreplace")
