"""A whole tour on simulated heads: train, translate, and say where everything is."""

import shlex
from pathlib import Path
from typing import Any

from ugac_med.data.simulation import simulate_head
from ugac_med.io.nifti import write_nifti
from ugac_med.workflows.bundle import Bundle
from ugac_med.workflows.settings import TranslateSettings
from ugac_med.workflows.train import train
from ugac_med.workflows.translate import translate

STEPS = 600
UNSEEN_HEADS = (101, 102, 103)


def demo(folder: Path, **options: Any) -> int:
    """`options` go to the training. Gives the exit status."""
    folder = folder.expanduser()
    uri = f"sqlite:///{folder.resolve() / 'mlflow.db'}"
    defaults = {"output_dir": folder / "run", "tracking_uri": uri, "max_steps": STEPS}
    run = train(Bundle.shipped("train", defaults | options)["train::settings"])
    for contrast in ("t1", "t2"):
        for head in UNSEEN_HEADS:
            path = folder / "scans" / contrast / f"simulated_{head}.nii.gz"
            write_nifti(simulate_head(head, contrast), path)
    results = folder / "translated"
    scans = folder / "scans" / "t1"
    summary = translate(TranslateSettings(dataset_dir=scans, output_dir=results, model=run))
    print(
        f"\nThe translations of simulated heads: {results}"
        f"\nTheir true T2 scans, to compare:     {folder / 'scans' / 't2'}"
        f"\nThe MLflow run:                      mlflow ui --backend-store-uri {shlex.quote(uri)}"
        f"\nThe report:                          {results / 'report.html'}"
    )
    return summary.exit_status
