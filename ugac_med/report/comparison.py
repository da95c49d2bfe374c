"""Bringing a person's real scans onto a synthetic one, and into its units."""

import numpy as np
from nibabel.affines import from_matvec

from ugac_med.data.alignment import RegistrationError, find_motion
from ugac_med.report import grid, measures
from ugac_med.volume import Volume


def motion_between(moving: Volume, fixed: Volume) -> np.ndarray | None:
    """(4, 4), from the world of `fixed` to that of `moving`. None if they cannot be aligned."""
    try:
        return find_motion(moving, fixed)
    except RegistrationError:
        return None


def compared(
    real: Volume, motion: np.ndarray, synthetic: Volume, sigma: Volume | None, *, calibrated: bool
) -> tuple[Volume, Volume | None]:
    """The real scan in the synthetic one's units, and on its grid the error in multiples of σ.

    Unless the units are calibrated, the two get one mean where both show the head.
    """
    made, truth = grid.to_stack(_as_scanned(synthetic, real, motion)), grid.to_stack(real)
    head = measures.head_outline(made) & measures.head_outline(truth) & ~np.isnan(made)
    if not calibrated:
        air = _air_of(real)
        gain = made[head].mean(dtype=np.float64) / (truth[head].mean(dtype=np.float64) - air)
        real = real.with_voxels(float(gain) * (real.voxels - air))
    if not sigma:
        return real, None
    spread = grid.to_stack(_as_scanned(sigma, real, motion))[head].clip(np.finfo(np.float32).eps)
    error = real.with_voxels(np.full_like(real.voxels, np.nan))
    grid.to_stack(error)[head] = (made[head] - grid.to_stack(real)[head]) / spread
    return real, error


def _as_scanned(volume: Volume, real: Volume, motion: np.ndarray) -> Volume:
    """On the real scan's grid, averaged through its slices where they are thicker."""
    affine, axis = np.linalg.inv(motion) @ real.affine, int(real.spacing.argmax())
    count = max(round(real.spacing[axis] / volume.spacing.max()), 1)
    total = np.zeros_like(real.voxels)
    for depth in (np.arange(count) + 0.5) / count - 0.5:
        within = from_matvec(np.eye(3), depth * np.eye(3)[axis])
        total += grid.sampled(volume, affine @ within, total.shape)
    return real.with_voxels(total / count)


def _air_of(volume: Volume) -> float:
    """Zero, unless an earlier normalisation put the air below it."""
    return min(float(np.quantile(measures.sample_of(volume.voxels), 0.1)), 0.0)
