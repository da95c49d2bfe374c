"""Bringing a person's real scans onto a synthetic one, and into its units."""

import numpy as np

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
) -> dict[str, Volume]:
    """The real scan in the synthetic one's units, and the error in multiples of σ.

    Unless the units are calibrated, the two get one mean where both show the head.
    """
    aligned = synthetic.with_voxels(
        grid.sampled(real, motion @ synthetic.affine, synthetic.voxels.shape)
    )
    error = synthetic.with_voxels(np.full_like(synthetic.voxels, np.nan))
    made, truth = grid.to_stack(synthetic), grid.to_stack(aligned)
    head = measures.head_outline(made) & measures.head_outline(truth) & ~np.isnan(truth)
    air = 0.0 if calibrated else _air_of(real)
    made, truth = made[head], truth[head] - air
    gain = 1.0 if calibrated else float(made.mean(dtype=np.float64) / truth.mean(dtype=np.float64))
    volumes = {"real": real.with_voxels(gain * (real.voxels - air))}
    if sigma:
        least = np.finfo(np.float32).eps
        grid.to_stack(error)[head] = (made - gain * truth) / grid.to_stack(sigma)[head].clip(least)
        volumes["error"] = error
    return volumes


def _air_of(volume: Volume) -> float:
    """Zero, unless an earlier normalisation put the air below it."""
    return min(float(np.quantile(measures.sample_of(volume.voxels), 0.1)), 0.0)
