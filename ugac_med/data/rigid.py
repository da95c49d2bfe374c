"""The rigid motion between two scans, by mutual information. Lengths are in millimetres."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy  # its parts load on first use, and one scan alone needs no registration
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage

from ugac_med.volume import Volume

BINS = 32
BLUR = 0.7  # the σ of a level, in its own voxels
SLICE_PROFILE = 0.35  # the σ of a slice, in thicknesses
MOST_CLIMBS, MOST_STEPS = 4, 25
FEWEST_POINTS = 50

_SMOOTHING = ndimage.gaussian_filter1d(np.eye(BINS), 0.7, axis=0)


def blurred(volume: Volume, step: float, other: np.ndarray | None = None) -> Volume:
    """On voxels of about `step`, and as blurred as a scan with the affine `other` would be."""
    voxels, affine = volume.voxels, volume.affine.copy()
    directions = volume.affine[:3, :3] / volume.spacing
    widths = volume.spacing
    if other is not None:
        widths = np.linalg.norm(directions.T @ other[:3, :3], axis=1)
    missing = SLICE_PROFILE**2 * (widths**2 - volume.spacing**2).clip(0)
    sigmas = np.sqrt((BLUR * step) ** 2 + missing) / volume.spacing
    for axis in np.argsort(volume.spacing):  # what shrinks most comes first
        size = voxels.shape[axis]
        places = np.linspace(
            0, size - 1, max(round((size - 1) * volume.spacing[axis] / step), 1) + 1
        )
        blur = ndimage.gaussian_filter1d(np.eye(size), sigmas[axis], axis=0)
        spline = scipy.interpolate.make_interp_spline(np.arange(size), blur, min(3, size - 1))
        weights = spline(places)
        weights[np.abs(weights) < 1e-6] = 0  # numbers near underflow are very slow
        voxels = np.moveaxis(np.tensordot(weights.astype(np.float32), voxels, (1, axis)), 0, axis)
        affine[:3, axis] *= places[1]
    return Volume(np.ascontiguousarray(voxels), affine)


def rotation(vector: np.ndarray) -> np.ndarray:
    """(3, 3), about this axis and by its length in radians."""
    return scipy.spatial.transform.Rotation.from_rotvec(vector).as_matrix()


def sample(volume: Volume, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The values (N,) and gradients (N, 3) at points (N, 3) of the world, linearly interpolated."""
    to_indices, shape = np.linalg.inv(volume.affine), np.array(volume.voxels.shape)
    indices = to_indices[:3, :3] @ points.T + to_indices[:3, 3:]
    within = indices.clip(0, shape[:, None] - 1.001)
    low = within.astype(int)
    x, y, z = (within - low).astype(np.float32)
    strides = np.array([shape[1] * shape[2], shape[2], 1])
    corners = np.array(list(np.ndindex(2, 2, 2))) @ strides
    cube = volume.voxels.take(corners[:, None] + strides @ low).reshape(2, 2, 2, -1)

    def between(ends: np.ndarray, share: np.ndarray) -> np.ndarray:
        return ends[0] + share * (ends[1] - ends[0])

    face = between(cube, x)
    edge = between(face, y)
    slopes = (
        between(between(cube[1] - cube[0], y), z),
        between(face[1] - face[0], z),
        edge[1] - edge[0],
    )
    return between(edge, z), (np.array(slopes) * (indices == within)).T @ to_indices[:3, :3]


def reaches(volume: Volume, points: np.ndarray) -> np.ndarray:
    """Which points (N, 3) of the world lie between the volume's first and last voxels."""
    indices = apply_affine(np.linalg.inv(volume.affine), points)
    return ((indices >= 0) & (indices <= np.subtract(volume.voxels.shape, 1))).all(axis=1)


@dataclass(frozen=True)
class Level:
    """Two scans from 0 to 1 at one resolution, and the points at which they are compared.

    A motion is (4, 4), from the world of `fixed` to that of `moving`.
    """

    moving: Volume
    fixed: Volume
    points: np.ndarray

    def information(self, motion: np.ndarray) -> float:
        """Over all points, so that a small overlap cannot win by chance."""
        moved = apply_affine(motion, self.points)
        shared = reaches(self.moving, moved)
        if shared.sum() < FEWEST_POINTS:
            return 0.0
        values, _ = sample(self.moving, moved[shared])
        return _information(self._bins[shared], values)[0] * shared.mean()

    def improved(self, motion: np.ndarray) -> np.ndarray:
        """The best motion near this one. The part that both scans cover changes on the way."""
        for _ in range(MOST_CLIMBS):
            before, motion = motion, self._climbed(motion)
            if np.abs(apply_affine(motion - before, self.points)).max() < self._step / 4:
                break
        return motion

    def _climbed(self, motion: np.ndarray) -> np.ndarray:
        moved = apply_affine(motion, self.points)
        shared = reaches(self.moving, moved)
        if shared.sum() < FEWEST_POINTS:
            return motion
        centre, step = moved[shared].mean(axis=0), self._step
        arms, bins = moved[shared] - centre, self._bins[shared]
        lever = np.linalg.norm(arms, axis=1).mean() / step

        def cost(change: np.ndarray) -> tuple[float, np.ndarray]:
            turn = change[:3] / lever
            turned = arms @ rotation(turn).T
            values, gradients = sample(self.moving, turned + centre + step * change[3:])
            information, slopes = _information(bins, values)
            forces = slopes[:, None] * gradients
            moments = turned.T @ forces
            torque = (moments - moments.T)[[1, 2, 0], [2, 0, 1]]
            torque -= np.cross(turn, torque) / 2  # turns do not commute
            return -information, -np.r_[torque / lever, step * forces.sum(axis=0)]

        limits = {"maxfun": MOST_STEPS, "ftol": 1e-5}
        change = scipy.optimize.minimize(cost, np.zeros(6), (), "L-BFGS-B", True, options=limits).x
        turn = rotation(change[:3] / lever)
        return from_matvec(turn, centre + step * change[3:] - turn @ centre) @ motion

    @property
    def _step(self) -> float:
        return self.fixed.spacing.max()

    @cached_property
    def _bins(self) -> np.ndarray:
        return np.rint(sample(self.fixed, self.points)[0].clip(0, 1) * (BINS - 1)).astype(int)


def _information(bins: np.ndarray, values: np.ndarray) -> tuple[float, np.ndarray]:
    """The mutual information of bins and values, and its derivative by each value."""
    places = values.clip(0, 0.9999) * (BINS - 1)
    share, cells = places % 1, bins * BINS + places.astype(int)
    counts = np.bincount(cells, 1 - share, BINS**2) + np.bincount(cells + 1, share, BINS**2)
    joint = _SMOOTHING @ counts.reshape(BINS, BINS) @ _SMOOTHING.T / len(bins) + 1e-9
    surprise = np.log(joint / joint.sum(axis=0) / joint.sum(axis=1, keepdims=True))
    gains = (_SMOOTHING.T @ surprise @ _SMOOTHING).ravel()
    slopes = (gains[cells + 1] - gains[cells]) * (BINS - 1) / len(bins)
    return float((joint * surprise).sum()), slopes * ((values > 0) & (values < 1))
