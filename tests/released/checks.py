"""What must hold for the files of every release."""

import json
from pathlib import Path

import nibabel as nib
import numpy as np
from PIL import Image

from tests.monai_command import monai_bundle
from tests.runs import flags, ugac_med

KINDS = ("translation", "scale", "shape", "uncertainty")


def assert_same_volumes(ours, theirs):
    for kind in KINDS:
        new, old = (nib.load(f"{out}/person7_{kind}.nii.gz").get_fdata() for out in (ours, theirs))
        assert np.abs(new - old).max() < 1e-4, kind


def assert_same_pictures(ours):
    (then,) = Path("out_pictures").glob("*translation.png")
    new, old = (np.asarray(Image.open(path), int) for path in (Path(ours, then.name), then))
    assert np.abs(new - old).max() <= 1


def run_exported(bundle, config="inference", **options):
    file = f"{bundle}/configs/{config}.json"
    words = flags({"config_file": file, "bundle_root": bundle, "precision": "float32"} | options)
    return monai_bundle("run", *words)


def assert_goes_on(source, out, words, capsys):
    """Its report is built again, and a rerun finds all done, under the same names."""

    def outputs():
        items = json.loads(Path(out, "manifest.json").read_bytes())["items"]
        return [(item["status"], item["outputs"]) for item in items]

    before = outputs()
    Path(out, "report.html").unlink(missing_ok=True)
    assert ugac_med("report", out) == 0
    assert Path(out, "report.html").exists()
    assert ugac_med("translate", source, out, *words, precision="float32") == 0
    assert outputs() == before
    assert "2 done (2 by an earlier call)" in capsys.readouterr().out


def assert_evaluated_alike(pairs):
    def psnr():
        (model,) = json.loads(Path("scores/evaluation.json").read_bytes())["models"]
        return model["summary"]["psnr"]["mean"]

    before = psnr()
    assert ugac_med("evaluate", pairs, "scores", "--no-robustness", model="run_scans") == 0
    assert abs(psnr() - before) < 0.05
