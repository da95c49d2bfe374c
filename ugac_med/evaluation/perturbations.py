"""Ways to spoil a scan. Each takes (left-right, back-front, foot-head) voxels with air at zero."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from monai.transforms import RandBiasField, RandGaussianNoise, RandRicianNoise, Resize
from numpy.random import RandomState
from scipy import fft

from ugac_med.evaluation.pairs import air_level, anatomical_axes, axial
from ugac_med.io.pictures.picture import is_grey
from ugac_med.volume import Volume

SHOTS = 15  # odd, so that one shot holds the centre of k-space

Spoil = Callable[[np.ndarray, np.ndarray, float, RandomState], np.ndarray]


@dataclass(frozen=True)
class Perturbation:
    """One kind of damage.

    Attributes:
        spoil: from voxels, their spacing in mm, a level and a random state.
        levels: rising; level 0 is the scan as it is.
        unit: what a level measures.
    """

    name: str
    spoil: Spoil
    levels: tuple[float, ...]
    unit: str

    def __call__(self, volume: Volume, level: float, seed: int = 0) -> Volume:
        random = _random(self.name, seed)
        axes, air = anatomical_axes(volume), air_level(axial(volume))
        voxels = np.ascontiguousarray(volume.voxels.transpose(axes) - air)
        spoiled = self.spoil(voxels, volume.spacing[axes], level, random)
        return volume.with_voxels(spoiled.transpose(np.argsort(axes)) + air)


class PictureNoise(Perturbation):
    """For a picture whose white is 1. As in a file, nothing lies beyond it or below 0."""

    def __call__(self, volume: Volume, level: float, seed: int = 0) -> Volume:
        pixels = volume.voxels.T
        planes = pixels[:1] if is_grey(volume.voxels) else pixels  # grey stays grey
        noisy = PAPER_NOISE[self.name](planes, 1.0, level, _random(self.name, seed))
        return volume.with_voxels(np.broadcast_to(noisy.clip(0, 1), pixels.shape).T)


def _random(name: str, seed: int) -> RandomState:
    # Every level draws the same numbers, so that a curve shows the level and not the luck.
    return RandomState(np.random.MT19937([seed, zlib.crc32(name.encode())]))


def _of_maximum(noise: Callable[[np.ndarray, float, float, RandomState], np.ndarray]) -> Spoil:
    return lambda voxels, _, level, random: noise(voxels, float(voxels.max()), level, random)


def _gaussian(values: np.ndarray, peak: float, level: float, random: RandomState) -> np.ndarray:
    noise = RandGaussianNoise(prob=1, std=level * peak, sample_std=False)
    noise.set_random_state(state=random)
    return _apply(noise, values)


def _uniform(values: np.ndarray, peak: float, level: float, random: RandomState) -> np.ndarray:
    return values + random.uniform(0, level * peak, values.shape)


def _impulse(values: np.ndarray, peak: float, level: float, random: RandomState) -> np.ndarray:
    hit = random.random_sample(values.shape) < level
    return np.where(hit, random.uniform(0, peak, values.shape), values)


def _rician(voxels: np.ndarray, _: np.ndarray, level: float, random: RandomState) -> np.ndarray:
    tissue = float(voxels[voxels > voxels.mean()].mean())
    noise = RandRicianNoise(prob=1, std=level * tissue, sample_std=False)
    noise.set_random_state(state=random)
    return _apply(noise, voxels)


def _gain(voxels: np.ndarray, _: np.ndarray, level: float, __: RandomState) -> np.ndarray:
    return voxels * np.linspace(1 - level, 1 + level, len(voxels))[:, None, None]


def _bias_field(voxels: np.ndarray, _: np.ndarray, level: float, random: RandomState) -> np.ndarray:
    field = RandBiasField(degree=3, coeff_range=(-level, level), prob=1)
    field.set_random_state(state=random)
    return _apply(field, voxels)


def _ghost(voxels: np.ndarray, _: np.ndarray, level: float, __: RandomState) -> np.ndarray:
    return voxels + level * np.roll(voxels, voxels.shape[1] // 2, axis=1)


def _motion(voxels: np.ndarray, mm: np.ndarray, level: float, random: RandomState) -> np.ndarray:
    """Each shot fills a band of k-space lines, with the head shifted by another amount."""
    shifts = level * random.standard_normal((SHOTS, 2))
    shifts[SHOTS // 2] = 0  # the image stays where the real scan is
    width, lines, _ = voxels.shape
    shot = fft.ifftshift(np.arange(lines) * SHOTS // lines)
    across, along = fft.fftfreq(width, mm[0])[:, None], fft.fftfreq(lines, mm[1])
    phase = np.exp(-2j * np.pi * (across * shifts[shot, 0] + along * shifts[shot, 1]))
    spectrum = fft.fft2(voxels, axes=(0, 1)) * phase.astype(np.complex64)[..., None]
    return np.abs(fft.ifft2(spectrum, axes=(0, 1)))


def _thick_slices(voxels: np.ndarray, mm: np.ndarray, level: float, _: RandomState) -> np.ndarray:
    """MONAI's RandSimulateLowResolution would blur within the slices too."""
    width, height, depth = voxels.shape
    fewer = max(round(depth * mm[2] / (mm[2] + level)), 1)
    thick = _apply(Resize((width, height, fewer), mode="area"), voxels)
    return _apply(Resize(voxels.shape, mode="trilinear"), thick)


def _apply(transform: Callable[..., object], voxels: np.ndarray) -> np.ndarray:
    return np.asarray(transform(voxels[None]))[0]


PERTURBATIONS = {
    perturbation.name: perturbation
    for perturbation in (
        Perturbation("gaussian", _of_maximum(_gaussian), (0.1, 0.2, 0.3), "σ, of the maximum"),
        Perturbation("uniform", _of_maximum(_uniform), (0.1, 0.2, 0.3), "width, of the maximum"),
        Perturbation(
            "impulse", _of_maximum(_impulse), (0.05, 0.1, 0.2, 0.3), "share of the voxels"
        ),
        Perturbation("rician", _rician, (0.1, 0.2, 0.3), "σ, of the mean of tissue"),
        Perturbation("gain", _gain, (0.25, 0.5, 0.75), "change at the edges"),
        Perturbation("bias_field", _bias_field, (0.1, 0.2, 0.3), "largest coefficient"),
        Perturbation("ghost", _ghost, (0.1, 0.2, 0.3), "brightness of the ghost"),
        Perturbation("motion", _motion, (1.0, 2.0, 4.0), "σ of the shifts, mm"),
        Perturbation("thick_slices", _thick_slices, (2.0, 4.0, 6.0), "added thickness, mm"),
    )
}
# The paper's kinds. They share the range 0 to 0.3, so their areas can be compared.
PAPER_NOISE = {"gaussian": _gaussian, "uniform": _uniform, "impulse": _impulse}
SHOWN_NOISE = ("gaussian", 0.2)  # in the report on pictures
PICTURE_NOISE = [PictureNoise(**vars(PERTURBATIONS[kind])) for kind in PAPER_NOISE]
