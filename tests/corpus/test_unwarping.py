import numpy as np
from scipy import ndimage

from corpus.unwarping import matching_places


def test_a_smooth_warp_is_found_to_a_fifth_of_a_voxel():
    texture = ndimage.gaussian_filter(np.random.default_rng(0).random((64, 64, 48), np.float32), 2)
    true = np.indices(texture.shape, np.float32)
    true[0] += 0.8
    true[2] += np.linspace(-1, 1, 64)[:, None]
    found = matching_places([texture], [ndimage.map_coordinates(texture, true, mode="nearest")])
    assert np.abs(found - true)[:, 16:-16, 16:-16, 16:-16].max() < 0.2
