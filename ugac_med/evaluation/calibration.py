"""One factor on α that makes the 90 % interval hold 90 % of a site's errors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from ugac_med.evaluation.pairs import Pair
from ugac_med.evaluation.uncertainty import STRIDE
from ugac_med.losses.distribution import GeneralizedGaussian
from ugac_med.volume import Volume

COVERAGE = 0.9


def error_ratios(pair: Pair, volumes: Mapping[str, Volume]) -> np.ndarray:
    """For a sample of the head's voxels, the error over the half-width of its interval."""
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
        others = [_factor(ratios[:index] + ratios[index + 1 :]) for index in range(len(ratios))]
        return cls(
            _factor(ratios),
            [float(np.mean(own <= 1)) for own in ratios],
            [float(np.mean(own <= factor)) for own, factor in zip(ratios, others, strict=True)],
        )


def _factor(ratios: Sequence[np.ndarray]) -> float:
    """Each subject counts the same, however many voxels its scan has."""
    weights = np.concatenate([np.full(len(own), 1 / len(own)) for own in ratios])
    pooled = np.concatenate(ratios)
    return float(np.quantile(pooled, COVERAGE, weights=weights, method="inverted_cdf"))
