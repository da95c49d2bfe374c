from dataclasses import replace

import numpy as np
import pytest
from nibabel.affines import apply_affine
from scipy import ndimage

from tests.data.builders import blob, preprocessing, simulated
from ugac_med.errors import ScanError, UserError
from ugac_med.transforms.head import head_mask
from ugac_med.volume import Volume

UNIT_WINDOW = {"method": "window", "window": [0, 2]}


@pytest.mark.parametrize("spacing", [(0.4, 0.5, 3.0), (-2.0, 1.3, 0.8)])
def test_slices_are_resampled_in_their_plane_and_keep_their_place(spacing):
    voxels = np.zeros((61, 53, 5), np.float32)
    voxels[20:28, 30:36, 1] = 1
    affine = np.diag([*spacing, 1])
    prepared = preprocessing(**UNIT_WINDOW).prepare(Volume(voxels, affine))
    assert len(prepared.slices) == 5
    assert prepared.spacing == pytest.approx((0.9375, 0.9375, spacing[2]), rel=0.02)
    centre = ndimage.center_of_mass(prepared.slices.numpy().T)
    np.testing.assert_allclose(
        apply_affine(prepared.affine, centre), apply_affine(affine, (23.5, 32.5, 1)), atol=0.1
    )


def test_detail_finer_than_the_model_s_grid_is_averaged_not_aliased():
    stripes = (np.indices((90, 90, 3))[0] % 2).astype(np.float32)
    volume = Volume(stripes, np.diag([0.3125, 0.3125, 1, 1]))
    np.testing.assert_allclose(preprocessing(**UNIT_WINDOW).prepare(volume).slices, 0.5, atol=0.07)


@pytest.mark.parametrize("spacing", [0.1, 50.0])
def test_a_field_of_view_that_no_head_has_is_refused(spacing):
    with pytest.raises(ScanError, match="field of view"):
        preprocessing().prepare(Volume(blob(), np.diag([spacing, spacing, 1, 1])))


@pytest.mark.parametrize("contrast", ["t1", "t2"])
def test_the_mask_is_the_filled_head(contrast):
    in_plane = ndimage.generate_binary_structure(2, 1)[..., None]
    truth = ndimage.binary_fill_holes(simulated(0, "t1").voxels > 250, in_plane)
    mask = head_mask(simulated(0, contrast).voxels)
    assert 2 * (mask & truth).sum() / (mask.sum() + truth.sum()) > 0.94


def test_a_volume_with_no_head_is_refused():
    voxels = np.zeros((64, 64, 8), np.float32)
    voxels[3, 3, 3] = 1
    with pytest.raises(ScanError, match="no head"):
        preprocessing().prepare(Volume(voxels, np.eye(4)))


def test_the_head_s_mean_is_one_however_much_air_surrounds_it():
    volume = simulated(0, "t1")
    padded = replace(volume, voxels=np.pad(volume.voxels, ((0, 100), (0, 100), (0, 0))))
    for one in (volume, padded):
        voxels = preprocessing().prepare(one).slices.numpy().T[:96, :112]
        assert voxels[head_mask(volume.voxels)].mean() == pytest.approx(1, abs=0.03)


def test_z_scores_are_scaled_like_the_scan_they_came_from():
    volume = simulated(0, "t1")
    scores = volume.with_voxels((volume.voxels - volume.voxels.mean()) / volume.voxels.std())
    plain, shifted = (preprocessing().prepare(one).slices for one in (volume, scores))
    np.testing.assert_allclose(shifted, plain, atol=0.03)


@pytest.mark.parametrize("spike", [1e5, 1e9])
def test_a_spike_does_not_darken_the_head(spike):
    volume = simulated(0, "t1")
    voxels = volume.voxels.copy()
    voxels[48, 56, 10] = spike
    plain, spiked = (
        preprocessing().prepare(v).slices for v in (volume, volume.with_voxels(voxels))
    )
    np.testing.assert_allclose(spiked[:8], plain[:8], rtol=0.01)


@pytest.mark.parametrize(
    "intensity",
    [{"method": "window"}, {"window": [0, 1]}, {"method": "window", "window": [1, 1]}],
)
def test_a_wrong_window_is_refused(intensity):
    with pytest.raises(UserError, match="window"):
        preprocessing(**intensity)
