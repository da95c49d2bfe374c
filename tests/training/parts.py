"""A training's learner and feed, as the shipped config builds them."""

import numpy as np

from ugac_med.compute.ranks import Ranks
from ugac_med.data.bank import Bank, Example
from ugac_med.data.sample import Sample
from ugac_med.engines.start import first_model
from ugac_med.networks.generator import context_steps
from ugac_med.workflows.bundle import Bundle

SMALL = {"generator::widths": [8, 8], "discriminator::widths": [8, 8], "patches::size": 32}


def learner_and_feed(folder, **overrides):
    """The feed cuts its patches from noise, whose target is partly unknown."""
    plan = Bundle.shipped("train", {}, overrides=SMALL | overrides)["train::trainer"].plan
    model, directions = first_model(plan.data, plan.method)
    learner = plan.learner(model, directions, Ranks())
    feed = plan.feed(learner)
    feed.prepare(spacing_mm=1.0, by_white_matter=())
    voxels, target = np.random.default_rng(0).random((2, 1, 4, 48, 48)).astype(np.float16)
    target[..., :10] = np.nan
    mask = np.ones((4, 48, 48), bool)
    sample = Sample("", voxels, mask, np.eye(4), np.argwhere(mask))
    example = Example(sample, target=target[0] if plan.method.recipe.anchored else None)
    context = lambda thickness: context_steps(learner.generators[0], thickness)  # noqa: E731
    examples = {direction: [example] for direction in directions}
    feed.bank = Bank(examples, context, plan.hardware.device, 1e9, folder)
    return learner, feed
