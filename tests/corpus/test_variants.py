import numpy as np
import pytest

from corpus import variants
from ugac_med.simulation.anatomy import generate_head
from ugac_med.simulation.tissues import T
from ugac_med.simulation.volumes import clean_scans
from ugac_med.volume import Volume


def test_fat_is_dimmed_and_the_brain_left_alone():
    tissues = generate_head(0).T[::2, ::2, ::2]
    levels = np.where(tissues == T.FAT, 260, 100 * (tissues != T.AIR)).astype(np.float32)
    dimmed = variants.with_dim_fat(Volume(levels, np.diag([2.0, 2, 2, 1]))).voxels
    assert np.unique(dimmed) == pytest.approx([0, 1, 1.44])


def test_stripping_keeps_the_brain_and_takes_the_scalp():
    tissues = generate_head(0)
    scans = clean_scans(tissues, ["t1", "t2"])
    coarse = {n: Volume(s.voxels[::2, ::2, ::2], np.diag([2.0, 2, 2, 1])) for n, s in scans.items()}
    kept, labels = (
        variants.stripped(coarse, margin_mm=1.5)["t2"].voxels > 0,
        tissues.T[::2, ::2, ::2],
    )
    assert kept[np.isin(labels, (T.WHITE, T.CORTEX, T.VENTRICLE))].mean() > 0.97
    assert kept[labels == T.SKIN].mean() < 0.01
