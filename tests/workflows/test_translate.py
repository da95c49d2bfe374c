"""The translation workflow: its start, and real ranks under torchrun with gloo on the CPU."""

import json
import sys

import nibabel as nib
import numpy as np
import pytest
import torch

from tests.batch.stand_in import files_under
from tests.data.builders import save_scans
from tests.dicom_builders import save, series
from tests.monai_command import FORKING_TORCHRUN, run_forked
from tests.runs import bundle_command, ugac_med, write_heads

AS_MODULE = "import runpy; runpy.run_module('monai.bundle', run_name='__main__', alter_sys=True)"


def test_two_ranks_resume_one_batch_and_a_failure_costs_no_other_scan(tmp_path, monkeypatch):
    source, out, alone = tmp_path / "in", tmp_path / "out", tmp_path / "alone"
    # Ranks take turns, so the second gets a.nii.gz, whose name the first wants too, and c.nii.
    save_scans(source, "a.nii", "a.nii.gz", "b.nii", "d.nii", "e.nii", "f_T2w.nii")
    nib.save(nib.Nifti1Image(np.ones((24, 24, 4), np.float32), np.eye(4)), source / "c.nii")
    save(series(), source / "g")
    assert ugac_med("translate", source / "b.nii", out, device="cpu") == 0
    earlier = (out / "b_translation.nii.gz").stat().st_mtime_ns

    command = bundle_command("inference", dataset_dir=source, output_dir=out, device="cpu")
    (script := tmp_path / "as_module.py").write_text(AS_MODULE)
    if sys.platform == "linux":
        monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    ended = run_forked([*FORKING_TORCHRUN, script, *command[3:]])
    assert ended.returncode == 1, ended.stderr
    assert ended.stdout.count("(1 by an earlier call)") == 1, ended.stderr
    assert "failed: c.nii: It is blank" in ended.stdout
    assert "4/4" in ended.stderr  # the first rank's share of seven
    assert (out / "b_translation.nii.gz").stat().st_mtime_ns == earlier

    assert ugac_med("translate", source, alone, device="cpu") == 1
    manifest, expected = (json.loads((f / "manifest.json").read_text()) for f in (out, alone))
    assert manifest == expected
    assert manifest["complete"]
    assert files_under(out) == files_under(alone)
    for name in ("a", "a_2", "e"):
        shared, single = (nib.load(f / f"{name}_translation.nii.gz") for f in (out, alone))
        np.testing.assert_allclose(shared.get_fdata(), single.get_fdata(), atol=0.02)
    for record in out.glob("report_files/scans/*.json"):
        assert "source" in json.loads(record.read_text())["layers"]


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_asking_for_a_missing_gpu_is_one_line(heads, tmp_path, capsys):
    assert ugac_med("translate", heads / "t1", tmp_path / "out", device="cuda") == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "no CUDA GPU" in line
    assert not (tmp_path / "out").exists()


def test_a_further_inputs_warning_is_given_once(tmp_path):
    write_heads(tmp_path / "in", t1=[0], t2=[0])
    image = nib.load(path := tmp_path / "in" / "t2" / "person0.nii", mmap=False)
    image.get_fdata()[0, 0, 0] = np.nan
    nib.save(nib.Nifti1Image(image.get_fdata(), image.affine), path)
    words = ("translate", tmp_path / "in", tmp_path / "out", "--no-report")
    assert ugac_med(*words, direction="t1+t2_to_flair") == 0
    warnings = json.loads((tmp_path / "out" / "t1" / "person0.json").read_text())["warnings"]
    (warning,) = (text for text in warnings if "NaN" in text)
    assert warning.count("t2") == 1
