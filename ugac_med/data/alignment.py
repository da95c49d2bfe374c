"""Bringing two scans of one person together, and telling when they do not belong together.

Lengths are those for an adult's head. They shrink with a smaller one, such as a mouse's.
"""

from itertools import product

import numpy as np
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage

from ugac_med.data.rigid import FEWEST_POINTS, Level, blurred, reaches, rotation, sample
from ugac_med.masks import filled
from ugac_med.volume import Volume

ADULT_MM = 40.0  # the standard deviation of a head's voxels, along its middle axis
LEVELS = ((7.0, 1_500), (3.5, 6_000), (1.5, 30_000))  # the size of a voxel, and the points compared
TISSUE = 0.3  # of the mean of all that is brighter than the scan's mean
SCALP_MM = 16.0  # any two scalps agree, and one scalp's fat lies elsewhere in each sequence
NODS, ROLLS = (0, -30, 30), (0, -30, 30, -60, 60, -90, 90, 135, -135, 180)  # degrees
HEIGHTS_MM = (0, -20, 20, -40, 40, -60, 60)  # the scans may cover different parts
STARTS = 8
STEEP = 1.6  # one side of a head over the other, from which its shading is taken out
LEAST_OVERLAP = 0.25  # of the smaller head
# In the corpus, one person's scans agree by 0.39 to 0.9, and two people's by 0.1 to 0.25.
SURE_AGREEMENT, LEAST_AGREEMENT = 0.45, 0.25
CLEARLY = 1.3  # times the agreement of the mirror image. One person's reach 1.5, and two's 1.1
STILL_MM = 1.0  # a smaller motion is not worth the blur of a resampling

MIRRORED = "one is the mirror image of the other, so a header has left and right swapped"
STRANGERS = "their anatomy does not match, so they seem to show two people"


class RegistrationError(Exception):
    """A registration whose result cannot be trusted. It says why, as a clause."""


def find_motion(moving: Volume, fixed: Volume) -> np.ndarray:
    """(4, 4), from the world of `fixed` to that of `moving`. Any contrasts, grids and scales.

    It is exactly the identity for scans that lie together already. Raises RegistrationError if
    they overlap too little, if one is mirrored, or if they show two people.
    """
    heads = _Head(moving), _Head(fixed)
    # All of the smaller head may have a counterpart, as when it alone is stripped or a slab.
    if heads[0].size < heads[1].size:
        return np.linalg.inv(_Search(*heads[::-1]).motion())
    return _Search(*heads).motion()


def onto(moving: Volume, fixed: Volume, motion: np.ndarray) -> np.ndarray:
    """The voxels of `moving` on the grid of `fixed`, and NaN where it does not reach."""
    to_indices = np.linalg.inv(moving.affine) @ motion @ fixed.affine
    shape = fixed.voxels.shape
    if moving.voxels.shape == shape and np.allclose(to_indices, np.eye(4), atol=1e-4):
        return moving.voxels
    values = ndimage.affine_transform(moving.voxels, to_indices, 0, shape, order=1, mode="nearest")
    reach = np.ones(moving.voxels.shape, bool)
    reach = ndimage.affine_transform(reach, to_indices, 0, shape, order=0, mode="grid-constant")
    return np.where(reach, values, np.nan)


class _Head:
    """A scan from 0 to 1, and its outline on a coarse grid."""

    def __init__(self, volume: Volume) -> None:
        if min(volume.voxels.shape) < 2:
            raise RegistrationError("one of them is a single slice")
        self.volume, self.grid = _scaled(volume)
        if (even := _without_slope(self.volume, self.grid)) is not self.volume:
            self.volume, self.grid = _scaled(even)
        values = self.grid.voxels
        solid = values > TISSUE * values[values > values.mean()].mean()
        across = np.argmin(values.shape)  # a slab is open at its ends
        self.mask = np.moveaxis(filled(np.moveaxis(solid, across, 0)), 0, across)
        places = apply_affine(self.grid.affine, np.argwhere(self.mask))
        self.centre, self.size = places.mean(axis=0), len(places) * self.grid.spacing.prod()
        self.scale = np.sqrt(np.linalg.eigvalsh(np.cov(places.T))[1]) / ADULT_MM

    def points(self, mask: np.ndarray, count: int) -> np.ndarray:
        """Off the grid, since points on it would favour motions that lay voxel on voxel."""
        random = np.random.default_rng(0)
        indices = random.choice(np.argwhere(mask), count) + random.uniform(-0.5, 0.5, (count, 3))
        points = apply_affine(self.grid.affine, indices)
        return points[reaches(self.grid, points)]

    def deep(self) -> np.ndarray:
        depth = ndimage.distance_transform_edt(self.mask, self.grid.spacing)
        return depth >= min(SCALP_MM * self.scale, depth.max() / 2)


