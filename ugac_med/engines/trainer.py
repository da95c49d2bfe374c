"""The training loop, as a MONAI trainer: when to register, step, review and save."""

import logging
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import Any

import torch
from ignite.engine import Engine, Events
from monai.engines import Trainer
from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from ugac_med.compute.hardware import Hardware
from ugac_med.compute.ranks import Ranks
from ugac_med.engines.dataset import TrainingData
from ugac_med.engines.method import Method
from ugac_med.engines.plan import Options, Plan
from ugac_med.engines.run import Run
from ugac_med.errors import UserError
from ugac_med.progress import pace

logger = logging.getLogger(__name__)

LOG_EVERY_STEPS = 50
BAR_FORMAT = "{desc} {percentage:3.0f}%|{bar}| {elapsed} spent, {remaining} left{postfix}"


class UgacTrainer(Trainer):
    """The budget says how long it trains. An epoch is the stretch from one review to the next.

    A step's output is a list of one dict: `loss`, and each figure by its name in MLflow.
    While it runs, `network` holds the generators, and `optimizer` is theirs.

    Args:
        settings: the config as written, for the checkpoint and MLflow.
        options: the fields of `Options`.
    """

    def __init__(
        self,
        max_epochs: int,
        dataset: TrainingData,
        method: Method,
        inferer: Callable,
        settings: dict[str, Any],
        train_handlers: Sequence | None = None,
        **options: Any,
    ) -> None:
        if not isinstance(dataset, TrainingData):
            raise UserError(
                "train::dataset must be a TrainingData. Say where its scans are instead."
            )
        chosen = Options(reviews=max_epochs, **options)
        hardware = Hardware.choose(chosen.device, chosen.precision)
        super().__init__(hardware.device, chosen.reviews, count(), decollate=False)
        self.logger.disabled = True  # Ignite would repeat each error that passes through it
        self.plan = Plan(chosen, dataset, method, inferer, settings, hardware)
        self._interrupted = threading.Event()
        self.add_event_handler(Events.ITERATION_STARTED, self._renew_anchors_if_due)
        self.add_event_handler(Events.ITERATION_COMPLETED, self._after_step)
        self.add_event_handler(Events.EPOCH_COMPLETED, self._review)
        self._register_handlers(train_handlers or ())

    def run(self, started: float | None = None) -> None:  # type: ignore[override]
        """Train, or resume. Raises KeyboardInterrupt, after saving, if it was asked to stop.

        `started` is when the budget began, on the monotonic clock.
        """
        with (
            Ranks.join() as ranks,
            logging_redirect_tqdm(),
            _explaining_full_gpu(self.plan.method.patches.count),
            self.plan.open(ranks, started or time.monotonic()) as run,
        ):
            if run:
                self._train(run)

    def _train(self, run: Run) -> None:
        self._run, learner = run, run.learner
        self.network, self.optimizer = learner.generators, learner.generator_optimizer
        self._agree()
        self.state.iteration, self.state.epoch = run.checkpoint.step, self._epochs_due()
        bar = {"bar_format": BAR_FORMAT, "smoothing": 0, **pace()}
        self._bar = tqdm(desc="Training", total=1.0, initial=self.progress, **bar)
        with self._bar, _catching_stop_signals(self._interrupted):
            run.save()
            if self.progress < 1 or not run.checkpoint.step:
                super().run()
            if self._stop and self.progress < 1:
                logger.info(
                    "Saved at step %d. The same command again resumes.", run.checkpoint.step
                )
                raise KeyboardInterrupt
            run.finish()

    def _iteration(self, engine: Engine, _: int) -> list[dict]:  # type: ignore[override]
        return [{}] if self._stop and self.should_terminate else [self._run.step(self.progress)]

    def _agree(self) -> None:
        """Each rank has a clock and signals of its own, but all must take the same turns."""
        run = self._run
        self.progress, self._stop, self._save_due = run.folder.ranks.greatest(
            run.budget.progress(run.checkpoint.step), self._interrupted.is_set(), self._is_stale()
        )

    def _is_stale(self) -> bool:
        return time.monotonic() - self._run.saved_at >= self.plan.options.checkpoint_seconds

    def _epochs_due(self) -> int:
        return min(int(self.progress * self.state.max_epochs), self.state.max_epochs - 1)

    def _renew_anchors_if_due(self) -> None:
        run = self._run
        if (number := run.round_due(self.progress)) is None:
            return

        def go_on() -> bool:
            if self._is_stale():
                run.save()  # for the time spent
            return not self._interrupted.is_set()

        made = run.register(number, go_on)
        self._agree()
        if self._stop:  # then the round is not done
            run.save()
            self.terminate()
        else:
            run.adopt(number, made)

    def _after_step(self) -> None:
        self._agree()
        run, step = self._run, self._run.checkpoint.step
        self._bar.set_postfix_str(f"step {step}", refresh=False)
        self._bar.update(min(self.progress, 1.0) - self._bar.n)
        if step % LOG_EVERY_STEPS == 0:
            run.check_finite()
            if run.monitor:
                run.monitor.log_means(step)
        if self.progress >= 1 or self._epochs_due() >= self.state.epoch:
            self.terminate_epoch()
        elif self._stop:
            run.save()
            self.terminate()
        elif self._save_due:
            run.save()

    def _review(self) -> None:
        if self.progress >= 1:
            self.terminate()
        elif self._run.checkpoint.step >= LOG_EVERY_STEPS:
            scores = self._run.review(self.progress)
            self.state.metrics |= {f"{d}/{k}": v for d in scores for k, v in scores[d].items()}
            self._run.save()  # with the best weights so far
        self.state.epoch = max(self.state.epoch, self._epochs_due())


@contextmanager
def _explaining_full_gpu(patches: int) -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise UserError(
            f"The GPU ran out of memory. Lower --patches::count (now {patches}), --patches::size "
            "or --memory_gb, and start again with another --output_dir."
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
