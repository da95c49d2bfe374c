"""The settings that follow from the data, their checks against it, and their record."""

import hashlib
import json
import logging
from dataclasses import replace
from functools import partial
from inspect import isclass, isroutine
from pathlib import Path
from typing import Any

import torch
from monai.transforms import Compose
from pydantic import BaseModel

from ugac_med.engines.checkpoint import Checkpoint
from ugac_med.engines.dataset import TrainingData
from ugac_med.engines.folder import checkpoint_to_resume
from ugac_med.engines.settings import EXAMS, TrainSettings
from ugac_med.errors import UserError
from ugac_med.losses.weighted import OF_ROUND_TRIP, OF_TARGET
from ugac_med.simulation.tissues import CONTRASTS
from ugac_med.store.exported import sha256_of
from ugac_med.store.model_file import SHIPPED_FILES, SHIPPED_NAME, Model
from ugac_med.validation import flatten

logger = logging.getLogger(__name__)

SIMULATED_SHARE = 0.5
# The ids that the recipe `exams` has no use for.
OF_CYCLE = (
    *("generator", "discriminator", "preprocessing", "augmentation", "targets", "most_inputs"),
    *(f"patches::{name}" for name in ("zoom_share", "zoom_range", "gain", "emphasis")),
    *("lesions", "registration"),
)
# The fields of a recipe that it reads.
IN_EXAMS = (
    *("anchor", "squared", "similarity", "sharpness", "error", "cycle"),
    *("learning_rate", "cycle_from", "opening_steps"),
)
# A site's scans show what its scanner does, so nothing need be simulated or allowed for.
FOR_A_SITE: dict[str, Any] = {
    "estimate_flair": False,
    "simulated": 0,
    "other_scanners": 0.3,
    "thick": 0.25,
    "lesions": 0.6,  # more and heavier ones, or they would fade
    "tumours": 0.6,
    "lesion_weight": 20,
    "round_trip": "l2",  # it did best: see docs/method.md
}
DEEPEST_RECORD = 6


def with_defaults(data: TrainingData) -> TrainingData:
    """With a recipe, a budget and a share of simulated heads, wherever the user named none."""
    earlier = checkpoint_to_resume(data.folder)
    begun = earlier.settings if earlier else {}
    if str(data.settings.model) == SHIPPED_NAME and "model" in begun:  # the name may have moved on
        names = {sha256_of(file): name for name, file in SHIPPED_FILES.items()}
        model = Path(names.get(begun["model"], SHIPPED_NAME))
        data = TrainingData(data.settings.model_copy(update={"model": model}), data.sources)
    recipe = data.settings.recipe or _recipe(data, begun.get("recipe"))
    settings = data.settings.model_copy(update={"recipe": recipe})
    if not (settings.max_steps or settings.max_minutes):
        kind = "simulated" if data.sources.simulated else "real"
        steps = {"max_steps": settings.default_steps[kind]}  # type: ignore[index]
        budget = {"max_minutes": settings.adapting_minutes} if data.start else steps
        settings = settings.model_copy(update=budget)
    is_first_format = bool(earlier and earlier.first_format == 1)
    if settings.simulation and settings.targets.simulation.share is None:
        helps = settings.recipe == "anchored" and _can_be_simulated(data) and not is_first_format
        share = SIMULATED_SHARE * bool(helps or settings.simulation.label_maps)
        part = settings.targets.simulation.model_copy(update={"share": share})
        targets = settings.targets.model_copy(update={"simulation": part})
        settings = settings.model_copy(update={"targets": targets})
    if recipe == EXAMS:
        settings = _for_exams(settings, data)
    if earlier and is_first_format:
        settings = _as_begun(settings, earlier)
    _check(settings, data)
    return TrainingData(settings, data.sources)


