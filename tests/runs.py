"""Small trainings of the shipped bundle."""

import sys
from functools import lru_cache
from pathlib import Path

import nibabel as nib
import pytest
import torch

from ugac_med.cli import main
from ugac_med.data.simulation import simulate_head
from ugac_med.engines.checkpoint import Checkpoint
from ugac_med.io.nifti import to_image
from ugac_med.store.model_file import Model, locate

CONFIGS = Path(__file__).parents[1] / "bundles" / "t1t2"
SMALL = {
    "generator::widths": "[8,8]",
    "discriminator::widths": "[8,8]",
    "patches::size": 32,
    "patches::count": 2,
    "registration::spacing_mm": "[4.0]",
    "registration::iterations": "[4]",
    "reviews": 1,
    "targets::simulation::share": 0,
}


def write_heads(folder, **subjects):
    for contrast, numbers in subjects.items():
        (folder / contrast).mkdir(parents=True)
        for number in numbers:
            image = to_image(simulate_head(number, contrast))
            nib.save(image, folder / contrast / f"person{number}.nii")
    return folder


def flags(options):
    return [word for key, value in options.items() for word in (f"--{key}", str(value))]


def ugac_med(*words, **options):
    """The exit status of the command, run in this process."""
    with pytest.raises(SystemExit) as stop:
        main([*map(str, words), *flags(options)])
    return stop.value.code


def bundle_command(action, **options):
    config = CONFIGS / {"training": "train.json", "inference": "inference.json"}[action]
    run = [sys.executable, "-m", "monai.bundle", "run", action]
    return run + flags({"config_file": config, **options})


def saved_step(run):
    """For a test that waits. It reads a checkpoint once, and leaves the core to the training."""
    file = run / "checkpoint.pt"
    return _step_in(run, file.stat().st_mtime_ns) if file.exists() else 0


@lru_cache(1)
def _step_in(run, _):
    return Checkpoint.load(run).step


def same_weights(first, second):
    one, other = (Model.load(locate(run)).weights for run in (first, second))
    return one.keys() == other.keys() and all(
        torch.equal(value, other[name][key]) for name in one for key, value in one[name].items()
    )
