"""Scores inside a person's lesions, and inside each region of a label map."""

from collections.abc import Mapping

import numpy as np

from ugac_med.errors import ScanError
from ugac_med.evaluation.pairs import Pair
from ugac_med.evaluation.uncertainty import Errors
from ugac_med.volume import Volume

MIN_CONTRAST = 0.05  # a share of less than this would be noise
MAX_REGIONS = 2000
EMPTY = "It marks no voxel of the head. Check that it lies on the person's scans."


def lesions_of(mask: np.ndarray) -> np.ndarray:
    """From a mask that is laid out like a pair's head."""
    lesions = mask > (0.5 if 0 < mask.max() <= 1 else 0)  # interpolation leaves fractions
    if not lesions.any():
        raise ScanError(EMPTY)
    return lesions


def labels_of(values: np.ndarray) -> np.ndarray:
    labels = np.rint(values)
    if np.abs(values - labels).max() > 1e-3:
        raise ScanError("Its values are not whole numbers. Resample it by nearest neighbour.")
    if not labels.any():
        raise ScanError(EMPTY)
    if len(np.unique(labels)) > MAX_REGIONS:
        raise ScanError(f"It has over {MAX_REGIONS} values. Is it a label map?")
    return labels.astype(np.int64)


def lesion_scores(pair: Pair, image: np.ndarray, lesions: np.ndarray) -> dict[str, float]:
    """Empty where the real scan hardly shows the lesions either, as is usual in a T1."""
    rest = pair.head & ~lesions
    if not rest.any():
        return {}
    kept, real = (
        float(each[lesions].mean()) / max(float(np.median(each[rest])), 1e-6) - 1
        for each in (image, pair.real)
    )
    return {"lesion": kept / real} if abs(real) >= MIN_CONTRAST else {}


def region_scores(
    pair: Pair, volumes: Mapping[str, Volume], labels: np.ndarray
) -> dict[str, dict[str, float]]:
    """By label. 0 is no region."""
    inside = pair.head & (labels != 0)
    names, region, counts = np.unique(labels[inside], return_inverse=True, return_counts=True)
    real = pair.real[inside]
    error = pair.scaled(volumes["translation"])[0][inside] - real
    values = {"real": real, "bias": error, "mae": np.abs(error)}
    if "uncertainty" in volumes and inside.any():
        errors = Errors.of(pair, volumes, inside)
        values |= {"sigma": errors.sigma, "cover90": errors.level <= 0.9}
    means = {"volume_ml": counts * pair.source.spacing.prod() / 1000} | {
        key: np.bincount(region, each) / counts for key, each in values.items()
    }
    return {
        str(name): {key: float(column[index]) for key, column in means.items()}
        for index, name in enumerate(names)
    }
