"""A training put together from its settings, and run as a MONAI trainer."""

import logging
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from itertools import count
from typing import Any

import torch
from ignite.engine import Engine, Events
from monai.engines import Trainer
from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from ugac_med.compute.hardware import Hardware
from ugac_med.compute.ranks import Ranks
from ugac_med.data.cohort import Cohort, load_cohort
from ugac_med.engines.checkpoint import Checkpoint
from ugac_med.engines.choices import record_of, with_defaults
from ugac_med.engines.colour_start import start_from_colours
from ugac_med.engines.cycle import CycleStep
from ugac_med.engines.cycle_examples import CycleExamples
from ugac_med.engines.cycle_monitor import CycleMonitor
from ugac_med.engines.dataset import TrainingData
from ugac_med.engines.exam_examples import ExamExamples
from ugac_med.engines.exam_monitor import ExamMonitor
from ugac_med.engines.exam_step import ExamStep
from ugac_med.engines.folder import RunFolder
from ugac_med.engines.loop import Loop
from ugac_med.engines.start import first_model
from ugac_med.engines.step import Step
from ugac_med.errors import UserError
from ugac_med.progress import pace
from ugac_med.store.calibration import Calibration
from ugac_med.store.exported import sha256_of
from ugac_med.store.model_file import FILE_NAME, Model, digest_of
from ugac_med.store.versions import versions
from ugac_med.tracking import Tracker
from ugac_med.validation import flatten

logger = logging.getLogger(__name__)

BAR_FORMAT = "{desc} {percentage:3.0f}%|{bar}| {elapsed} spent, {remaining} left{postfix}"
# The step, the examples and the monitor of each kind of model.
OF_CYCLES: tuple[Any, ...] = (CycleStep, CycleExamples, CycleMonitor)
OF_EXAMS: tuple[Any, ...] = (ExamStep, ExamExamples, ExamMonitor)


class UgacTrainer(Trainer):
    """It gives MONAI's handlers the loop's steps, and an epoch from each review to the next.

    A step's output is a list of one dict: `loss`, and each figure by its name in MLflow.
    While it runs, `network` holds the generators, and `optimizer` is theirs.
    """

    def __init__(self, dataset: TrainingData, max_epochs: int | None = None) -> None:
        if not isinstance(dataset, TrainingData):
            raise UserError(
                "train::dataset must be a TrainingData. Say where its scans are instead."
            )
        settings = dataset.settings
        self.dataset, self.hardware = dataset, Hardware.choose(settings.device, settings.precision)
        reviews = max_epochs or settings.reviews
        dataset.settings = settings.model_copy(update={"reviews": reviews})
        super().__init__(self.hardware.device, reviews, count(), decollate=False)
        self.logger.disabled = True  # Ignite would repeat each error that passes through it
        self.add_event_handler(Events.EPOCH_COMPLETED, self._after_epoch)
        self._register_handlers(settings.handlers)

    def run(self) -> None:  # type: ignore[override]
        """Train, or resume. Raises KeyboardInterrupt, after saving, if it was asked to stop."""
        with (
            Ranks.join() as ranks,
            logging_redirect_tqdm(),
            _explaining_full_gpu(),
            open_loop(self.dataset, self.hardware, ranks) as loop,
        ):
            if not loop:
                return
            self._loop = loop
            self.network, self.optimizer = loop.step.generators, loop.step.optimizer
            self.state.iteration, self.state.epoch = loop.state.step, loop.epoch
            bar = {"bar_format": BAR_FORMAT, "smoothing": 0, **pace()}
            self._bar = tqdm(desc="Training", total=1.0, initial=loop.progress, **bar)
            with self._bar, _catching_stop_signals(loop.interrupted):
                if not (loop.is_over and loop.state.step):
                    super().run()
                loop.finish()

    def _iteration(self, engine: Engine, _: int) -> list[dict]:  # type: ignore[override]
        loop = self._loop
        figures = loop.advance()
        self._bar.set_postfix_str(f"step {loop.state.step}", refresh=False)
        self._bar.update(loop.progress - self._bar.n)
        if loop.is_over or loop.epoch >= self.state.epoch:
            self.terminate_epoch()
        return [figures]

    def _after_epoch(self) -> None:
        for name, scores in self._loop.scores.items():
            self.state.metrics |= {f"{name}/{key}": value for key, value in scores.items()}
        self.state.epoch = max(self.state.epoch, self._loop.epoch)
        if self._loop.is_over:
            self.terminate()


