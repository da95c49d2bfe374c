"""The grid of fixed slices that shows a training's progress."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from ugac_med.io.atomic import atomic_path

# The same ranges at every step, so that pictures can be compared.
STYLES = {
    "input": ("gray", 0, 2.5),
    "translation": ("gray", 0, 2.5),
    "scale α": ("magma", 0, 0.8),
    "shape β": ("viridis", 0.5, 2.5),
    "uncertainty σ": ("magma", 0, 1.2),
}


def save_grid(rows: Mapping[str, Mapping[str, np.ndarray]], title: str, path: Path) -> None:
    """Each row has a (Y, X) slice for some of the keys of STYLES, or an (H, W, 3) picture."""
    columns = list(next(iter(rows.values())))
    figure = Figure((2.3 * len(columns), 2.6 * len(rows) + 0.8), layout="constrained")
    figure.suptitle(title)
    grid = figure.subplots(len(rows), len(columns), squeeze=False)
    for panels, column in zip(grid.T, columns, strict=True):
        colours, low, high = STYLES[column]
        for panel, row in zip(panels, rows.values(), strict=True):
            values, origin = row[column], "upper" if row["input"].ndim == 3 else "lower"
            image = panel.imshow(values, colours, vmin=low, vmax=high, origin=origin)
            panel.set(xticks=[], yticks=[])
        panels[0].set_title(column)
        if values.ndim == 2:
            figure.colorbar(image, ax=panels, location="bottom", shrink=0.8, pad=0.02)
    for panel, name in zip(grid[:, 0], rows, strict=True):
        panel.set_ylabel(name)
    with atomic_path(path) as temporary:
        figure.savefig(temporary, format="png")