def record_of(data: TrainingData, model: Model) -> dict[str, Any]:
    """All that decides the weights. Where things lie does not, and paths may name patients."""
    settings = data.settings
    names = ["recipe", "max_steps", "max_minutes", "seed", "averaging", "hold_out", "most_inputs"]
    names += ["optimizer", "discriminator", "patches", "augmentation", "targets", "exams"]
    names += ["registration", "simulation", "lesions", "direction"]
    names = [name for name in names if name not in _unused(settings)]
    record = {name: getattr(settings, name) for name in names} | {
        "recipes": {settings.recipe: settings.chosen},
        "losses": {term.name: term for term in settings.terms},
        "generator": model.generator,
        # Pictures' levels follow from the data, whose check names the file.
        "preprocessing": {"both": settings.preprocessing}
        if model.for_pictures
        else data.blueprints,
        "model": data.start and data.start.identity["sha256"],
    }
    flat = flatten(json.loads(json.dumps(_described(record, DEEPEST_RECORD))))
    if folder := flat.pop("simulation.label_maps", None):
        files = sorted(file for file in Path(folder).expanduser().rglob("*") if file.is_file())
        flat["label_maps"] = hashlib.sha256("".join(map(sha256_of, files)).encode()).hexdigest()
    return {key: value for key, value in flat.items() if value is not None}


def _described(value: Any, depth: int) -> Any:
    """An object as its class and its public attributes, much as a config would give it."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Path):
        return str(value)
    if isinstance(value, list | tuple):
        return [_described(each, depth) for each in value]
    if isinstance(value, dict | BaseModel):
        return {str(key): _described(each, depth) for key, each in dict(value).items()}
    if isinstance(value, partial):
        return _described(value.func, depth) | _described(value.keywords, depth)
    if isclass(value) or isroutine(value):
        return {"_target_": f"{value.__module__}.{value.__qualname__}"}
    public = {k: v for k, v in getattr(value, "__dict__", {}).items() if depth and k[0] != "_"}
    return _described(type(value), depth) | _described(public, depth - 1)


def _recipe(data: TrainingData, earlier: str | None) -> str:
    settings = data.settings
    if data.adapts_exams:
        return EXAMS
    if settings.dataset_dir or settings.data_spec or not settings.pairs_dir:
        return "adapt" if data.start else "anchored"
    losses = [f"{term.name}_loss" for term in settings.losses]
    is_paired = settings.changes(*OF_CYCLE, *losses, "losses", "patches", "recipes::paired")
    return "paired" if data.start or is_paired or earlier == "paired" else EXAMS


def _for_exams(settings: TrainSettings, data: TrainingData) -> TrainSettings:
    """A model can take round trips at once. Adapting is gentler, on the site's scans alone."""
    chosen = settings.chosen.model_dump(exclude_defaults=True, exclude=set(IN_EXAMS))
    if foreign := [name for name, value in chosen.items() if value or name == "uncertainty"]:
        raise UserError(f"The recipe {EXAMS} has no {foreign[0]}. Leave that setting out.")
    sizes = [name for name in ("count", "size") if settings.changes(f"patches::{name}")]
    mix, recipe = {name: getattr(settings.patches, name) for name in sizes}, {}
    if data.start and not settings.changes("recipes::exams::cycle_from"):
        recipe["cycle_from"] = 0.0
    if data.adapts_exams:
        recipe["learning_rate"] = settings.chosen.learning_rate * settings.exams.adapting_rate
    if data.adapts_exams and not settings.changes("label_maps"):
        mix |= {k: v for k, v in FOR_A_SITE.items() if not settings.changes(f"exams::{k}")}
    recipes = settings.recipes | {EXAMS: settings.chosen.model_copy(update=recipe)}
    exams = settings.exams.model_copy(update=mix)
    optimizer = settings.optimizer
    if not settings.changes("optimizer"):  # with no discriminator to chase, momentum does no harm
        optimizer = partial(optimizer, betas=(0.9, 0.99))
    return settings.model_copy(update={"recipes": recipes, "exams": exams, "optimizer": optimizer})


def _can_be_simulated(data: TrainingData) -> bool:
    """Whether a new model is asked for, on real scans of two contrasts of a simulated head."""
    has_units = any(each.intensity.window for each in data.transforms.values())
    is_known = len(data.domains) == 2 and {*data.domains} <= {*CONTRASTS}
    return is_known and not (data.start or data.sources.simulated or has_units)


