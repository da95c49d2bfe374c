"""From a training's choices to a run that is ready for its next step."""

import hashlib
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path
from typing import Annotated, Any

import torch
from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import nn

from ugac_med.compute.hardware import Hardware
from ugac_med.compute.ranks import Ranks
from ugac_med.data.cohort import Cohort, load_cohort
from ugac_med.direction import Direction
from ugac_med.engines.augmenter import Augmenter
from ugac_med.engines.budget import Budget
from ugac_med.engines.checkpoint import Checkpoint
from ugac_med.engines.colour_start import start_from_colours
from ugac_med.engines.dataset import TrainingData
from ugac_med.engines.folder import RunFolder
from ugac_med.engines.learner import Learner
from ugac_med.engines.method import Method
from ugac_med.engines.monitor import Monitor
from ugac_med.engines.objective import Objective
from ugac_med.engines.run import Run
from ugac_med.engines.start import first_generators, first_model
from ugac_med.errors import UserError
from ugac_med.store.blueprint import build
from ugac_med.store.calibration import Calibration
from ugac_med.store.exported import sha256_of
from ugac_med.store.model_file import FILE_NAME, Model
from ugac_med.store.versions import versions
from ugac_med.targets.anchors import Anchors
from ugac_med.targets.feed import Feed
from ugac_med.targets.pairs import Pairs
from ugac_med.tracking import Tracker
from ugac_med.validation import flatten, suggestion

logger = logging.getLogger(__name__)


