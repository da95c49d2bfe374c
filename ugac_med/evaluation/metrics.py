"""The headline scores of one translation."""

from collections.abc import Mapping

from ugac_med.evaluation.accuracy import accuracy
from ugac_med.evaluation.pairs import Pair
from ugac_med.evaluation.uncertainty import Errors
from ugac_med.volume import Volume


def scores(pair: Pair, volumes: Mapping[str, Volume]) -> dict[str, float]:
    """psnr, ssim, mae and detail; with uncertainty also rho, rho_edges and cover90.

    `volumes` are the outputs for `pair.source`, by kind.
    """
    image, _ = pair.scaled(volumes["translation"])
    result = accuracy(image, pair.real, pair.head)
    if "uncertainty" in volumes:
        result |= Errors.of(pair, volumes).scores()
    return result
