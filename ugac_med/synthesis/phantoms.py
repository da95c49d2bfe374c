"""Generated heads as a clinic would scan them, for the demo and the manual's pictures."""

from collections.abc import Sequence

import numpy as np

from ugac_med.simulation.anatomy import generate_head
from ugac_med.simulation.tissues import T
from ugac_med.simulation.volumes import clean_scans
from ugac_med.synthesis.resampling import divided, resampled
from ugac_med.volume import Volume

TUMOUR_MM, THICK_MM = 18, 5
NOISE = 0.015  # of white matter


def head_with_tumour(
    seed: int = 7, contrasts: Sequence[str] = ("t1", "t2", "flair")
) -> tuple[dict[str, Volume], np.ndarray]:
    """Its scans by contrast, and the tumour's mask."""
    tissues = generate_head(seed)
    centre = np.quantile(np.argwhere(tissues == T.WHITE), (0.65, 0.6, 0.8), axis=0).diagonal()
    axes = np.indices(tissues.shape, sparse=True)
    squares = sum((axes[axis] - centre[axis]) ** 2 for axis in range(3))
    tumour = (squares < TUMOUR_MM**2) & np.isin(tissues, (T.WHITE, T.CORTEX, T.SULCUS))
    tissues[tumour] = T.TUMOUR
    return clean_scans(tissues, contrasts), tumour.T


def thick(scan: Volume, axis: int) -> Volume:
    shape = list(scan.voxels.shape)
    shape[axis] //= THICK_MM
    grid = divided(scan.grid, shape)
    return Volume(resampled(scan, grid, as_scanned=True), grid.affine)


def noisy(scan: Volume, rng: np.random.Generator) -> Volume:
    real, imaginary = NOISE * rng.standard_normal((2, *scan.voxels.shape), np.float32)
    return scan.with_voxels(np.hypot(scan.voxels + real, imaginary))
