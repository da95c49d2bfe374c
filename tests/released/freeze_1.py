"""How format_1.tar.xz was made. It needs the code of commit 240dd02, and is never run again.

python tests/released/freeze_1.py CHECKOUT_OF_240dd02 format_1.tar.xz
"""

import json
import os
import shutil
import signal
import sys
import tarfile
import tempfile
from pathlib import Path
from unittest import mock

import nibabel as nib
import numpy as np

RELEASE, ARCHIVE = (Path(word).resolve() for word in sys.argv[1:])
sys.path.insert(0, str(RELEASE))

from ugac_med.training.learner import Learner  # noqa: E402

from tests.runs import ugac_med  # noqa: E402
from tests.scenes import write_scenes  # noqa: E402
from ugac_med.data.simulation import simulate_head  # noqa: E402

# Every id that the manual named, with every class that the configs named.
SCANS = {
    "max_steps": 60,
    "reviews": 1,
    "averaging": 0.99,
    "memory_gb": 1,
    "preprocessing::2": {"_target_": "ugac_med.data.transforms.InPlaneSpacing", "spacing": 3.0},
    "preprocessing::3": {"_target_": "ugac_med.data.transforms.ScaleIntensity"},
    "patches": {
        "_target_": "ugac_med.data.patches.RandomPatches",
        "count": 2,
        "size": 32,
        "zoom_share": 0.5,
        "zoom_range": [1.2, 1.6],
    },
    "augmentation::transforms": [
        {"_target_": "ugac_med.data.augmentation.RandomContrast", "gamma": 0.2, "gain": 0.1},
        {"_target_": "ugac_med.data.augmentation.RandomRicianNoise", "most": 0.05},
        {"_target_": "ugac_med.data.augmentation.RandomImpulses", "most": 0.01, "brightest": 4},
    ],
    "generator": {
        "_target_": "ugac_med.model.generator.Generator",
        "widths": [8, 8],
        "neighbours": 1,
        "cascade": 2,
        "dropout": 0.2,
    },
    "discriminator": {
        "_target_": "ugac_med.model.discriminator.PatchDiscriminator",
        "widths": [8, 8],
    },
    "optimizer::betas": [0.6, 0.99],
    "structure_loss": {"_target_": "ugac_med.model.losses.StructureLoss", "sigma": 2},
    "sharpness_loss": {"_target_": "ugac_med.model.losses.SharpnessLoss", "block": 4},
    "registration": {
        "_target_": "ugac_med.data.registration.Demons",
        "spacing_mm": [6.0],
        "iterations": [4],
        "field_smoothing": 0.7,
        "update_smoothing": 1.0,
    },
    "recipes::anchored::learning_rate": 0.003,
    "recipes::anchored::registrations": [0, 0.6],
    "recipes::anchored::steps_between_registrations": 10,
}
PICTURES = {
    "medium": "pictures",
    "max_steps": 20,
    "reviews": 1,
    "preprocessing::1": {"_target_": "ugac_med.data.picture_transforms.ScalePicture"},
    "patches::_target_": "ugac_med.data.picture_transforms.RandomCrops",
    "patches::size": 32,
    "generator::widths": [8, 8],
    "discriminator::_target_": "ugac_med.model.discriminator.PictureDiscriminator",
    "discriminator::widths": [8, 8],
    "recipes::ugac::colour_start": 5,
}
# The least that a user would change, so that every other setting is the release's default.
DEFAULTS = {
    "max_steps": 12,
    "preprocessing::2::spacing": 3.0,
    "generator::widths": [4, 4],
    "discriminator::widths": [4, 4],
}
INFERENCE = {"inferer": {"_target_": "ugac_med.inference.slices.SliceInferer", "air_level": 0.05}}
SPEC = """format: 1
root: scans
domains:
  t1: {include: t1, validation: pairs/t1}
  t2: {include: t2, validation: pairs/t2, intensity: {method: head_mean}}
"""


def write_heads(folder, contrast, numbers):
    (folder / contrast).mkdir(parents=True)
    for number in numbers:
        head = simulate_head(number, contrast)
        voxels = np.round(60 * head.voxels[::3, ::3, ::3] / head.voxels.max()).astype(np.uint8)
        image = nib.Nifti1Image(voxels, head.affine @ np.diag([3, 3, 3, 1]))
        nib.save(image, folder / contrast / f"person{number}.nii.gz")


def stopped_at(last):
    step = Learner.step

    def stopping(self, batch, number, progress):
        if number == last:
            signal.raise_signal(signal.SIGINT)
        return step(self, batch, number, progress)

    return mock.patch.object(Learner, "step", stopping)


def train(name, data, stop):
    words = ("train", "--config_file", f"overlays/{name}.json", *data)
    with stopped_at(stop):
        assert ugac_med(*words, output_dir=f"unfinished_{name}") == 130
    if name != "defaults":
        assert ugac_med(*words, output_dir=f"run_{name}") == 0


def main():
    for contrast, numbers in (("t1", (0, 1)), ("t2", (2, 3))):
        write_heads(Path("scans"), contrast, numbers)
        write_heads(Path("scans/pairs"), contrast, (7, 8))
    write_scenes(Path("scenes"), train=2, test=1)
    Path("spec.yaml").write_text(SPEC)
    shutil.copytree(RELEASE / "bundles", "bundles", ignore=shutil.ignore_patterns("__*"))
    shutil.copytree(RELEASE / "data_specs", "data_specs", ignore=shutil.ignore_patterns("__*"))
    Path("overlays").mkdir()
    overlays = {"scans": SCANS, "pictures": PICTURES, "defaults": DEFAULTS, "inference": INFERENCE}
    for name, overlay in overlays.items():
        Path(f"overlays/{name}.json").write_text(json.dumps(overlay, indent=2))

    train("scans", ("--data_spec", "spec.yaml"), stop=33)
    train("pictures", ("--dataset_dir", "scenes"), stop=8)
    train("defaults", ("--dataset_dir", "scans"), stop=8)
    exact = {"precision": "float32"}
    translate = ("translate", "scans/pairs/t1")
    assert ugac_med("calibrate", "scans/pairs", model="run_scans", output_dir="calibrated") == 0
    assert ugac_med("export", "calibrated", "exported") == 0
    assert ugac_med("export", "run_pictures", "exported_pictures") == 0
    assert ugac_med(*translate, "out", model="calibrated", **exact) == 0
    assert ugac_med(*translate, "pseudonymised", "--pseudonymise", model="run_scans", **exact) == 0
    assert ugac_med(*translate, "out_shipped", "--no-report", **exact) == 0
    assert ugac_med("translate", "scenes/testA", "out_pictures", model="run_pictures", **exact) == 0
    assert ugac_med("evaluate", "scans/pairs", "scores", "--no-robustness", model="run_scans") == 0


def keep(member):
    member.uname = member.gname = ""
    unwanted = member.name.endswith(".lock") or "/pictures/step" in member.name
    return None if unwanted or member.name.startswith("ml") else member


with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    main()
    with tarfile.open(ARCHIVE, "w:xz") as archive:
        for path in sorted(Path().iterdir()):
            archive.add(path, filter=keep)
