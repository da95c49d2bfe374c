"""Kinds of damage to a scan, in two sets: one set the verdict's limits, and one did not."""

import numpy as np
from scipy import fft, ndimage

from ugac_med.evaluation.perturbations import PERTURBATIONS, Perturbation
from ugac_med.transforms.head import head_mask


def _tissue(voxels):
    return voxels[voxels > voxels.mean()].mean()


def _from_centre(voxels, mm):
    """Millimetres from the head's centre, from left to right and from back to front."""
    centre = ndimage.center_of_mass(voxels > voxels.mean())
    across, along, _ = np.ogrid[tuple(map(slice, voxels.shape))]
    return (across - centre[0]) * mm[0], (along - centre[1]) * mm[1]


def _gamma(voxels, mm, level, random):
    return voxels.clip(0) ** level


def _blur(voxels, mm, level, random):
    return ndimage.gaussian_filter(voxels, level / mm[:2], axes=(0, 1))


def _washed_out(voxels, mm, level, random):
    return voxels + level * _tissue(voxels) * head_mask(voxels)


def _black_level(voxels, mm, level, random):
    return (voxels - level * _tissue(voxels)).clip(0)


def _blotches(voxels, mm, level, random):
    field = ndimage.gaussian_filter(random.standard_normal(voxels.shape[:2]), 20 / mm[:2])
    return voxels * np.exp(level * field / field.std())[..., None]


def _bright_centre(voxels, mm, level, random):
    return voxels * (1 + level * np.exp(-(np.hypot(*_from_centre(voxels, mm)) ** 2) / 5000))


def _bright_rim(voxels, mm, level, random):
    return voxels * (1 + level * (np.hypot(*_from_centre(voxels, mm)) / 90) ** 2)


def _bright_back(voxels, mm, level, random):
    return voxels * level ** (-_from_centre(voxels, mm)[1] / 160)


def _stripes(voxels, mm, level, random):
    across, along = _from_centre(voxels, mm)
    waves = random.uniform(0.3, 1, 2)
    return np.abs(voxels + level * _tissue(voxels) * np.sin(waves[0] * across + waves[1] * along))


def _void(voxels, mm, level, random):
    across, along = _from_centre(voxels, mm)
    return voxels * (1 - np.exp(-((np.hypot(across - 25, along - 45) / level) ** 4)))


def _wrapped(voxels, mm, level, random):
    shift = round((1 - level) * 190 / mm[1])
    return voxels + sum(ndimage.shift(voxels, (0, s, 0), order=0) for s in (shift, -shift))


def _saturated(voxels, mm, level, random):
    return voxels.clip(max=level * _tissue(voxels))


def _equalised(voxels, mm, level, random):
    steps = np.linspace(0, 1, 256)
    ranks = np.interp(voxels, np.quantile(voxels[head_mask(voxels)], steps), steps)
    return (1 - level) * voxels / _tissue(voxels) + level * 1.6 * ranks


def _slice_gains(voxels, mm, level, random):
    return voxels * np.exp(level * random.standard_normal(voxels.shape[2]))


def _noisy_air(voxels, mm, level, random):
    noise = random.uniform(0, level * _tissue(voxels), voxels.shape)
    return np.where(voxels < 0.15 * _tissue(voxels), noise, voxels)


def _sharpened(voxels, mm, level, random):
    return (voxels + level * (voxels - _blur(voxels, mm, 2, random))).clip(0)


def _echoes(voxels, mm, level, random):
    """Pulsation: every third line of k-space is weaker, from left to right."""
    lines = fft.fft(voxels, axis=0)
    lines[1::3] *= 1 - 1.5 * level
    return np.abs(fft.ifft(lines, axis=0))


def _dark_band(voxels, mm, level, random):
    return voxels * (1 - 0.8 * np.exp(-(((_from_centre(voxels, mm)[1] + 20) / level) ** 4)))


def _ringing(voxels, mm, level, random):
    lines = fft.fft(voxels, axis=1)
    lines[:, np.abs(fft.fftfreq(voxels.shape[1], mm[1])) > level / 2] = 0
    return np.abs(fft.ifft(lines, axis=1))


def _tumour(voxels, mm, level, random):
    """A column of tissue that is bright or dark by chance, which no other contrast foretells."""
    across, along = _from_centre(voxels, mm)
    inside = np.exp(-((np.hypot(across - 25, along - 15) / level) ** 4))
    grain = ndimage.gaussian_filter(random.standard_normal(voxels.shape), 3 / mm)
    return voxels * np.exp(0.5 * inside * grain / grain.std())


def _own(name, *levels):
    return Perturbation(name, globals()[f"_{name}"], levels, "")


def _at(name, *levels):
    return Perturbation(name, PERTURBATIONS[name].spoil, levels, "")


SPIKES, TUMOUR = _own("stripes", 0.1, 0.4), _own("tumour", 25)  # a spike in k-space draws stripes
FOR_TUNING = (
    _at("rician", 0.07, 0.2, 0.4),
    _at("gaussian", 0.05, 0.2),
    _at("gain", 0.3, 0.6, 0.9),
    _at("bias_field", 0.15, 0.4, 0.8),
    _at("ghost", 0.15, 0.5),
    _own("gamma", 0.4, 0.7, 1.4, 2.2),
    _own("blur", 1.5, 5),
    _own("washed_out", 0.3, 1.5),
    _own("black_level", 0.15, 0.4),
    _own("blotches", 0.1, 0.25, 0.5),
    _at("motion", 2, 8),
    _own("void", 25, 55),
    _own("wrapped", 0.15, 0.4),
    _own("bright_centre", 0.5, 2),
    _own("bright_rim", 0.4, 1.5),
    _own("bright_back", 1.5, 3),
    _own("saturated", 0.9, 0.5),
    _own("slice_gains", 0.1, 0.35),
    _own("dark_band", 8, 25),
)
HELD_OUT = (
    _at("impulse", 0.05, 0.3),
    _at("uniform", 0.1, 0.5),
    SPIKES,
    _own("echoes", 0.15, 0.6),
    _own("ringing", 0.4, 0.12),
    _own("equalised", 0.4, 1),
    _own("noisy_air", 0.5, 1.5),
    _own("sharpened", 1, 4),
)
