"""The shipped preprocessing, and small heads in memory and on disk."""

import json
from functools import cache
from pathlib import Path

import nibabel as nib
import numpy as np

from ugac_med.compute.ranks import Ranks
from ugac_med.data.cache import Cache
from ugac_med.data.cohort import load_cohort
from ugac_med.data.simulation import simulate_head
from ugac_med.data.sources import find_sources
from ugac_med.store.blueprint import build_preprocessing, record

REPOSITORY = Path(__file__).parents[2]
CONFIG = json.loads((REPOSITORY / "bundles/t1t2/train.json").read_text())

simulated = cache(simulate_head)


def blueprint(item, **changes):
    arguments = {key: value for key, value in (item | changes).items() if key != "_mode_"}
    return record(arguments.pop("_target_"), arguments)


def preprocessing_blueprints(**intensity):
    return [
        blueprint(step, **(intensity if step["_target_"].endswith("ScaleIntensity") else {}))
        for step in CONFIG["preprocessing"]
    ]


def preprocessing(**intensity):
    return build_preprocessing(preprocessing_blueprints(**intensity))


def blob(seed=0, shape=(24, 28, 6)):
    """A noisy cylinder in air, which is head enough for the checks."""
    x, y, _ = np.meshgrid(*(np.linspace(-1, 1, size) for size in shape), indexing="ij")
    noise = np.random.default_rng(seed).uniform(0, 50, shape)
    return (500 * (x**2 + y**2 < 0.5) + noise).astype(np.float32)


def save_scans(root, *names):
    """A different scan under each name."""
    for name in names:
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        nib.save(nib.Nifti1Image(blob(list(name.encode())), np.diag([1, 1, 2, 1])), path)


def cohort_of(spec):
    transforms = dict.fromkeys(spec.domains, preprocessing())
    cache = Cache(spec.root.with_name(f"{spec.root.name}-cache"))
    return load_cohort(find_sources(spec), transforms, cache, Ranks())


def names(group):
    return {domain: [source.name for source in found] for domain, found in group.items()}
