"""Simulated heads: random tissue maps, imaged with the spin-echo signal equation or as a CT."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from nibabel.affines import from_matvec
from scipy import ndimage

from ugac_med.volume import Volume

# A small head keeps the demo quick, while its tissues stay a few voxels thick.
SHAPE = (96, 112, 20)
SPACING_MM = (0.9375, 0.9375, 2.0)
NOISE = 0.02  # of the mean signal in the head
NOISE_HU = 4.0
PARTIAL_VOLUME = (0.6, 0.6, 0.2)  # a blur, in voxels


class Tissue(NamedTuple):
    proton_density: float
    t1_ms: float
    t2_ms: float
    hounsfield: float


# Rounded values, typical of 1.5 T.
AIR = Tissue(0.0, 1.0, 1.0, -1000.0)
FAT = Tissue(0.9, 300.0, 70.0, -100.0)
BONE = Tissue(0.08, 500.0, 20.0, 1000.0)
FLUID = Tissue(1.0, 3500.0, 1200.0, 8.0)
GREY_MATTER = Tissue(0.85, 1100.0, 100.0, 38.0)
WHITE_MATTER = Tissue(0.72, 600.0, 75.0, 28.0)
TISSUES = (AIR, FAT, BONE, FLUID, GREY_MATTER, WHITE_MATTER)

REPETITION_AND_ECHO_MS = {"t1": (500.0, 10.0), "t2": (5000.0, 100.0)}


def spin_echo(tissue: Tissue, repetition_ms: float, echo_ms: float) -> float:
    recovered = 1 - np.exp(-repetition_ms / tissue.t1_ms)
    return float(tissue.proton_density * recovered * np.exp(-echo_ms / tissue.t2_ms))


def simulate_head(subject: int, contrast: str) -> Volume:
    """The "t1", "t2" or "ct" scan of a numbered head. All scans of one head lie on one grid."""
    tissues = _tissue_map(subject)
    voxels = _ct(tissues, subject) if contrast == "ct" else _mr(tissues, subject, contrast)
    affine = from_matvec(np.diag(SPACING_MM), -np.multiply(SHAPE, SPACING_MM) / 2)
    return Volume(voxels.astype(np.float32), affine)


def _ct(tissues: np.ndarray, subject: int) -> np.ndarray:
    density = np.array([tissue.hounsfield for tissue in TISSUES])[tissues]
    noise = np.random.default_rng([subject, 1]).normal(0, NOISE_HU, SHAPE)
    return ndimage.gaussian_filter(density, PARTIAL_VOLUME) + noise


def _mr(tissues: np.ndarray, subject: int, contrast: str) -> np.ndarray:
    timing = REPETITION_AND_ECHO_MS[contrast]
    rng = np.random.default_rng([subject, int(timing[0])])
    signal = np.array([spin_echo(tissue, *timing) for tissue in TISSUES])[tissues]
    signal = ndimage.gaussian_filter(signal, PARTIAL_VOLUME)
    signal *= np.exp(0.04 * _smooth_noise(rng, 25.0))  # the coil's uneven gain
    real, imaginary = rng.normal(0, NOISE * signal[tissues > 0].mean(), (2, *SHAPE))
    return 1000 * np.hypot(signal + real, imaginary)


@lru_cache(32)  # all scans of a head share it
def _tissue_map(subject: int) -> np.ndarray:
    """An index into TISSUES for each voxel."""
    rng = np.random.default_rng(subject)
    grid = np.meshgrid(*(np.linspace(-1, 1, size) for size in SHAPE), indexing="ij")
    x, y, z = (
        (axis + rng.uniform(-0.04, 0.04) + 0.012 * _smooth_noise(rng, 12.0))
        / (radius * rng.uniform(0.93, 1.05))
        for axis, radius in zip(grid, (0.84, 0.86, 1.9), strict=True)
    )
    radius = np.sqrt(x**2 + y**2 + z**2)
    # Sulci follow the zero crossings of a random field, from the surface inwards.
    fold = np.abs(_smooth_noise(rng, 4.5)) + 3 * np.maximum(0.68 - radius, 0)
    horns = np.abs(x) - 0.12 - 0.9 * y**2
    ventricles = (horns / rng.uniform(0.06, 0.11)) ** 2 + (y / 0.36) ** 2 + (z / 0.4) ** 2
    nuclei = ((np.abs(x) - 0.32) / 0.09) ** 2 + (y / 0.14) ** 2 + (z / 0.3) ** 2
    layers = [
        (radius > 1, AIR),
        (radius > 0.92, FAT),
        (radius > 0.85, BONE),
        ((radius > 0.8) | (fold < 0.16) | (ventricles < 1), FLUID),
        ((radius > 0.73) | (fold < 0.55) | (nuclei < 1), GREY_MATTER),
    ]
    return np.select(
        [where for where, _ in layers],
        [TISSUES.index(tissue) for _, tissue in layers],
        default=TISSUES.index(WHITE_MATTER),
    )


def _smooth_noise(rng: np.random.Generator, length_mm: float) -> np.ndarray:
    """A random field of unit variance."""
    spectrum = np.fft.rfftn(rng.standard_normal(SHAPE))
    smooth = ndimage.fourier_gaussian(spectrum, length_mm / np.array(SPACING_MM), n=SHAPE[-1])
    field = np.fft.irfftn(smooth, SHAPE, axes=(0, 1, 2))
    return (field - field.mean()) / field.std()
