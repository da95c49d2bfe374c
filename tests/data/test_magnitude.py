"""Scans that were normalised before, or have a corrupt voxel, are scaled like the clean scan."""

import numpy as np
import pytest
from scipy import ndimage

from tests.data.builders import preprocessing, simulated
from ugac_med.transforms.head import head_mask
from ugac_med.transforms.magnitude import as_magnitude
from ugac_med.volume import Volume

CLEAN = simulated(0, "t1")
X = CLEAN.voxels
HEAD = head_mask(X)
ACROSS, ALONG = np.meshgrid(*(np.linspace(-1, 1, side) for side in X.shape[:2]), indexing="ij")
CORNERS = np.hypot(ACROSS, ALONG)[..., None] > 1


def prepared(voxels):
    return preprocessing().prepare(CLEAN.with_voxels(voxels))


def with_voxel(value):
    voxels = X.copy()
    voxels[48, 56, 10] = value
    return voxels


@pytest.mark.parametrize(
    ("changed", "clean"),
    [
        ((X - X.mean()) / X.std(), X),
        (X + 1000, X),
        (X - 1e4, X),
        (X * HEAD + 300, X * HEAD),
        (np.where(HEAD, (X - X[HEAD].mean()) / X[HEAD].std(), 0), X * HEAD),
        (with_voxel(-1e9), X),
        (with_voxel(3e38), X),
        (with_voxel(-1e9) + 1000, X),
        (np.where(CORNERS, -2000, X), X * ~CORNERS),
        (np.where(CORNERS, -200, X), X * ~CORNERS),
        (np.where(CORNERS, 32767, X), X * ~CORNERS),
        (np.where(HEAD, X + 1, -2000), (X + 1) * HEAD),
        ((X * HEAD - (X * HEAD).mean()) / 100, X * HEAD),
        ((X * 45000 / X.max()).astype(np.uint16).view(np.int16), X),
        ((X / X.max() * 65535 - 32768).astype(np.int16), X),
    ],
    ids=[
        *("z", "lifted", "lowered", "stripped", "masked z", "-1e9", "3e38", "both", "padded"),
        *("padded a little", "padded high", "stripped and padded", "stripped z"),
        *("overflow", "all of int16"),
    ],
)
def test_it_is_scaled_like_the_clean_scan(changed, clean):
    difference = (prepared(changed).slices - prepared(clean).slices).abs()
    assert difference.mean() < 0.003
    assert (difference > 0.03).sum() < 30  # a wild voxel's own value is lost


def test_a_wild_voxel_is_told_and_the_input_is_left_alone():
    voxels = with_voxel(-1e9)
    (warning,) = prepared(voxels).warnings
    assert warning.endswith(": 1.")
    assert voxels.min() == -1e9


@pytest.mark.parametrize(
    "voxels",
    [
        X,
        X * HEAD,
        ndimage.shift(X * HEAD, (0.5, 0.5, 0), order=3),
        X[30:60, 40:70, 8:12] + 200,
        X + np.random.default_rng(0).normal(0, 0.02 * X.max(), X.shape),
    ],
    ids=["plain", "stripped", "overshoot", "no air", "signed noise"],
)
def test_a_clean_scan_is_untouched(voxels):
    volume = Volume(voxels.astype(np.float32), CLEAN.affine)
    assert as_magnitude(volume) is volume
