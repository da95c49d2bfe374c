"""What a bundle says about a training, checked and built, and the data that it names."""

import logging
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import torch
from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import nn

from ugac_med import shipped
from ugac_med.compute.hardware import Hardware
from ugac_med.compute.ranks import Ranks
from ugac_med.data.patches import RandomPatches
from ugac_med.data.picture_sources import find_picture_sources
from ugac_med.data.registration import Demons
from ugac_med.data.sources import Sources, find_sources, simulated_sources
from ugac_med.data.spec import folder_spec, read_spec
from ugac_med.engines.learner import Learner
from ugac_med.engines.objective import Objective
from ugac_med.engines.recipe import Recipe
from ugac_med.errors import UserError
from ugac_med.io.pictures.search import layout_folders
from ugac_med.moved import current_name
from ugac_med.store.blueprint import Blueprint, build, build_preprocessing
from ugac_med.transforms.preprocessing import Preprocessing
from ugac_med.validation import suggestion
from ugac_med.workflows.bundle import Bundle, flatten

logger = logging.getLogger(__name__)

# Items that are recorded in their resolved form instead.
RESOLVED_ITEMS = {"training", "recipes", "default_steps", "generator", "preprocessing"}


class Options(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    dataset_dir: Path | None
    output_dir: Path | None
    recipe: str
    max_steps: PositiveInt | None
    max_minutes: PositiveFloat | None
    seed: Annotated[int, Field(ge=0, lt=2**32)]
    device: str
    precision: str
    tracking_uri: str | None
    experiment: str
    averaging: Annotated[float, Field(ge=0, lt=1)]
    checkpoint_seconds: NonNegativeFloat
    reviews: PositiveInt
    memory_gb: NonNegativeFloat


class ScanOptions(BaseModel):
    data_spec: Path | None
    domains: Annotated[list[str], Field(min_length=2, max_length=2)]


@dataclass(frozen=True)
class Setup:
    """Make it with `Setup.of`.

    Attributes:
        preprocessing: by domain, as the model file records it.
        settings: all that decides the weights, apart from the data.
        path: the run's folder.
    """

    options: Options
    learner: Learner
    generator: Blueprint
    patches: RandomPatches
    demons: Demons
    sources: Sources
    preprocessing: dict[str, list[Blueprint]]
    transforms: dict[str, Preprocessing]
    settings: dict[str, Any]
    path: Path

    @classmethod
    def of(cls, bundle: Bundle, ranks: Ranks) -> "Setup":
        options = bundle.options(Options)
        learner = make_learner(bundle, options, ranks)
        patches, demons = bundle["patches"], bundle.get("registration")
        sources = _sources(bundle, options)
        if not (options.max_steps or options.max_minutes):
            kind = "simulated" if sources.simulated else "real"
            options.max_steps = bundle[f"default_steps::{kind}"]
        preprocessing = {d: _preprocessing(bundle, sources.intensity[d]) for d in sources.training}
        transforms = {domain: build_preprocessing(p) for domain, p in preprocessing.items()}
        configured = preprocessing
        if bundle.for_pictures:
            # Their levels follow from the data, whose own check names the file that changed.
            configured = {"both": _preprocessing(bundle, None)}
        elif any(each.intensity.window for each in transforms.values()):
            patches.gain = 0.0  # calibrated units have no gain to share with the other domain
        return cls(
            options,
            learner,
            bundle.blueprint("generator"),
            patches,
            demons,
            sources,
            preprocessing,
            transforms,
            _settings(bundle, options, learner.objective.recipe, configured),
            (options.output_dir or Path("runs", sources.name)).expanduser(),
        )


def make_learner(bundle: Bundle, options: Options, ranks: Ranks) -> Learner:
    recipes = list(bundle.parser["recipes"])
    if options.recipe not in recipes:
        hint = suggestion(options.recipe, recipes)
        raise UserError(f"Unknown recipe {options.recipe}{hint}. Use one of {', '.join(recipes)}.")
    recipe = bundle.options(Recipe, f"recipes::{options.recipe}")
    if recipe.anchored and bundle.for_pictures:
        raise UserError("Pictures cannot be registered. Use a recipe without registrations.")
    if recipe.colour_start and not bundle.for_pictures:
        raise UserError("Scans have no colours to match. Leave colour_start out of the recipe.")
    objective = Objective(
        recipe,
        bundle["augmentation"],
        bundle["structure_loss"],
        bundle.get("sharpness_loss"),
        Hardware.choose(options.device, options.precision),
    )
    generator, discriminator = (
        partial(build, bundle.blueprint(key), nn.Module) for key in ("generator", "discriminator")
    )
    optimizer = bundle["optimizer"]
    torch.manual_seed(options.seed)
    try:
        return Learner(generator, discriminator, optimizer, objective, options.averaging, ranks)
    except (TypeError, ValueError) as error:
        raise UserError(f"The setting optimizer is wrong: {error}.") from error


def _sources(bundle: Bundle, options: Options) -> Sources:
    root = options.dataset_dir and options.dataset_dir.expanduser()
    if bundle.for_pictures:
        return find_picture_sources(root)
    scans = bundle.options(ScanOptions)
    if scans.data_spec:
        return find_sources(read_spec(shipped.find(scans.data_spec), root))
    if root and layout_folders(root) and not any((root / d).exists() for d in scans.domains):
        raise UserError(
            f"{root} is laid out for pictures. Use bundles/pictures/train.json, "
            "or ugac-med train --medium pictures."
        )
    if root:
        return find_sources(folder_spec(root, scans.domains))
    logger.warning("No data was given: training on simulated heads. Such a model is for trials.")
    return simulated_sources()


def _preprocessing(bundle: Bundle, intensity: BaseModel | None) -> list[Blueprint]:
    """The bundle's transforms, with the intensity scaling that a data spec or the pictures set."""
    count = len(bundle.parser["preprocessing"])
    steps = [bundle.blueprint(f"preprocessing::{index}") for index in range(count)]
    changes = intensity.model_dump(mode="json") if intensity else {}
    scalings = (".ScaleIntensity", ".ScalePicture")
    return [s | changes if s["_target_"].endswith(scalings) else s for s in steps]


def _settings(
    bundle: Bundle, options: Options, recipe: Recipe, preprocessing: dict[str, list[Blueprint]]
) -> dict[str, Any]:
    """All that decides the weights. Where things lie does not, and paths may name patients."""
    chosen = options.model_dump(include={"recipe", "max_steps", "max_minutes", "seed", "averaging"})
    resolved = {
        "recipes": {options.recipe: recipe.model_dump(mode="json")},
        "generator": bundle.blueprint("generator"),
        "preprocessing": preprocessing,
    }
    named = {*Options.model_fields, *ScanOptions.model_fields}
    settings = chosen | flatten(resolved) | bundle.settings(RESOLVED_ITEMS | named)
    return {k: current_name(v) if k.endswith("_target_") else v for k, v in settings.items()}
