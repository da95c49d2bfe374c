"""Whole scans of a simulated head."""

from collections.abc import Sequence

import numpy as np
import torch
from nibabel.affines import from_matvec
from scipy import ndimage

from ugac_med.simulation.texture import mixtures, textured
from ugac_med.simulation.tissues import CONTRASTS, canonical_signal
from ugac_med.volume import Volume

PARTIAL_VOLUME_MM = 0.55


def clean_scans(tissues: np.ndarray, contrasts: Sequence[str], seed: int = 0) -> dict[str, Volume]:
    """A map of tissues as the targets show it: at 1 mm, with white matter near 1, and no noise."""
    codes = textured(tissues, seed).numpy()
    tables = (canonical_signal(torch.device("cpu")) @ mixtures().T).clamp_min(0).numpy()
    affine = from_matvec(np.eye(3), -np.divide(codes.T.shape, 2))
    images = (tables[CONTRASTS.index(name)][codes] for name in contrasts)
    scans = (Volume(ndimage.gaussian_filter(i, PARTIAL_VOLUME_MM).T, affine) for i in images)
    return dict(zip(contrasts, scans, strict=True))