class Options(BaseModel):
    """Each is the item of that name in train.json."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, arbitrary_types_allowed=True)

    output_dir: Path | None
    max_steps: PositiveInt | None
    max_minutes: PositiveFloat | None
    default_steps: dict[str, PositiveInt]
    adapting_minutes: PositiveFloat
    seed: Annotated[int, Field(ge=0, lt=2**32)]
    device: str | torch.device
    precision: str
    tracking_uri: str | None
    experiment: str
    checkpoint_seconds: NonNegativeFloat
    reviews: PositiveInt
    memory_gb: NonNegativeFloat


@dataclass(frozen=True)
class Plan:
    options: Options
    data: TrainingData
    method: Method
    inferer: Callable
    written: dict[str, Any]
    hardware: Hardware

    @property
    def path(self) -> Path:
        return (self.options.output_dir or Path("runs", self.data.name)).expanduser()

    @contextmanager
    def open(self, ranks: Ranks, started: float) -> Iterator[Run | None]:
        """Holds the folder and the MLflow run. Gives None if the training is finished already."""
        model, directions = first_model(self.data, self.method)
        learner = self.learner(model, directions, ranks)
        feed = self.feed(learner)
        folder = RunFolder(self.path, self._settings(model), self.options.memory_gb * 1e9, ranks)
        with folder.claim():
            cohort = load_cohort(
                self.data.sources, self.data.transforms, folder.scans(model.preprocessing), ranks
            )
            checkpoint = folder.checkpoint(cohort.digests)
            if checkpoint.finished and folder.has_whole_model():
                logger.info("The run in %s is finished, and is left alone.", self.path)
                yield None
            else:
                model = replace(model, training=model.training | self._facts(cohort))
                budget = Budget(*self._limits(), started - checkpoint.elapsed)
                pairs = Pairs(cohort.paired, folder.pairs, ranks)
                feed.prepare(
                    cohort.samples(self.data.domains[0])[0].spacing[0], model.by_white_matter
                )
                with ExitStack() as stack:
                    stack.callback(feed.empty)
                    monitor = None
                    with ranks.failing_together():
                        if ranks.first:
                            tracker = stack.enter_context(self._tracking(model, checkpoint, ranks))
                            seen_by = (tracker, self.inferer, self.hardware, self.path / "pictures")
                            monitor = Monitor(cohort, model, directions, *seen_by)
                    targets = (cohort, pairs, self.anchors(cohort, folder), feed)
                    run = Run(
                        folder,
                        self.options.seed,
                        budget,
                        checkpoint,
                        model,
                        learner,
                        *targets,
                        self.inferer,
                        monitor,
                    )
                    run.begin()
                    if model.for_pictures and not checkpoint.learner:
                        checkpoint.label_colours = start_from_colours(
                            learner, feed, self.options.seed, ranks, untrained=not model.weights
                        )
                    feed.paint(checkpoint.label_colours)
                    yield run
                self._close(checkpoint, directions, ranks)
            folder.remove_caches()

    def learner(self, model: Model, directions: Sequence[Direction], ranks: Ranks) -> Learner:
        method, domains = self.method, self.data.domains
        objective = Objective(
            method.recipe, method.terms, Augmenter(method.augmentation), domains, self.hardware
        )
        torch.manual_seed(self.options.seed)
        generators = first_generators(model, directions, method.recipe.shared)
        discriminators = nn.ModuleList(build(method.discriminator, nn.Module) for _ in domains)
        try:
            return Learner(
                generators,
                discriminators,
                method.optimizer,
                objective,
                method.averaging,
                ranks,
                bool(method.patches.emphasis),
            )
        except (TypeError, ValueError) as error:
            raise UserError(f"The setting optimizer is wrong: {error}.") from error

    def feed(self, learner: Learner) -> Feed:
        method, recipe, patches = self.method, self.method.recipe, self.method.patches
        simulation = method.simulation if method.targets.simulation.share else None
        has_targets = recipe.anchored or self.data.sources.paired or simulation
        needs_targets = any("target" in t.inputs for t in method.terms if t.name != "painting")
        if needs_targets and not has_targets:
            raise UserError(
                "The recipe's losses need targets: registrations, pairs or a simulation."
            )
        if (self.data.sources.paired or simulation) and not needs_targets:
            raise UserError(
                f"The recipe {method.recipe_name} uses no targets. Use anchored for those."
            )
        if (
            any(each.intensity.window for each in self.data.transforms.values())
            and not self.data.sources.pictures
        ):
            patches = replace(
                patches, gain=0.0
            )  # calibrated units share no gain with another domain
        lesions = method.lesions if recipe.lesion_weight else None
        generators = learner.generators
        trained = list(map(str, generators.directions))
        for name in patches.emphasis.keys() - trained:
            raise UserError(
                f"patches::emphasis names {name}, which is not trained{suggestion(name, trained)}."
            )
        return Feed(
            generators.directions,
            patches,
            method.targets,
            simulation,
            lesions,
            recipe.lesion_weight,
            generators[0],
            self.hardware.device,
        )

    def anchors(self, cohort: Cohort, folder: RunFolder) -> Anchors:
        """Between two domains that both have unpaired scans, or that have no true pair."""
        between = [
            both
            for both in combinations(self.data.domains, 2)
            if all(cohort.unpaired[domain] for domain in both)
            or not any(person.keys() >= {*both} for person in cohort.paired)
        ]
        return Anchors(
            cohort,
            between,
            self.method.registration,
            folder.anchors,
            self.options.seed,
            folder.ranks,
            self.method.recipe.keeps_disease,
        )

    def _limits(self) -> tuple[int | None, float | None]:
        """In steps and in minutes."""
        options = self.options
        if options.max_steps or options.max_minutes:
            return options.max_steps, options.max_minutes
        if self.data.start:
            return None, options.adapting_minutes
        return options.default_steps["simulated" if self.data.sources.simulated else "real"], None

    def _settings(self, model: Model) -> dict[str, Any]:
        """All that decides the weights. Where things lie does not, and paths may name patients."""
        method, (steps, minutes) = self.method, self._limits()
        resolved = {
            "recipe": method.recipe_name,
            "recipes": {method.recipe_name: method.recipe.model_dump(mode="json")},
            "max_steps": steps,
            "max_minutes": minutes,
            "seed": self.options.seed,
            "averaging": method.averaging,
            "generator": model.generator,
            "preprocessing": self.data.configured,
        }
        if self.data.start:
            resolved["model"] = self.data.start.identity["sha256"]
        if method.simulation and method.targets.simulation.share:
            resolved["targets"] = method.targets.model_dump()
            resolved["label_maps"] = _digest_of(method.simulation.label_maps)
        return self.written | flatten(resolved)

    def _facts(self, cohort: Cohort) -> dict[str, Any]:
        facts = {
            "seed": self.options.seed,
            "scans": {d: len(s) for d, s in cohort.unpaired.items()},
        }
        facts |= {"pairs": len(cohort.paired)} if cohort.paired else {}
        return facts | {"data_fingerprint": cohort.fingerprint, "versions": versions()}

    @contextmanager
    def _tracking(self, model: Model, checkpoint: Checkpoint, ranks: Ranks) -> Iterator[Tracker]:
        options, facts = self.options, model.training
        data = (
            "pictures"
            if model.for_pictures
            else f"{'simulated' if model.simulated else 'real'} scans"
        )
        name = f"{self.method.recipe_name} on {data}"
        paired = f" and {facts['pairs']} people's pairs" if "pairs" in facts else ""
        using = f"{self.hardware}, in {ranks.count} ranks" if ranks.count > 1 else self.hardware
        logger.info("Training %s %s%s, with %s.", name, facts["scans"], paired, using)
        used = {
            k: v
            for k, v in checkpoint.settings.items()
            if k.split(".")[0] not in self.method.unused
        }
        with Tracker.open(
            options.tracking_uri, options.experiment, name, checkpoint.run_id
        ) as tracker:
            tracker.params(used | {"data.simulated": model.simulated})
            for key, value in flatten(
                facts | {"hardware": self.hardware, "ranks": ranks.count}
            ).items():
                tracker.tag(key, str(value))
            tracker.params({"data.fingerprint": facts["data_fingerprint"]})
            yield tracker

    def _close(self, checkpoint: Checkpoint, directions: Sequence[Direction], ranks: Ranks) -> None:
        file, start = self.path / FILE_NAME, self.data.start
        fitted = start.calibration.directions if start and ranks.first else {}
        if kept := {
            name: own for name, own in fitted.items() if Direction.parse(name) not in directions
        }:
            Calibration(model_sha256=sha256_of(file), directions=kept).save(file)
        logger.info("Finished after %d steps. The model is %s.", checkpoint.step, file)
        if run_id := checkpoint.run_id:
            logger.info(
                "Its MLflow run is %s, in the experiment %s.", run_id, self.options.experiment
            )


def _digest_of(folder: str | None) -> str | None:
    files = sorted(Path(folder).expanduser().rglob("*")) if folder else []
    digests = "".join(sha256_of(file) for file in files if file.is_file())
    return hashlib.sha256(digests.encode()).hexdigest() if folder else None
