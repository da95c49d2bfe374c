"""What a release wrote must open in every later one. Never write these files again."""

import shutil
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest

from tests.runs import SMALL, ugac_med
from ugac_med import Translator
from ugac_med.engines.checkpoint import Checkpoint

RUN = Path(__file__).parent / "format_1"


def test_a_model_and_its_calibration_of_format_1_give_the_same_values():
    x, y, _ = np.indices((48, 48, 4))
    voxels = np.clip(400 - (x - 24) ** 2 - (y - 22) ** 2, 0, None).astype(np.float32)
    result = Translator.load(RUN, precision="float32").translate(nib.Nifti1Image(voxels, np.eye(4)))
    means = [volume.voxels.mean() for volume in result.volumes.values()]
    assert means == pytest.approx([0.4832, 0.750294, 1.081749, 0.952778], rel=1e-4)


def test_a_checkpoint_of_format_1_opens_whole():
    checkpoint = Checkpoint.load(RUN)
    assert (checkpoint.step, checkpoint.finished) == (60, True)
    assert checkpoint.settings["generator.widths"] == [8, 8]
    assert len(checkpoint.digests) == 20
    assert checkpoint.learner["generator_optimizer"]["state"][0]["step"] == 60


def test_the_command_that_made_a_checkpoint_of_format_1_still_takes_it(tmp_path, capsys):
    """Its simulated voxels may round otherwise here, so the scans need not be taken for its own."""
    run = shutil.copytree(RUN, tmp_path / "run")
    for seed, refused in ((0, False), (1, True)):
        ugac_med("train", output_dir=run, max_steps=60, seed=seed, **SMALL)
        assert ("other settings" in capsys.readouterr().err) == refused
