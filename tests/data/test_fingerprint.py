import nibabel as nib
import numpy as np
import pytest
from nibabel.orientations import axcodes2ornt

from tests.evaluation.heads import head
from ugac_med.data.fingerprint import fingerprint, is_among
from ugac_med.io.images import as_volume


@pytest.mark.parametrize(
    ("name", "dtype"), [("a.nii.gz", np.uint8), ("a.hdr", np.int16), ("a.mgz", np.float32)]
)
def test_it_outlasts_another_format_type_scale_margin_and_order(name, dtype, tmp_path):
    scan = head(0, "t1")
    voxels = np.pad(scan.voxels / scan.voxels.max() * 255, 3).round().astype(dtype)
    image = nib.Nifti1Image(voxels, scan.affine).as_reoriented(axcodes2ornt("PIL"))
    nib.save(image, tmp_path / name)
    assert is_among(fingerprint(as_volume(tmp_path / name)), [fingerprint(scan)])


def test_it_tells_people_apart():
    prints = [fingerprint(head(person, "t1")) for person in range(6)]
    assert not any(is_among(own, prints[:index]) for index, own in enumerate(prints))
