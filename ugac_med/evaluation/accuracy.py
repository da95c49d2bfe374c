"""How close two stacks of axial slices are inside the head."""

import numpy as np
from scipy import ndimage

PEAK_QUANTILE = 0.999  # the maximum would hang on one voxel
WINDOW_SIGMA, WINDOW_RADIUS = 1.5, 5
LUMINANCE_FLOOR, CONTRAST_FLOOR = 0.01, 0.03
MIN_SLICE_VOXELS = 2000  # a slice with less of the head is mostly scalp


def accuracy(image: np.ndarray, real: np.ndarray, head: np.ndarray) -> dict[str, float]:
    """psnr in dB, ssim, mae in the images' unit, and detail: 1 is as sharp as `real`."""
    error = (image - real)[head].astype(np.float64)
    peak = peak_of(real, head)
    return {
        "psnr": psnr(error, peak),
        "ssim": ssim(image, real, head, peak),
        "mae": float(np.abs(error).mean()),
        "detail": float(steepness(image)[head].mean() / steepness(real)[head].mean()),
    }


def psnr(error: np.ndarray, peak: float) -> float:
    """At most 100 dB: JSON and means both need a perfect match to be finite."""
    return float(-10 * np.log10(max(np.square(error).mean(dtype=np.float64) / peak**2, 1e-10)))


def rmse(image: np.ndarray, real: np.ndarray, head: np.ndarray) -> float:
    return float(np.sqrt(np.square(image - real)[head].mean(dtype=np.float64)))


def peak_of(image: np.ndarray, head: np.ndarray) -> float:
    return float(np.quantile(image[head], PEAK_QUANTILE)) or 1.0


def ssim(first: np.ndarray, second: np.ndarray, head: np.ndarray, peak: float) -> float:
    """Wang's SSIM in each slice, averaged over the head.

    MONAI's pads nothing, so it has no value where the head comes near the edge.
    """
    areas = head.sum(axis=(1, 2))
    used = areas > min(MIN_SLICE_VOXELS, areas.max() / 2)
    x, y, inside = first[used] / peak, second[used] / peak, head[used]

    def local_mean(values: np.ndarray) -> np.ndarray:
        blurred = ndimage.gaussian_filter(values, WINDOW_SIGMA, radius=WINDOW_RADIUS, axes=(1, 2))
        return blurred[inside]

    mean_x, mean_y = local_mean(x), local_mean(y)
    product, squares = mean_x * mean_y, mean_x**2 + mean_y**2
    covariance, variances = local_mean(x * y) - product, local_mean(x * x + y * y) - squares
    luminance = (2 * product + LUMINANCE_FLOOR**2) / (squares + LUMINANCE_FLOOR**2)
    structure = (2 * covariance + CONTRAST_FLOOR**2) / (variances + CONTRAST_FLOOR**2)
    return float((luminance * structure).mean(dtype=np.float64))


def steepness(slices: np.ndarray) -> np.ndarray:
    """The size of the in-plane gradient, per voxel."""
    return np.sqrt(sum(np.gradient(slices, axis=axis) ** 2 for axis in (1, 2)))
