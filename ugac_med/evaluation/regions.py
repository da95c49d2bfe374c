"""Scores inside a person's lesions, and inside each region of a label map."""

from collections.abc import Mapping

import numpy as np
from scipy import ndimage

from ugac_med.errors import ScanError
from ugac_med.evaluation.pairs import Pair
from ugac_med.evaluation.uncertainty import Errors
from ugac_med.volume import Volume

MIN_CONTRAST = 0.05  # a share of less than this would be noise
SMALLEST_LESION = 10  # voxels
RIM = 3  # voxels: what surrounds a lesion, and the outside of the head, where none is looked for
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
    """Without those for which the real scan hardly shows the lesions, as is usual in a T1."""
    rest = pair.head & ~lesions
    if not rest.any():
        return {}
    kept, real = (_contrast(each, lesions, rest) for each in (image, pair.real))
    scores = {"lesion": kept / real} if abs(real) >= MIN_CONTRAST else {}
    if pair.domain.lower() == "t1":  # the others look for what is bright
        return scores
    if found := _found(image, pair, lesions):
        scores["recall"] = float(np.mean(found))
    deep = ndimage.binary_erosion(pair.head, iterations=RIM)
    if pair.domain.lower() == "flair" and lesions[deep].any():  # in a T2, fluid is brighter
        scores["lesion_dice"] = _best_dice(image[deep], lesions[deep])
    if real >= MIN_CONTRAST:
        usual = float(np.median(pair.real[rest]))
        bright = image > np.maximum(pair.real, usual) + usual * real / 2
        sizes = _spot_sizes(bright & deep & ~ndimage.binary_dilation(lesions, iterations=RIM))
        millilitres = float(sizes.sum() * pair.source.spacing.prod() / 1000)
        scores |= {"false_lesions": float(len(sizes)), "false_ml": millilitres}
    return scores


def _contrast(image: np.ndarray, inside: np.ndarray, around: np.ndarray) -> float:
    return float(image[inside].mean()) / max(float(np.median(image[around])), 1e-6) - 1


def _found(image: np.ndarray, pair: Pair, lesions: np.ndarray) -> list[bool]:
    """For each lesion that the real scan shows, whether it keeps half of its contrast."""
    numbered, _ = ndimage.label(lesions)
    healthy, found = pair.head & ~ndimage.binary_dilation(lesions), []
    for number, extent in enumerate(ndimage.find_objects(numbered), 1):
        near = tuple(slice(max(side.start - RIM, 0), side.stop + RIM) for side in extent)
        lesion = numbered[near] == number
        rim = ndimage.binary_dilation(lesion, iterations=RIM) & healthy[near]
        if lesion.sum() >= SMALLEST_LESION and rim.any():
            kept, real = (_contrast(each[near], lesion, rim) for each in (image, pair.real))
            if real > MIN_CONTRAST:
                found.append(kept >= real / 2)
    return found


def _best_dice(values: np.ndarray, marked: np.ndarray) -> float:
    """Of the marked voxels with those above a threshold, at the best threshold."""
    of_marked, of_all = np.sort(values[marked]), np.sort(values)
    hits, taken = (len(each) - each.searchsorted(of_marked) for each in (of_marked, of_all))
    return float(np.max(2 * hits / (taken + len(of_marked))))


def _spot_sizes(mask: np.ndarray) -> np.ndarray:
    """Lines of one voxel's width are left out: they are edges that lie slightly elsewhere."""
    spots, _ = ndimage.label(ndimage.binary_opening(mask, np.ones((1, 2, 2))))
    sizes = np.bincount(spots.ravel())[1:]
    return sizes[sizes >= SMALLEST_LESION]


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