class _Search:
    def __init__(self, moving: _Head, fixed: _Head) -> None:
        self.moving, self.fixed = moving, fixed
        self.scale = max(moving.scale, fixed.scale)
        around = ndimage.binary_dilation(fixed.mask, iterations=2)
        self.coarse, self.middle = (self._level(*level, around, np.eye(4)) for level in LEVELS[:2])

    def motion(self) -> np.ndarray:
        poses = list(product(NODS, ROLLS, HEIGHTS_MM))
        motion, agreement = self._best([np.eye(4), self._start()])
        if agreement < SURE_AGREEMENT:
            wide = self._best([self._start(*pose) for pose in poses])
            motion, agreement = max((motion, agreement), wide, key=lambda found: found[1])
        # A stranger fits as well as when mirrored, so this is a yardstick for any contrast.
        _, mirrored = self._best([self._start(*pose, mirror=True) for pose in poses])
        if mirrored > max(CLEARLY * agreement, LEAST_AGREEMENT):
            raise RegistrationError(MIRRORED)
        points = self.fixed.points(self.fixed.mask, len(self.middle.points))
        moved = apply_affine(motion, points)
        if reaches(self.moving.grid, moved).mean() < LEAST_OVERLAP:
            raise RegistrationError("they overlap too little")
        if agreement < np.clip(CLEARLY * mirrored, LEAST_AGREEMENT, SURE_AGREEMENT):
            raise RegistrationError(STRANGERS)
        # Scans on one grid were most likely registered before, and by no worse a method.
        on_one_grid = np.allclose(self.moving.volume.affine, self.fixed.volume.affine, atol=1e-3)
        distances = np.linalg.norm(moved - points, axis=1)
        distance = distances.mean() if on_one_grid else distances.max()
        return np.eye(4) if distance < STILL_MM * self.scale else motion

    def _level(self, step: float, count: int, mask: np.ndarray, motion: np.ndarray) -> Level:
        moving, fixed, step = self.moving.volume, self.fixed.volume, step * self.scale
        return Level(
            blurred(moving, step, motion @ fixed.affine),
            blurred(fixed, step, np.linalg.inv(motion) @ moving.affine),
            self.fixed.points(mask, count),
        )

    def _start(
        self, nod: float = 0, roll: float = 0, height: float = 0, mirror: bool = False
    ) -> np.ndarray:
        """Centre on centre."""
        turn = rotation(np.radians([0, 0, roll])) @ rotation(np.radians([nod, 0, 0]))
        turn = turn * (-1 if mirror else 1, 1, 1)
        goal = self.moving.centre + np.array([0, 0, height * self.scale])
        return from_matvec(turn, goal - turn @ self.fixed.centre)

    def _best(self, starts: list[np.ndarray]) -> tuple[np.ndarray, float]:
        """The motion that the most promising of these lead to, and its agreement."""
        for level, count in ((self.coarse, STARTS), (self.middle, 2)):
            starts = sorted(starts, key=level.information, reverse=True)[:count]
            starts = [level.improved(start) for start in starts]
        motion = max(starts, key=self.middle.information)
        fine = self._level(*LEVELS[-1], self.fixed.deep(), motion)
        motion = fine.improved(motion)
        return motion, _agreement(fine, motion)


def _scaled(volume: Volume) -> tuple[Volume, Volume]:
    """From 0 to 1, on its own grid and on a coarse one."""
    low, high = np.quantile(volume.voxels[::2, ::2, ::2], [0.05, 0.995]).astype(np.float32)
    if low == high:
        raise RegistrationError("one of them shows no head")
    scaled = Volume((volume.voxels.clip(low, high) - low) / (high - low), volume.affine)
    return scaled, blurred(scaled, (volume.spacing * volume.voxels.shape).max() / 80)


def _without_slope(volume: Volume, coarse: Volume) -> Volume:
    """A coil's steep shading would outweigh the anatomy, and hide the dark side of the head."""
    solid = coarse.voxels > coarse.voxels.mean() / 2
    places = np.argwhere(solid) / np.subtract(solid.shape, 1) - 0.5
    terms = np.c_[places, np.ones(len(places))]
    slopes = np.linalg.lstsq(terms, np.log(coarse.voxels[solid]))[0][:3]
    if np.ptp(places @ slopes) < np.log(STEEP):
        return volume
    sides = (np.linspace(-0.5, 0.5, side) for side in volume.voxels.shape)
    x, y, z = np.ix_(*(np.exp(-slope * side) for slope, side in zip(slopes, sides, strict=True)))
    return volume.with_voxels(volume.voxels * (x * y * z))


def _agreement(level: Level, motion: np.ndarray) -> float:
    """How parallel the edges in the two scans are: 0 by chance, and 1 at most."""
    points = level.points[reaches(level.moving, apply_affine(motion, level.points))]
    ours = sample(level.fixed, points)[1]
    theirs = sample(level.moving, apply_affine(motion, points))[1] @ motion[:3, :3]

    def parallel(first: np.ndarray, second: np.ndarray) -> float:
        strength = (first**2).sum(axis=1) * (second**2).sum(axis=1) + 1e-30
        return np.average((first * second).sum(axis=1) ** 2 / strength, weights=strength**0.25)

    if len(points) < FEWEST_POINTS:
        return 0.0
    chance = parallel(ours, theirs[::-1])
    return float((parallel(ours, theirs) - chance) / (1 - chance))
