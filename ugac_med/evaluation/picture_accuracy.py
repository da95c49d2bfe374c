"""How close a picture's translation is to its true partner. Both are (3, H, W), and white is 1."""

from collections.abc import Iterable, Mapping

import numpy as np
from scipy import ndimage

from ugac_med.evaluation.accuracy import ssim, steepness
from ugac_med.evaluation.measure import Scores
from ugac_med.evaluation.uncertainty import EDGE_WINDOW, STRIDE, rank_correlation

ONE_COLOUR = "the best single colour"
PIXELS_OF_EACH = 2000  # that go into that colour


def best_single_colour(truths: Iterable[np.ndarray]) -> np.ndarray:
    """(3, 1, 1): the median, which has the least absolute error. Each picture counts alike."""
    random = np.random.default_rng(0)
    pixels = [random.choice(truth.reshape(3, -1), PIXELS_OF_EACH, axis=1) for truth in truths]
    return np.median(np.hstack(pixels), axis=1).reshape(3, 1, 1)


def picture_accuracy(outputs: Mapping[str, np.ndarray], truth: np.ndarray) -> Scores:
    image = np.broadcast_to(outputs["translation"], truth.shape)
    error = np.abs(image - truth)
    scores = {
        "colour_error": float(error.mean(dtype=np.float64)),
        "psnr": float(-10 * np.log10(max(np.square(error).mean(dtype=np.float64), 1e-10))),
        "ssim": ssim(image, truth, np.ones(truth.shape, bool), 1.0),
    }
    if "uncertainty" in outputs and min(truth.shape[1:]) > 1:
        edges = ndimage.uniform_filter(steepness(image), EDGE_WINDOW, axes=(1, 2))
        error, sigma, edges = (
            each.mean(axis=0).ravel()[::STRIDE] for each in (error, outputs["uncertainty"], edges)
        )
        scores |= {
            "rho": rank_correlation(sigma, error),
            "rho_edges": rank_correlation(edges, error),
        }
    return scores
