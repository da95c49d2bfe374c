"""The grid of fixed slices that shows a training's progress."""

import re
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from threading import Lock

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.layout_engine import ConstrainedLayoutEngine

from ugac_med.io.atomic import atomic_path

# The same ranges at every step, so that pictures can be compared.
STYLES = {
    "input": ("gray", 0, 2.5),
    "translation": ("gray", 0, 2.5),
    "scale α": ("magma", 0, 0.8),
    "shape β": ("viridis", 0.5, 2.5),
    "uncertainty σ": ("magma", 0, 1.2),
}

Shapes = tuple[tuple[int, ...], ...]  # of the images in a column
_drawing = Lock()  # the figures are shared


def save_grid(rows: Mapping[str, Mapping[str, np.ndarray]], title: str, path: Path) -> None:
    """Each row has a (Y, X) slice for some of the keys of STYLES, or an (H, W, 3) picture."""
    columns = tuple(next(iter(rows.values())))
    shapes = tuple(tuple(row[column].shape for row in rows.values()) for column in columns)
    with _drawing, atomic_path(path) as temporary:
        figure, images = _laid_out(tuple(rows), columns, shapes, re.sub(r"\d+", "0", title))
        figure.texts[0].set_text(title)
        for (name, column), image in images.items():
            image.set_data(rows[name][column])
        figure.savefig(temporary, format="png")


@lru_cache(8)
def _laid_out(
    names: tuple[str, ...], columns: tuple[str, ...], shapes: tuple[Shapes, ...], title: str
) -> tuple[Figure, dict[tuple[str, str], AxesImage]]:
    """A blank grid, and its images. To lay it out takes far longer than to draw it."""
    layout = ConstrainedLayoutEngine()
    figure = Figure((2.3 * len(columns), 2.6 * len(names) + 0.8), layout=layout)
    FigureCanvasAgg(figure)  # the layout measures text as it will be drawn
    figure.suptitle(title)
    grid, images = figure.subplots(len(names), len(columns), squeeze=False), {}
    inputs = shapes[columns.index("input")]
    for panels, column, own in zip(grid.T, columns, shapes, strict=True):
        colours, low, high = STYLES[column]
        for panel, name, shape, source in zip(panels, names, own, inputs, strict=True):
            origin = "upper" if len(source) == 3 else "lower"
            image = panel.imshow(np.zeros(shape), colours, vmin=low, vmax=high, origin=origin)
            images[name, column] = image
            panel.set(xticks=[], yticks=[])
        panels[0].set_title(column)
        if len(shape) == 2:
            figure.colorbar(image, ax=panels, location="bottom", shrink=0.8, pad=0.02)
    for panel, name in zip(grid[:, 0], names, strict=True):
        panel.set_ylabel(name)
    layout.execute(figure)
    figure.set_layout_engine(None)
    return figure, images