def _as_begun(settings: TrainSettings, earlier: Checkpoint) -> TrainSettings:
    """A run of format 1 goes on with the values that it had, where a default may have changed."""
    recipe, old = f"recipes::{settings.recipe}", earlier.settings

    def then(item: str, names: Any) -> dict[str, Any]:
        own = [name for name in names if not settings.changes(f"{item}::{name}")]
        found = {name: old.get(f"{item}.{name}".replace("::", ".")) for name in own}
        return {name: value for name, value in found.items() if value is not None}

    chosen = settings.chosen.model_dump()
    former: dict[str, Any] = {
        "patches": replace(settings.patches, **then("patches", ("count", "size", "zoom_range"))),
        "recipes": {settings.recipe: type(settings.chosen)(**chosen | then(recipe, chosen))},
    }
    if then("optimizer", ["_target_"]) == {"_target_": "torch.optim.Adam"}:
        former["optimizer"] = partial(
            torch.optim.Adam, **getattr(settings.optimizer, "keywords", {})
        )
    if old.get("augmentation.transforms") == [] and not settings.changes("augmentation"):
        former["augmentation"] = Compose([])
    return settings.model_copy(update=former)


def _unused(settings: TrainSettings) -> list[str]:
    """The ids that the recipe has no use for."""
    for_exams = settings.recipe == EXAMS
    counted = set() if for_exams else {term.name for term in settings.terms}
    used = {
        "exams": for_exams,
        "registration": settings.chosen.registrations,
        "simulation": settings.exams.simulated if for_exams else settings.simulated,
        "lesions": settings.chosen.lesion_weight,
        **dict.fromkeys(OF_CYCLE if for_exams else (), False),
        **{f"{term.name}_loss": term.name in counted for term in settings.losses},
        **{f"recipes::{name}": name == settings.recipe for name in settings.recipes},
    }
    return [name for name, is_used in used.items() if not is_used]


def _check(settings: TrainSettings, data: TrainingData) -> None:
    recipe, name = settings.chosen, settings.recipe
    for key in settings.changes("generator", "preprocessing") if data.start else ():
        raise UserError(f"With --model, the {key} is the model's own. Leave out that setting.")
    if data.adapts_exams and name != EXAMS:
        raise UserError(
            f"The model has one generator for all directions, which the recipe {name} cannot "
            "train. Leave out --recipe, or start from --model shipped-2."
        )
    if settings.direction and not data.adapts_exams:
        raise UserError("--direction is for adapting a model like shipped. Leave it out.")
    for key in settings.changes(*_unused(settings)):
        logger.warning("The recipe %s has no use for the changes to %s.", name, key)
    if not settings.terms:
        raise UserError("Every loss has a weight of 0.")
    if recipe.registrations and not settings.registration:
        raise UserError("Pictures cannot be registered. Use a recipe without registrations.")
    if (recipe.colour_start or recipe.painting) and not data.sources.pictures:
        raise UserError("Scans have no colours to match. Leave colour_start and painting at 0.")

    has_pairs = bool(data.sources.paired or settings.simulated or name == EXAMS)
    if has_pairs and not any("target" in term.inputs for term in settings.terms):
        raise UserError(f"The recipe {name} uses no targets. Use anchored for those.")
    lacking = {} if recipe.uncertainty else {"errors": "it has no uncertainty"}
    if not (has_pairs or recipe.registrations):
        lacking |= dict.fromkeys(OF_TARGET, "targets take registrations, pairs or a simulation")
    terms = [term for term in settings.terms if term.name != "painting"]
    if name == EXAMS:  # its own losses lie in synthesis/losses.py
        terms = [term for term in settings.losses if term.weight]
        lacking |= dict.fromkeys(OF_ROUND_TRIP, "it has no single source, and no discriminator")
    for term in terms:
        for missing in (each for each in term.inputs if each in lacking):
            raise UserError(
                f"The loss {term.name} reads {missing}, which the recipe {name} does not make "
                f"here: {lacking[missing]}."
            )
