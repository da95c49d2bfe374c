"""A training's step and examples, as the shipped config builds them."""

from functools import partial

import numpy as np
import torch

from ugac_med.compute.hardware import Hardware
from ugac_med.compute.ranks import Ranks
from ugac_med.data.bank import Bank, Example
from ugac_med.data.cohort import Cohort
from ugac_med.data.sample import Sample
from ugac_med.engines.checkpoint import Checkpoint
from ugac_med.engines.choices import with_defaults
from ugac_med.engines.cycle import CycleStep
from ugac_med.engines.cycle_examples import CycleExamples
from ugac_med.engines.dataset import TrainingData
from ugac_med.engines.folder import RunFolder
from ugac_med.engines.start import first_model
from ugac_med.networks.generator import context_steps
from ugac_med.workflows.bundle import Bundle

SMALL = {"generator::widths": [8, 8], "discriminator::widths": [8, 8], "patches::size": 32}


def data_for(**overrides):
    settings = Bundle.shipped("train", {}, overrides=overrides)["train::settings"]
    return with_defaults(TrainingData(settings))


def step_and_examples(path, **overrides):
    """The patches are cut from noise, whose target is partly unknown."""
    data = data_for(output_dir=str(path), **SMALL | overrides)
    model, hardware = (
        first_model(data),
        Hardware.choose(data.settings.device, data.settings.precision),
    )
    torch.manual_seed(0)
    step = CycleStep(model, data, hardware, Ranks())
    generators, directions = step.generators, step.generators.directions

    voxels, target = np.random.default_rng(0).random((2, 1, 4, 48, 48)).astype(np.float16)
    target[..., :10] = np.nan
    mask = np.ones((4, 48, 48), bool)
    sample = Sample("", voxels, mask, np.eye(4), np.argwhere(mask))
    cohort = Cohort({domain: [sample] for domain in data.domains}, [], [], {}, set())
    folder = RunFolder(path, {}, Ranks())
    examples = CycleExamples(step, model, cohort, folder, Checkpoint({}, {}))
    example = Example(sample, target=target[0] if step.recipe.registrations else None)
    context = partial(context_steps, generators[0])
    examples.bank = Bank({d: [example] for d in directions}, context, hardware.device, 1e9, path)
    return step, examples
