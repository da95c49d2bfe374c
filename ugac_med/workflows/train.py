"""Run a training, or resume it."""

import logging
from pathlib import Path

from ugac_med.engines.folder import checkpoint_to_resume
from ugac_med.errors import UserError
from ugac_med.workflows.bundle import Bundle

logger = logging.getLogger(__name__)

# The first release's defaults that have changed since, and a run that it began goes on with.
FORMER_DEFAULTS = {
    "patches::count": 6,
    "patches::size": 64,
    "patches::zoom_range": [1.3, 2.4],
    "optimizer::_target_": "torch.optim.Adam",
    "recipes::anchored::learning_rate": 0.0007,
    "recipes::anchored::shared": False,
    "recipes::anchored::similarity": 0,
    # Of pictures.
    "augmentation::transforms": [],
    "recipes::ugac::learning_rate": 0.0007,
    "recipes::ugac::cycle": 0.5,
    "recipes::ugac::adversarial": 2,
    "recipes::ugac::cycle_noise": 0,
    "recipes::cyclegan::learning_rate": 0.0002,
    "recipes::cyclegan::cycle": 10,
    "recipes::cyclegan::adversarial": 2,
    "recipes::cyclegan::cycle_noise": 0,
}


def train(bundle: Bundle, started: float) -> Path:
    """Gives the run's folder. `started` is when the command began, on the monotonic clock."""
    plan = bundle["train::trainer"].plan
    if plan.data.start:
        for key in filter(bundle.changes, ("generator", "preprocessing")):
            raise UserError(f"With --model, the {key} is the model's own. Leave out that setting.")
    others = [f"recipes::{name}" for name in bundle["recipes"] if name != plan.method.recipe_name]
    for key in filter(bundle.changes, [*plan.method.unused, *others]):
        logger.warning(
            "The recipe %s has no use for the changes to %s.", plan.method.recipe_name, key
        )
    if (earlier := checkpoint_to_resume(plan.path)) and earlier.first_format == 1:
        for key, former in FORMER_DEFAULTS.items():
            if earlier.settings.get(key.replace("::", ".")) == former and not bundle.changes(key):
                bundle.set(key, former)
        if not (bundle.for_pictures or bundle["label_maps"] or bundle.changes("targets")):
            bundle.set("targets::simulation::share", 0)
    bundle["train::trainer"].run(started)
    return plan.path
