"""Whether the uncertainty points at the errors, and whether its intervals hold them."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage, stats

from ugac_med.evaluation.accuracy import steepness
from ugac_med.evaluation.pairs import Pair
from ugac_med.losses.distribution import GeneralizedGaussian
from ugac_med.volume import Volume

STRIDE = 11  # neighbours say nearly the same, and sorting every voxel is slow
EDGE_WINDOW = 5
NOMINAL = (0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
SIGMA_BINS = 10
REMOVED = tuple(percent / 100 for percent in range(0, 100, 5))


@dataclass(frozen=True, eq=False)
class Errors:
    """A sample of the head's voxels. Errors and σ are in multiples of the head's mean.

    Attributes:
        edges: a plain edge map of the translation, which σ has to beat.
        level: the coverage of the narrowest interval that holds the error.
    """

    error: np.ndarray
    sigma: np.ndarray
    edges: np.ndarray
    level: np.ndarray

    @classmethod
    def of(
        cls, pair: Pair, volumes: Mapping[str, Volume], where: np.ndarray | None = None
    ) -> "Errors":
        """With the mask `where`, all of its voxels in place of the sample."""
        image, unit = pair.scaled(volumes["translation"])
        picked = np.flatnonzero(pair.head)[::STRIDE] if where is None else np.flatnonzero(where)
        scale, shape, sigma = (
            pair.cut(volumes[kind]).take(picked) for kind in ("scale", "shape", "uncertainty")
        )
        error = np.abs(image.take(picked) - pair.real.take(picked))
        edges = ndimage.uniform_filter(steepness(image), EDGE_WINDOW, axes=(1, 2)).take(picked)
        distribution = GeneralizedGaussian(torch.from_numpy(scale / unit), torch.from_numpy(shape))
        return cls(error, sigma / unit, edges, distribution.level(torch.from_numpy(error)).numpy())

    def scores(self) -> dict[str, float]:
        return {
            "rho": rank_correlation(self.sigma, self.error),
            "rho_edges": rank_correlation(self.edges, self.error),
            "cover90": self.coverage(0.9),
        }

    def coverage(self, nominal: float) -> float:
        return float(np.mean(self.level <= nominal))

    def by_sigma(self, bins: int) -> tuple[list[float], list[float]]:
        """The mean σ and the coverage of the 90 % interval, in equal groups of rising σ."""
        groups = np.array_split(np.argsort(self.sigma, kind="stable"), bins)
        return (
            [float(self.sigma[group].mean()) for group in groups],
            [float(np.mean(self.level[group] <= 0.9)) for group in groups],
        )

    def sparsification(self, ranking: np.ndarray) -> list[float]:
        """The mean error that is left as each share in REMOVED goes, the highest ranked first."""
        # Ties are broken at random: in the order of storage they would follow the anatomy.
        ties = np.random.default_rng(0).random(len(ranking))
        errors = self.error[np.lexsort((ties, ranking))]
        return [float(errors[: max(round(len(errors) * (1 - r)), 1)].mean()) for r in REMOVED]


def rank_correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Spearman's. A constant ranks nothing, so it gets 0."""
    if np.ptp(first) == 0 or np.ptp(second) == 0:
        return 0.0
    return float(stats.spearmanr(first, second).statistic)
