"""A tour of a simulated clinic: its thick scans become 1 mm T1s, and a model adapts to it."""

import shlex
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from ugac_med.compute.cores import map_over_cores
from ugac_med.io.nifti import write_nifti
from ugac_med.synthesis.phantoms import head_with_tumour, noisy, thick
from ugac_med.volume import Volume
from ugac_med.workflows.bundle import Bundle
from ugac_med.workflows.complete import CompleteSettings, complete
from ugac_med.workflows.train import train

STEPS = 100
SAGITTAL, CORONAL, AXIAL = range(3)
PATIENTS = {101: (SAGITTAL, AXIAL), 102: (AXIAL, CORONAL), 103: (CORONAL, AXIAL)}  # T1 and T2
VOLUNTEERS = (1, 2, 3)
GAMMAS = {"t1": 0.75, "t2": 0.85}  # the clinic's scanner has less contrast than the model expects
BRAIN, SLAB = slice(80, 220), slice(130, 180)  # millimetres from the bottom of the neck


def demo(folder: Path, **options: Any) -> int:
    """`options` go to the training. Gives the exit status."""
    folder, heads = folder.expanduser(), [*PATIENTS, *VOLUNTEERS]
    with map_over_cores() as over_cores:
        written = over_cores(lambda head: _write_head(head, folder), heads)
        list(tqdm(written, "Simulating", len(heads), unit="head"))
    results = folder / "translated"
    places = {"dataset_dir": folder / "scans", "output_dir": results}
    summary = complete(CompleteSettings.of(**places, contrasts=["t1"], spacing=1))

    uri = f"sqlite:///{folder.resolve() / 'mlflow.db'}"
    defaults = {"model": "shipped", "pairs_dir": folder / "pairs", "output_dir": folder / "run"}
    defaults |= {"tracking_uri": uri, "max_steps": STEPS, "reviews": 1}
    run = train(Bundle.shipped("train", defaults | options)["train::settings"])
    print(
        f"\nThe thick scans:           {folder / 'scans'}"
        f"\nThe true T1s, to compare:  {folder / 'check' / 't1'}"
        f"\nThe adapted model:         {run}"
        f"\nIts MLflow run:            mlflow ui --backend-store-uri {shlex.quote(uri)}"
        f"\nThe report on the 1 mm T1: {results / 'report.html'}"
    )
    return summary.exit_status


def _write_head(head: int, folder: Path) -> None:
    part, rng = BRAIN if head in PATIENTS else SLAB, np.random.default_rng(head)
    scans, _ = head_with_tumour(head, list(GAMMAS))
    t1, t2 = (Volume(v.voxels[..., part] ** GAMMAS[name], v.affine) for name, v in scans.items())
    files = {"pairs/t1": t1, "pairs/t2": thick(t2, AXIAL)}
    if planes := PATIENTS.get(head):
        files = {"scans/t1": thick(t1, planes[0]), "scans/t2": thick(t2, planes[1])}
        files |= {"check/t1": t1, "check/t2": files["scans/t2"]}
    for place, scan in files.items():
        write_nifti(noisy(scan, rng), folder / place / f"simulated_{head}.nii.gz", int16=True)
