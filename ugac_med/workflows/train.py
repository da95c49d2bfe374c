"""Run a training, or resume it."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tqdm.contrib.logging import logging_redirect_tqdm

from ugac_med.compute.hardware import Hardware
from ugac_med.compute.ranks import Ranks
from ugac_med.data.cohort import Cohort, load_cohort
from ugac_med.engines.budget import Budget
from ugac_med.engines.checkpoint import Checkpoint
from ugac_med.engines.folder import RunFolder
from ugac_med.engines.monitor import Monitor
from ugac_med.engines.trainer import Run, UgacTrainer
from ugac_med.networks.grey import keep_grey
from ugac_med.store.model_file import FILE_NAME, Model
from ugac_med.store.versions import versions
from ugac_med.targets.anchors import Anchors
from ugac_med.tracking import Tracker
from ugac_med.workflows.bundle import PICTURES, Bundle, flatten
from ugac_med.workflows.training_setup import Options, Setup

logger = logging.getLogger(__name__)


def train(bundle: Bundle, started: float) -> Path:
    """Gives the run's folder. `started` is when the command began, on the monotonic clock."""
    with Ranks.join() as ranks, logging_redirect_tqdm():
        setup = Setup.of(bundle, ranks)
        folder = RunFolder(setup.path, setup.settings, setup.options.memory_gb * 1e9, ranks)
        with folder.claim():
            cache = folder.scans(setup.preprocessing)
            cohort = load_cohort(setup.sources, setup.transforms, cache, ranks)
            checkpoint = folder.checkpoint(cohort.digests)
            if checkpoint.finished and (setup.path / FILE_NAME).exists():
                logger.info("The run in %s is finished, and is left alone.", setup.path)
            else:
                _run(setup, folder, cohort, checkpoint, started)
            folder.remove_caches()
    return setup.path


def _run(
    setup: Setup, folder: RunFolder, cohort: Cohort, checkpoint: Checkpoint, started: float
) -> None:
    options, learner, ranks = setup.options, setup.learner, folder.ranks
    model, hardware = _untrained_model(setup, cohort), learner.objective.hardware
    for index, generator in enumerate(learner.generators):
        if model.gives_grey(index):
            keep_grey(generator)
    budget = Budget(options.max_steps, options.max_minutes, started - checkpoint.elapsed)
    run = Run(
        folder.path, options.seed, budget, model, options.checkpoint_seconds, options.reviews, ranks
    )
    anchors = Anchors(cohort, setup.demons, folder.anchors, options.seed, ranks)
    with ExitStack() as stack:
        monitor = None
        with ranks.failing_together():
            if ranks.first:
                tracker = stack.enter_context(_tracking(options, run, checkpoint, hardware))
                monitor = Monitor(cohort, model, tracker, hardware, folder.path / "pictures")
        trainer = UgacTrainer(run, checkpoint, learner, cohort, setup.patches, anchors, monitor)
        try:
            trainer.run()
        except KeyboardInterrupt:
            logger.info("Saved at step %d. The same command again resumes.", checkpoint.step)
            raise
    logger.info(
        "Finished after %d steps. The model is %s.", checkpoint.step, run.folder / FILE_NAME
    )
    if run_id := checkpoint.run_id:
        logger.info("Its MLflow run is %s, in the experiment %s.", run_id, options.experiment)


def _untrained_model(setup: Setup, cohort: Cohort) -> Model:
    return Model(
        domains=list(cohort.domains),
        generator=setup.generator,
        preprocessing=list(setup.preprocessing.values()),
        weights=[],
        uncertainty=setup.learner.objective.recipe.uncertainty,
        simulated=cohort.simulated,
        training={
            "recipe": setup.options.recipe,
            "seed": setup.options.seed,
            "scans": dict(zip(cohort.domains, map(len, cohort.heads), strict=True)),
            "data_fingerprint": cohort.fingerprint,
            "versions": versions(),
        },
    )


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
