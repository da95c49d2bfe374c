"""Put a training together from its bundle, and run or resume it."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import torch
from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import nn
from tqdm.contrib.logging import logging_redirect_tqdm

from ugac_med.data.cohort import Cohort, load_cohort
from ugac_med.data.picture_sources import find_picture_sources
from ugac_med.data.sources import Sources, find_sources, simulated_sources
from ugac_med.data.spec import folder_spec, read_spec
from ugac_med.errors import UserError
from ugac_med.inference.blueprint import Blueprint, build, build_preprocessing
from ugac_med.inference.model_file import FILE_NAME, Model
from ugac_med.inference.translator import versions
from ugac_med.io.picture_search import layout_folders
from ugac_med.model.grey import keep_grey
from ugac_med.model.hardware import Hardware
from ugac_med.model.ranks import Ranks
from ugac_med.training.anchors import Anchors
from ugac_med.training.budget import Budget
from ugac_med.training.checkpoint import Checkpoint
from ugac_med.training.folder import RunFolder
from ugac_med.training.learner import Learner
from ugac_med.training.monitor import Monitor
from ugac_med.training.objective import Objective
from ugac_med.training.recipe import Recipe
from ugac_med.training.tracking import Tracker
from ugac_med.training.trainer import Run, UgacTrainer
from ugac_med.validation import suggestion
from ugac_med.workflows.bundle import PICTURES, Bundle, flatten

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


def train(bundle: Bundle, started: float) -> Path:
    """Gives the run's folder. `started` is when the command began, on the monotonic clock."""
    with Ranks.join() as ranks, logging_redirect_tqdm():
        return _train(bundle, started, ranks)


def _train(bundle: Bundle, started: float, ranks: Ranks) -> Path:
    options = bundle.options(Options)
    learner = make_learner(bundle, options, ranks)
    patches, demons = bundle["patches"], bundle.get("registration")
    sources = _sources(bundle, options)
    kind = "simulated" if sources.simulated else "real"
    default_name = "simulated" if sources.simulated else "".join(sources.training)
    default_name = PICTURES if sources.pictures else default_name
    path = (options.output_dir or Path("runs", default_name)).expanduser()
    if not (options.max_steps or options.max_minutes):
        options.max_steps = bundle[f"default_steps::{kind}"]
    preprocessing = {d: _preprocessing(bundle, sources.intensity[d]) for d in sources.training}
    # The levels of pictures follow from the data, whose own check names the file that changed.
    configured = {"both": _preprocessing(bundle, None)} if sources.pictures else preprocessing
    settings = _settings(bundle, options, learner.objective.recipe, configured)
    folder = RunFolder(path, settings, options.memory_gb * 1e9, ranks)

    with folder.claim():
        transforms = {domain: build_preprocessing(p) for domain, p in preprocessing.items()}
        if not sources.pictures and any(each.intensity.window for each in transforms.values()):
            patches.gain = 0.0  # calibrated units have no gain to share with the other domain
        cohort = load_cohort(sources, transforms, folder.scans(preprocessing), ranks)
        checkpoint = folder.checkpoint(cohort.digests)
        if checkpoint.finished and (path / FILE_NAME).exists():
            logger.info("The run in %s is finished, and is left alone.", path)
            folder.remove_caches()
            return path
        model = Model(
            domains=list(cohort.domains),
            generator=bundle.blueprint("generator"),
            preprocessing=list(preprocessing.values()),
            weights=[],
            uncertainty=learner.objective.recipe.uncertainty,
            simulated=cohort.simulated,
            training=_description(options, cohort),
        )
        for index, generator in enumerate(learner.generators):
            if model.gives_grey(index):
                keep_grey(generator)
        budget = Budget(options.max_steps, options.max_minutes, started - checkpoint.elapsed)
        saving = (options.checkpoint_seconds, options.reviews)
        run = Run(path, options.seed, budget, model, *saving, ranks)
        anchors = Anchors(cohort, demons, folder.anchors, options.seed, ranks)
        hardware = learner.objective.hardware
        with ExitStack() as stack:
            monitor = None
            with ranks.failing_together():
                if ranks.first:
                    tracker = stack.enter_context(_tracking(options, run, checkpoint, hardware))
                    monitor = Monitor(cohort, model, tracker, hardware, path / "pictures")
            try:
                UgacTrainer(run, checkpoint, learner, cohort, patches, anchors, monitor).run()
            except KeyboardInterrupt:
                logger.info("Saved at step %d. The same command again resumes.", checkpoint.step)
                raise
        folder.remove_caches()
    logger.info("Finished after %d steps. The model is %s.", checkpoint.step, path / FILE_NAME)
    if run_id := checkpoint.run_id:
        logger.info("Its MLflow run is %s, in the experiment %s.", run_id, options.experiment)
    return path


@contextmanager
def _tracking(
    options: Options, run: Run, checkpoint: Checkpoint, hardware: Hardware
) -> Iterator[Tracker]:
    model, ranks = run.model, run.ranks.count
    scans = "simulated scans" if model.simulated else "real scans"
    name = f"{options.recipe} on {PICTURES if model.for_pictures else scans}"
    using = f"{hardware}, in {ranks} ranks" if ranks > 1 else hardware
    logger.info("Training %s %s, with %s.", name, model.training["scans"], using)
    with Tracker.open(options.tracking_uri, options.experiment, name, checkpoint.run_id) as tracker:
        tracker.params(checkpoint.settings | {"data.simulated": model.simulated})
        for key, value in flatten(model.training | {"hardware": hardware, "ranks": ranks}).items():
            tracker.tag(key, str(value))
        tracker.params({"data.fingerprint": model.training["data_fingerprint"]})
        yield tracker


def make_learner(bundle: Bundle, options: Options, ranks: Ranks) -> Learner:
    recipes = list(bundle.parser["recipes"])
    if options.recipe not in recipes:
        hint = suggestion(options.recipe, recipes)
        raise UserError(f"Unknown recipe {options.recipe}{hint}. Use one of {', '.join(recipes)}.")
    recipe = bundle.options(Recipe, f"recipes::{options.recipe}")
    if recipe.anchored and bundle.for_pictures:
        raise UserError("Pictures cannot be registered. Use a recipe without registrations.")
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
        return find_sources(read_spec(scans.data_spec.expanduser(), root))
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
    return chosen | flatten(resolved) | bundle.settings(RESOLVED_ITEMS | named)


def _description(options: Options, cohort: Cohort) -> dict[str, Any]:
    return {
        "recipe": options.recipe,
        "seed": options.seed,
        "scans": dict(zip(cohort.domains, map(len, cohort.heads), strict=True)),
        "data_fingerprint": cohort.fingerprint,
        "versions": versions(),
    }
