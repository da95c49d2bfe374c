import nibabel as nib
import numpy as np
import pytest
import torch
from scipy import ndimage

from ugac_med.errors import UserError
from ugac_med.io.nifti import from_image
from ugac_med.simulation.anatomy import generate_head
from ugac_med.simulation.heads import SimulatedHeads
from ugac_med.simulation.label_maps import BRAIN_TOP, on_grid
from ugac_med.simulation.tissues import T
from ugac_med.simulation.volumes import clean_scans

CPU = torch.device("cpu")


def brain(voxel_mm=4.0):
    """A ball of white matter in cortex, with a ventricle to the right, front and top."""
    offsets = np.indices((41, 41, 41)) - 20
    radius = np.linalg.norm(offsets, axis=0)
    labels = np.select([radius < 14, radius < 17], [2, 1007]).astype(np.int16)
    labels[22:25, 24:27, 26:29] = 43
    return nib.Nifti1Image(labels, np.diag([voxel_mm] * 3 + [1]))


def test_a_map_is_placed_by_its_affine():
    tissues = on_grid(from_image(brain()))
    ventricle, white = (np.argwhere(tissues == t).mean(0) for t in (T.VENTRICLE, T.WHITE))
    np.testing.assert_allclose(ventricle - white, (28, 20, 12), atol=1)
    np.testing.assert_allclose(white[1:], BRAIN_TOP[1:], atol=2)
    as_freesurfer = brain().as_reoriented([[0, -1], [2, 1], [1, -1]])
    np.testing.assert_array_equal(on_grid(from_image(as_freesurfer)), tissues)


def test_a_map_of_a_brain_alone_gives_stripped_scans_whose_rows_run_to_the_front(tmp_path):
    nib.save(brain(), tmp_path / "brain.nii.gz")
    heads = SimulatedHeads(str(tmp_path), stripped_share=0, lesion_share=0)
    state = torch.get_rng_state()
    heads.prepare(2.0, CPU)
    assert torch.equal(state, torch.get_rng_state())
    torch.manual_seed(0)
    inputs, targets, _ = heads.draw(96, 160, (0,), ["t2"])
    widths_mm = 2 * (inputs[:, 0, 0] > 0).any(1).sum(1)
    assert 120 < widths_mm.max() < 165  # the ball measures 136 mm
    rows_mm, columns_mm = np.array(
        [
            2 * np.subtract(ndimage.center_of_mass(t2 > 2), ndimage.center_of_mass(t2 > 0))
            for t2 in targets[:, 0].numpy()
            if t2.max() > 2
        ]
    ).T
    assert rows_mm.mean() == pytest.approx(20, abs=4)
    assert abs(columns_mm).mean() == pytest.approx(12, abs=4)


def changed(change):
    return nib.Nifti1Image(change(brain().get_fdata()), brain().affine)


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (None, "holds 0 label maps"),
        (changed(lambda labels: labels * 1.01), "no known FreeSurfer labels, such as 2.02"),
        (changed(lambda labels: np.where(labels == 43, 999, labels)), "such as 999"),
        (changed(lambda labels: -labels), "such as -1007"),
        (changed(lambda labels: 2.0 * (labels > 0)), "lacks white matter .* or cortex"),
        (brain(voxel_mm=1), "litres"),
        (b"not an image", "map.nii cannot be used"),
    ],
)
def test_a_bad_folder_gets_one_line(tmp_path, image, cause):
    if image is not None:
        (tmp_path / "map.nii").write_bytes(image if isinstance(image, bytes) else image.to_bytes())
    with pytest.raises(UserError, match=cause) as error:
        SimulatedHeads(str(tmp_path)).prepare(1.0, CPU)
    assert "\n" not in str(error.value)


def test_a_missing_folder_is_noticed_only_by_prepare(tmp_path):
    heads = SimulatedHeads(str(tmp_path / "absent"))
    with pytest.raises(UserError, match="no file or folder"):
        heads.prepare(1.0, CPU)


def test_a_generated_head_has_the_build_of_a_real_one():
    tissues = generate_head(1)
    millilitres = np.bincount(tissues.ravel()) / 1000
    assert 350 < millilitres[T.WHITE] < 650
    assert 350 < millilitres[T.CORTEX] < 700
    assert 60 < millilitres[T.CEREBELLUM] < 160
    assert 8 < millilitres[T.VENTRICLE] < 80
    assert 10 < millilitres[T.EYE] < 18
    # A smooth brain of this size would have about 700 cm² of cortex.
    white = tissues == T.WHITE
    faces = sum(np.diff(white, axis=axis).sum() for axis in range(3))
    assert faces / 1.5 / 100 > 1200
    brain = (tissues > T.AIR) & (tissues < T.SULCUS)
    assert (tissues[1:][ndimage.maximum_filter(brain, 3)[1:]] == T.AIR).mean() < 1e-4

    scan = clean_scans(tissues, ["t2"])["t2"]
    assert np.median(scan.voxels.T[white]) == pytest.approx(1, abs=0.1)
    eyes, cerebellum = (np.argwhere(t == tissues.T).mean(0) for t in (T.EYE, T.CEREBELLUM))
    assert (scan.affine[:3, :3] @ (eyes - cerebellum))[1] > 100  # to the front
