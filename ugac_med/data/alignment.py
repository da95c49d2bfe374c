"""Bringing two scans of one person together, and telling when that failed."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy import ndimage

from ugac_med.data.registration import RegistrationError, align_rigidly, rigid_motion
from ugac_med.volume import Volume

TISSUE = 0.3  # on the model's scale
LEAST_OVERLAP = 0.25  # of the smaller head
LEAST_AGREEMENT = 0.66  # one person's scans gave 0.73 to 0.93, and two people's 0.55 to 0.62
EDGE_MM = 1.5
STILL_MM = 0.5  # a smaller motion is the registration's own error, and not worth a resampling


def find_motion(moving: Volume, fixed: Volume) -> np.ndarray:
    """(4, 4), from the world of `fixed` to that of `moving`. Both are on the model's scale.

    It starts from the headers, and then from centre on centre, as two visits may need.
    Raises RegistrationError.
    """
    with suppress(RegistrationError):
        return _checked(moving, fixed, rigid_motion(moving, fixed))
    shift = np.eye(4)
    shift[:3, 3] = _centre(moving) - _centre(fixed)
    centred = replace(moving, affine=np.linalg.inv(shift) @ moving.affine)
    return _checked(moving, fixed, shift @ rigid_motion(centred, fixed))


def onto(moving: Volume, fixed: Volume, motion: np.ndarray) -> np.ndarray:
    """The voxels of `moving` on the grid of `fixed`, and NaN where it does not reach."""
    corners = np.array([(*c, 1) for c in np.ndindex(2, 2, 2)]) * (*fixed.voxels.shape, 1)
    moved = motion @ fixed.affine @ corners.T - moving.affine @ corners.T
    if moving.voxels.shape == fixed.voxels.shape and np.abs(moved).max() < STILL_MM:
        return moving.voxels
    return align_rigidly(moving, fixed, motion)


def agreement(first: np.ndarray, second: np.ndarray, spacing: np.ndarray) -> float:
    """The squared cosine between the edges in their slices. By chance it is a half."""
    sigma = (*EDGE_MM / spacing[:2], 0)
    blurred = [ndimage.gaussian_filter(image, sigma) for image in (first, second)]
    (ax, ay), (bx, by) = (np.gradient(image, axis=(0, 1)) for image in blurred)
    strength = (ax**2 + ay**2) * (bx**2 + by**2)
    # The outlines of any two heads agree, so it looks where both have tissue all around.
    inside = ndimage.minimum_filter(np.nan_to_num(np.minimum(*blurred)), (5, 5, 1)) > TISSUE
    inside &= strength > 0
    weights = strength[inside] ** 0.25
    cosines = (ax * bx + ay * by)[inside] ** 2 / strength[inside]
    return float(weights @ cosines / weights.sum()) if inside.any() else 0.0


def _checked(moving: Volume, fixed: Volume, motion: np.ndarray) -> np.ndarray:
    aligned = onto(moving, fixed, motion)
    sizes = [
        np.count_nonzero(each.voxels > TISSUE) * each.spacing.prod() for each in (moving, fixed)
    ]
    shared = np.count_nonzero((aligned > TISSUE) & (fixed.voxels > TISSUE)) * fixed.spacing.prod()
    if shared < LEAST_OVERLAP * min(sizes):
        raise RegistrationError("they overlap too little")
    step = max(1, fixed.voxels.shape[2] // 24)
    if agreement(aligned[..., ::step], fixed.voxels[..., ::step], fixed.spacing) < LEAST_AGREEMENT:
        raise RegistrationError("their anatomy does not match")
    return motion


def _centre(volume: Volume) -> np.ndarray:
    return (volume.affine @ (*ndimage.center_of_mass(volume.voxels > TISSUE), 1))[:3]