@contextmanager
def open_loop(data: TrainingData, hardware: Hardware, ranks: Ranks) -> Iterator[Loop | None]:
    """Holds the run's folder and its MLflow run. Gives None if the training is finished already."""
    data = with_defaults(data)
    settings, model = data.settings, first_model(data)
    make_step, make_examples, make_monitor = OF_EXAMS if model.reads_exams else OF_CYCLES
    torch.manual_seed(settings.seed)
    step = make_step(model, data, hardware, ranks)
    folder = RunFolder(data.folder, record_of(data, model), ranks)
    with folder.claim():
        cohort = load_cohort(
            data.sources, data.transforms, folder.scans(model.preprocessing), ranks
        )
        state = folder.checkpoint(cohort.digests)
        if state.finished and folder.has_whole_model():
            logger.info("The run in %s is finished, and is left alone.", folder.path)
            yield None
        else:
            model = _having_seen(model, cohort, settings.seed)
            for name, stored in state.learner.items():
                step.parts[name].load_state_dict(stored)
            with ExitStack() as stack:
                examples = make_examples(step, model, cohort, folder, state)
                stack.enter_context(closing(examples))
                monitor = None
                with ranks.failing_together():
                    if ranks.first:
                        tracker = stack.enter_context(_tracking(model, step, state, ranks))
                        monitor = make_monitor(examples, tracker)
                if model.for_pictures and not state.learner:
                    state.label_colours = start_from_colours(step, examples, ranks)
                yield Loop(examples, step, model, state, folder, monitor)
            if ranks.first:
                _keep_calibration(data)
            _say_finished(state, data)
        folder.remove_caches()


def _having_seen(model: Model, cohort: Cohort, seed: int) -> Model:
    facts = {"seed": seed, "scans": {domain: len(own) for domain, own in cohort.unpaired.items()}}
    facts |= {"pairs": len(cohort.paired)} if cohort.paired else {}
    facts |= {"data_fingerprint": cohort.fingerprint, "versions": versions()}
    seen = sorted({*model.fingerprints, *cohort.fingerprints})
    return replace(model, training=model.training | facts, fingerprints=seen)


@contextmanager
def _tracking(model: Model, step: Step, state: Checkpoint, ranks: Ranks) -> Iterator[Tracker]:
    settings, facts = step.settings, model.training
    scans = "simulated scans" if model.simulated else "real scans"
    name = f"{settings.recipe} on {'pictures' if model.for_pictures else scans}"
    counts = [f"{count} {domain}" for domain, count in facts["scans"].items() if count]
    counts += [f"{facts['pairs']} people's pairs"] if "pairs" in facts else []
    using = f"{step.hardware}, in {ranks.count} ranks" if ranks.count > 1 else step.hardware
    logger.info("Training %s (%s), with %s.", name, ", ".join(counts), using)
    with Tracker.open(settings.tracking_uri, settings.experiment, name, state.run_id) as tracker:
        about = {"data.simulated": model.simulated, "data.fingerprint": facts["data_fingerprint"]}
        tracker.params(state.settings | about)
        for key, value in flatten(
            facts | {"hardware": step.hardware, "ranks": ranks.count}
        ).items():
            tracker.tag(key, str(value))
        yield tracker


def _keep_calibration(data: TrainingData) -> None:
    """Of the starting model's directions that have not changed."""
    if not (data.start and (fitted := data.start.calibration.directions)):
        return
    file = data.folder / FILE_NAME
    models = data.start.model, Model.load(file)
    kept = {
        name: correction
        for name, correction in fitted.items()
        if name in models[1].directions
        and len({digest_of(model.weights_of(name)) for model in models}) == 1
    }
    if kept:
        Calibration(model_sha256=sha256_of(file), directions=kept).save(file)


def _say_finished(state: Checkpoint, data: TrainingData) -> None:
    logger.info("Finished after %d steps. The model is %s.", state.step, data.folder / FILE_NAME)
    if state.run_id:
        experiment = data.settings.experiment
        logger.info("Its MLflow run is %s, in the experiment %s.", state.run_id, experiment)


@contextmanager
def _explaining_full_gpu() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise UserError(
            "The GPU ran out of memory. Lower --patches::count, --patches::size or --memory_gb, "
            "and start again with another --output_dir."
        ) from error


@contextmanager
def _catching_stop_signals(asked: threading.Event) -> Iterator[None]:
    """Ctrl-C and a scheduler's SIGTERM wait for the step to end: half of one cannot be saved."""
    in_main = threading.current_thread() is threading.main_thread()
    signals = (signal.SIGINT, signal.SIGTERM) if in_main else ()
    before = {each: signal.signal(each, lambda *_: asked.set()) for each in signals}
    try:
        yield
    finally:
        for each, handler in before.items():
            signal.signal(each, handler)
