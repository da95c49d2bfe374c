"""The preprocessing that lets one model take any head."""

from dataclasses import replace

import numpy as np
import pytest
from nibabel.affines import from_matvec

from ugac_med.simulation.anatomy import generate_head
from ugac_med.simulation.tissues import T
from ugac_med.simulation.volumes import clean_scans
from ugac_med.transforms.grid import InPlaneSpacing, LoadVolume, OwnPlane
from ugac_med.transforms.intensity import ScaleIntensity
from ugac_med.transforms.preprocessing import Preprocessing
from ugac_med.volume import Volume

PREPARE = Preprocessing(
    [LoadVolume(), OwnPlane(), InPlaneSpacing(1), ScaleIntensity("white_matter")]
)


@pytest.fixture(scope="module")
def tissues():
    return generate_head(0)


@pytest.mark.parametrize("contrast", ["t1", "t2", "flair"])
def test_white_matter_is_1_with_or_without_the_neck_and_the_skull(tissues, contrast):
    scan, labels = clean_scans(tissues, [contrast])[contrast], tissues.T
    brain, half = (labels > T.AIR) & (labels <= T.SULCUS), labels.shape[2] // 2
    for kept, part in ((1, np.s_[...]), (brain, np.s_[...]), (1, np.s_[..., half:])):
        prepared = PREPARE.prepare(replace(scan, voxels=(700 * scan.voxels * kept)[part]))
        white = prepared.volume.voxels[labels[part] == T.WHITE]
        assert np.median(white) == pytest.approx(1, abs=0.05)


def test_an_even_neck_is_not_taken_for_white_matter(tissues):
    scan, labels = clean_scans(tissues, ["t1"])["t1"], tissues.T
    neck = np.zeros((*labels.shape[:2], 60), np.float32)
    neck[30:-30, 40:-40] = 0.6
    prepared = PREPARE.prepare(replace(scan, voxels=np.dstack([neck, scan.voxels])))
    white = prepared.volume.voxels[..., 60:][labels == T.WHITE]
    assert np.median(white) == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize(
    ("spacing", "thickness"),
    [((5, 1, 1), 5), ((1, 5, 1), 5), ((1, 1, 5), 5), ((1.2, 1, 1.1), 1.1), ((2, 1, 1), 1)],
)
def test_a_thick_stack_keeps_its_plane_and_comes_back_to_its_grid(spacing, thickness):
    voxels = np.zeros([round(60 / step) for step in spacing], np.float32)
    voxels[2:-3, 3:-2, 2:-4] = 1
    prepared = PREPARE.prepare(Volume(voxels, from_matvec(np.diag(spacing) * [-1, 1, 1])))
    assert prepared.spacing == pytest.approx((1, 1, thickness), abs=0.02)
    back = prepared.restore(prepared.voxels)
    np.testing.assert_array_equal(back > 0.5 * back.max(), voxels > 0)
