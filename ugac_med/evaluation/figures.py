"""Pictures and charts as data URIs. Names of models stay in the page, where they are escaped."""

import base64
import io
from collections.abc import Iterator, Sequence
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import imsave
from matplotlib.ticker import PercentFormatter

from ugac_med.evaluation.perturbations import Perturbation
from ugac_med.evaluation.results import Evaluation, Result

# Okabe and Ito's, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
REFERENCE = "#777777"


def grey(values: np.ndarray, top: float) -> str:
    return _picture(values, top, "gray")


def coloured(values: np.ndarray, top: float) -> str:
    return _picture(values, top, "inferno")


def photo(pixels: np.ndarray) -> str:
    """(H, W, 3), from 0 to 1."""
    return _picture(np.ascontiguousarray(pixels.clip(0, 1)), 1.0, "gray")


def uncertainty_charts(models: Sequence[Result]) -> dict[str, str]:
    """Empty where no model has uncertainty."""
    drawn = [(model.curves, colour) for model, colour in _coloured(models) if model.curves]
    if not drawn:
        return {}
    calibration = _axes("Nominal coverage", "Errors inside the interval")
    by_sigma = _axes("σ, of the head's mean", "Errors inside the 90 % interval")
    sparse = _axes("Voxels removed", "Mean error of the rest")
    calibration.plot([0.5, 1], [0.5, 1], "--", color=REFERENCE)
    by_sigma.axhline(0.9, linestyle="--", color=REFERENCE)
    for curves, colour in drawn:
        calibration.plot(curves["nominal"], curves["coverage"], ".-", color=colour)
        by_sigma.plot(curves["sigma_by_tenth"], curves["cover90_by_tenth"], ".-", color=colour)
        for key, style in (("", "-"), ("_edges", ":"), ("_best", "--")):
            sparse.plot(curves["removed"], curves[f"sparsification{key}"], style, color=colour)
    by_sigma.set_ylim(min(by_sigma.get_ylim()[0], 0.7), 1.01)
    sparse.set_ylim(bottom=0)
    for axis in (calibration.xaxis, calibration.yaxis, by_sigma.yaxis, sparse.xaxis):
        axis.set_major_formatter(PercentFormatter(1, decimals=0))
    return {"calibration": _svg(calibration), "by_sigma": _svg(by_sigma), "sparse": _svg(sparse)}


def robustness_chart(evaluation: Evaluation, perturbation: Perturbation) -> str:
    """SSIM against the real scan. All such charts of a report share one range."""
    axes = _axes(perturbation.unit, "SSIM against the real scan")
    floor = max(result.summary["ssim"].mean for result in evaluation.floors)
    axes.axhline(floor, linestyle="--", color=REFERENCE)
    for model, colour in _coloured(evaluation.models):
        curve = model.robustness[perturbation.name]
        levels, estimates = [at.level for at in curve], [at.summary["ssim"] for at in curve]
        axes.plot(levels, [estimate.mean for estimate in estimates], ".-", color=colour)
        # With one subject the ends are None, which becomes NaN and draws nothing.
        low, high = np.array([(estimate.low, estimate.high) for estimate in estimates], float).T
        axes.fill_between(levels, low, high, color=colour, alpha=0.15, linewidth=0)
    means = [floor] + [
        at.summary["ssim"].mean
        for model in evaluation.models
        for curve in model.robustness.values()
        for at in curve
    ]
    axes.set_ylim(min(0, min(means) - 0.05), max(means) + 0.1)
    return _svg(axes)


def _coloured(models: Sequence[Result]) -> Iterator[tuple[Result, str]]:
    return zip(models, cycle(COLOURS))


def _axes(x_label: str, y_label: str) -> Axes:
    # Fixed margins: matplotlib's layout engines would draw every chart twice.
    axes = Figure(figsize=(3.8, 2.9)).add_axes((0.2, 0.17, 0.75, 0.79))
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.locator_params(nbins=5)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#eeeeee")
    axes.set_axisbelow(True)
    return axes


def _svg(axes: Axes) -> str:
    buffer = io.BytesIO()
    figure = axes.get_figure(root=True)
    assert figure is not None
    figure.savefig(buffer, format="svg")
    return _data_uri("image/svg+xml", buffer)


def _picture(values: np.ndarray, top: float, colours: str) -> str:
    buffer = io.BytesIO()
    imsave(buffer, values, vmin=0, vmax=top, cmap=colours, format="png", origin="upper")
    return _data_uri("image/png", buffer)


def _data_uri(kind: str, buffer: io.BytesIO) -> str:
    return f"data:{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"
