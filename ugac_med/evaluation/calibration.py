"""One factor on α that makes the 90 % interval hold 90 % of a site's errors."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch

from ugac_med.evaluation.pairs import Pair
from ugac_med.evaluation.uncertainty import STRIDE
from ugac_med.losses.distribution import GeneralizedGaussian
from ugac_med.volume import Volume

COVERAGE = 0.9
QUANTILES = 1000


def error_ratios(pair: Pair, outputs: Mapping[str, Volume]) -> np.ndarray:
    """For a sample of the head's voxels, the error over the half-width of its interval."""
    volumes = pair.on_grid(outputs)
    image, unit = pair.scaled(volumes["translation"])
    picked = np.flatnonzero(pair.head)[::STRIDE]
    scale, shape = (torch.from_numpy(pair.cut(volumes[k]).take(picked)) for k in ("scale", "shape"))
    half_width = GeneralizedGaussian(scale / unit, shape).interval(COVERAGE).numpy()
    return np.abs(image.take(picked) - pair.real.take(picked)) / half_width


@dataclass(frozen=True)
class Fit:
    """For each subject, the coverage before, and with a factor fitted on the others alone."""

    factor: float
    before: list[float]
    left_out: list[float]

    @classmethod
    def of(cls, ratios: list[np.ndarray]) -> "Fit":
        # As many quantiles of each, so that each counts the same however large its scan is.
        shares = (np.arange(QUANTILES) + 0.5) / QUANTILES
        quantiles = np.array([np.quantile(own, shares) for own in ratios])
        others = [_factor(np.delete(quantiles, index, 0)) for index in range(len(ratios))]
        return cls(
            _factor(quantiles),
            [float(np.mean(own <= 1)) for own in ratios],
            [float(np.mean(own <= factor)) for own, factor in zip(ratios, others, strict=True)],
        )


def _factor(quantiles: np.ndarray) -> float:
    return float(np.quantile(quantiles, COVERAGE))
