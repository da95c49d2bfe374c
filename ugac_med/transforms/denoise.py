"""Taming heavy noise with the neighbouring slices, which a 2D network does not see."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ugac_med.findings import Kind
from ugac_med.transforms.step import Step
from ugac_med.volume import Volume

SAMPLES = 30_000
NORMAL_MAD = 0.6745
AIR, SPIKE = 0.25, 0.4  # of typical tissue
# No thin-sliced scan of the corpus reaches these, so an ordinary one passes untouched.
MOST_NOISE, MOST_SPIKES = 0.075, 0.015
BLUR_MM = 2.4  # the σ across slices, where the noise is as large as the tissue
THICKEST_MM = 1.6  # beyond this the next slice shows other anatomy, and a fold can pass for noise

DESPIKED = Kind("despiked", "warning", "It is full of spikes, which got their neighbours' median.")
DENOISED = Kind(
    "denoised", "warning", "It is noisy, and was blurred across its slices by {mm:.1f} mm."
)


class Noise(NamedTuple):
    """`sigma` is in multiples of `tissue`, and `spikes` a share of the air's voxels."""

    tissue: float
    sigma: float
    spikes: float

    @classmethod
    def of(cls, voxels: np.ndarray) -> "Noise":
        """From how a lattice of voxels differs from the medians of their 3 × 3 squares."""
        step = max(round((voxels.size / SAMPLES) ** (1 / 3)), 1)
        if min(voxels.shape[:2]) < 3:
            return cls(0, 0, 0)
        squares = np.lib.stride_tricks.sliding_window_view(voxels, (3, 3), (0, 1))
        squares = squares[::step, ::step, ::step].reshape(-1, 9)
        medians = np.median(squares, axis=1)
        solid = medians > max(medians.mean(), 0)
        if not solid.any():
            return cls(0, 0, 0)
        tissue = float(np.median(medians[solid]))
        excess = (squares[:, 4] - medians) / tissue
        sigma = float(np.median(np.abs(excess[solid]))) / NORMAL_MAD
        in_air = excess[medians < AIR * tissue]
        spikes = np.count_nonzero(in_air > max(SPIKE, 5 * sigma)) / max(len(in_air), SAMPLES / 10)
        return cls(tissue, sigma, spikes)


class Denoise(Step):
    """Spikes get their neighbours' median, and heavy noise is blurred across thin slices."""

    def __call__(self, volume: Volume) -> Volume:
        voxels, warnings = volume.voxels, []
        thickness = float(volume.spacing[2])
        noise = Noise.of(voxels)
        if noise.spikes > MOST_SPIKES:
            medians = ndimage.median_filter(voxels, (3, 3, 3 if thickness <= THICKEST_MM else 1))
            voxels = np.where(np.abs(voxels - medians) > SPIKE * noise.tissue, medians, voxels)
            warnings.append(DESPIKED())
            noise = Noise.of(voxels)
        if noise.sigma > MOST_NOISE and thickness <= THICKEST_MM:
            blur_mm = BLUR_MM * noise.sigma**0.5
            voxels = ndimage.gaussian_filter1d(voxels, blur_mm / thickness, axis=2)
            # In a magnitude image, noise adds to the square of every voxel what it does to air's.
            air = np.median(voxels[[0, 0, -1, -1], [0, -1, 0, -1]].clip(0))
            air = min(air, 2 * noise.sigma * noise.tissue)  # a cropped head may fill the corners
            voxels = np.sqrt((voxels.clip(0) ** 2 - air**2).clip(0))
            warnings.append(DENOISED(mm=blur_mm))
        if not warnings:
            return volume
        return replace(volume.with_voxels(voxels), warnings=(*volume.warnings, *warnings))
