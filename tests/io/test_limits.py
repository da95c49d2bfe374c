"""A small file that would grow huge on a model's grid."""

import nibabel as nib
import numpy as np
import pytest

from tests.runs import ugac_med
from ugac_med import ScanError, Translator
from ugac_med.io.checks import check_affine
from ugac_med.transforms.grid import InPlaneSpacing
from ugac_med.volume import Volume


def coarse(axes=(0, 1, 2)):
    voxels = np.arange(8 * 8 * 2900, dtype=np.float32).reshape(8, 8, 2900)
    return nib.Nifti1Image(voxels.transpose(axes), np.diag([124, 124, 1, 1])[:, [*axes, 3]])


@pytest.mark.parametrize("axes", [(0, 1, 2), (2, 0, 1)])
def test_the_python_api_refuses_it(axes):
    with pytest.raises(ScanError, match=r"too large: on a model's grid .*1058"):
        Translator.load().translate(coarse(axes))


@pytest.mark.parametrize(
    "command",
    [
        "inspect in",
        "translate in out",
        "train --dataset_dir in --output_dir out",
        "evaluate in out",
        "calibrate in --output_dir out",
    ],
)
def test_every_command_refuses_it(command, tmp_path, monkeypatch, capsys, caplog):
    monkeypatch.chdir(tmp_path)
    for domain in ("t1", "t2"):
        (tmp_path / "in" / domain).mkdir(parents=True)
        nib.save(coarse(), tmp_path / "in" / domain / "a.nii")
    assert ugac_med(*command.split()) in (1, 2)
    assert "It is too large" in str(capsys.readouterr()) + caplog.text


def test_a_finer_model_has_its_own_check():
    with pytest.raises(ScanError, match="4000×4000×20"):
        InPlaneSpacing(0.01)(Volume(np.ones((40, 40, 20), np.float32), np.eye(4)))


def test_thick_sagittal_slices_of_a_head_pass():
    check_affine(np.diag([6.0, 0.25, 0.25, 1]), (30, 1024, 1024))
