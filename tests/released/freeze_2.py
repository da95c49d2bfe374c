"""How format_2.tar.xz was made. It needs the code of commit 252074a, and is never run again.

python tests/released/freeze_2.py CHECKOUT_OF_252074a format_2.tar.xz
"""

import itertools
import json
import os
import shutil
import sys
import tarfile
import tempfile
import time
from pathlib import Path
from unittest import mock

import nibabel as nib
import numpy as np

RELEASE, ARCHIVE = (Path(word).resolve() for word in sys.argv[1:])
sys.path.insert(0, str(RELEASE))

from ugac_med import shipped  # noqa: E402
from ugac_med.engines.learner import Learner  # noqa: E402

from tests.runs import ugac_med  # noqa: E402
from tests.scenes import write_scenes  # noqa: E402
from ugac_med import Translator  # noqa: E402
from ugac_med.data.simulation import simulate_head  # noqa: E402

# An editable installation would lend its own configs.
shipped.SCAN_BUNDLE, shipped.PICTURE_BUNDLE = (
    RELEASE / "bundles" / n for n in ("t1t2", "pictures")
)
shipped.DOCS = RELEASE / "docs"

SMALL = {
    "max_steps": 10,
    "reviews": 1,
    "checkpoint_seconds": 0,
    "precision": "float32",
    "patches::size": 32,
    "patches::count": 2,
}
NETWORKS = {"generator::widths": [4, 4], "discriminator::widths": [4, 4]}
COARSE = {"preprocessing::2::spacing": 3.0}
QUICK = {"discriminator::widths": [4, 4], "registration::iterations": [4, 2]}
OVERLAYS = {
    "scans": SMALL | NETWORKS | COARSE | QUICK | {"simulation::generated_heads": 1},
    "pairs": SMALL | NETWORKS | COARSE | QUICK | {"domains": ["t1", "t2", "flair"], "hold_out": 0},
    "adapted": SMALL | QUICK | {"model": "run_scans"},
    "pictures": SMALL | NETWORKS | {"medium": "pictures", "recipes::ugac::colour_start": 5},
}
DATA = {
    "scans": ("--dataset_dir", "scans"),
    "pairs": ("--pairs_dir", "pairs"),
    "adapted": ("--dataset_dir", "scans"),
    "pictures": ("--dataset_dir", "scenes"),
}


def write_heads(folder, contrast, numbers):
    (folder / contrast).mkdir(parents=True)
    for number in numbers:
        head = simulate_head(number, "t2" if contrast == "flair" else contrast)
        voxels = head.voxels[::3, ::3, ::3] / head.voxels.max()
        if contrast == "flair":
            voxels = np.minimum(voxels, 1.1 - voxels)
        affine = head.affine @ np.diag([3, 3, 3, 1])
        image = nib.Nifti1Image(np.round(60 * voxels).astype(np.uint8), affine)
        nib.save(image, folder / contrast / f"person{number}.nii.gz")


def killed_in(owner, method, call, folder, copy):
    """The copy of the folder is what a SIGKILL during that call would leave."""
    real, calls = getattr(owner, method), itertools.count(1)

    def copying(*arguments):
        if next(calls) == call:
            time.sleep(3)  # for the thread that writes
            shutil.copytree(folder, copy)
        return real(*arguments)

    return mock.patch.object(owner, method, copying)


def main():
    write_heads(Path("scans"), "t1", (0, 1))
    write_heads(Path("scans"), "t2", (2, 3))
    for contrast in ("t1", "t2", "flair"):
        write_heads(Path("pairs"), contrast, (7, 8))
    write_scenes(Path("scenes"), train=2, test=1)
    Path("overlays").mkdir()
    for name, overlay in OVERLAYS.items():
        Path(file := f"overlays/{name}.json").write_text(json.dumps(overlay, indent=2))
        with killed_in(Learner, "step", 8, f"run_{name}", f"killed_{name}"):
            assert ugac_med("train", *DATA[name], config_file=file, output_dir=f"run_{name}") == 0

    exact, translate = {"precision": "float32"}, ("translate", "pairs/t1")
    assert ugac_med("calibrate", "pairs", model="run_scans", output_dir="calibrated") == 0
    assert ugac_med("export", "calibrated", "exported") == 0
    assert ugac_med("export", "run_pictures", "exported_pictures") == 0
    with killed_in(Translator, "translate_volume", 2, "out", "killed_out"):
        assert ugac_med(*translate, "out", model="calibrated", **exact) == 0
    assert ugac_med(*translate, "pseudonymised", "--pseudonymise", model="run_scans", **exact) == 0
    assert ugac_med(*translate, "out_shipped", "--no-report", **exact) == 0
    two = {"model": "run_pairs", "direction": "t1+t2_to_flair"}
    assert ugac_med("translate", "pairs", "out_pairs", "--no-report", **two, **exact) == 0
    assert ugac_med("translate", "scenes/testA", "out_pictures", model="run_pictures", **exact) == 0
    assert ugac_med("evaluate", "pairs", "scores", "--no-robustness", model="run_scans") == 0


def keep(member):
    member.uname = member.gname = ""
    return None if "/pictures/step" in member.name or member.name.startswith("ml") else member


with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    main()
    with tarfile.open(ARCHIVE, "w:xz") as archive:
        for path in sorted(Path().iterdir()):
            archive.add(path, filter=keep)
