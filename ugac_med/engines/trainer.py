"""The training loop: when to register, step, report and save."""

import signal
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

import numpy as np
import torch
from ignite.engine import Engine, Events
from monai.engines import Trainer
from torch import Tensor
from tqdm import tqdm

from ugac_med.compute.ranks import Ranks
from ugac_med.data.cache import OnDemand
from ugac_med.data.cohort import Cohort
from ugac_med.data.patches import Example, Patches, RandomPatches
from ugac_med.engines.budget import Budget
from ugac_med.engines.checkpoint import Checkpoint
from ugac_med.engines.colour_start import start_from_colours
from ugac_med.engines.learner import Learner
from ugac_med.engines.monitor import Monitor
from ugac_med.engines.ranges import signals_seen
from ugac_med.errors import UserError
from ugac_med.inferers.slices import SliceInferer, neighbours_of
from ugac_med.progress import pace
from ugac_med.store.model_file import FILE_NAME, Model
from ugac_med.targets.anchors import Anchors

LOG_EVERY_STEPS = 50
ROUND_SHARE = 0.12  # the most that one round may take of a budget in minutes
JUDGE_FROM = 0.25  # earlier than this, every training looks like a failure
BAR_FORMAT = "{desc} {percentage:3.0f}%|{bar}| {elapsed} spent, {remaining} left{postfix}"


@dataclass(frozen=True)
class Run:
    """A training's folder and plan. `model` is what it writes, but for the weights."""

    folder: Path
    seed: int
    budget: Budget
    model: Model
    checkpoint_seconds: float
    reviews: int
    ranks: Ranks


class UgacTrainer(Trainer):
    """One endless epoch of step numbers, which ends with the budget.

    A step's random numbers follow from the seed and its number, so a resumed run repeats nothing.
    The ranks go in step, and only the first has a monitor and writes.
    """

    def __init__(
        self,
        run: Run,
        checkpoint: Checkpoint,
        learner: Learner,
        cohort: Cohort,
        patches: RandomPatches,
        anchors: Anchors,
        monitor: Monitor | None,
    ) -> None:
        self.hardware, self.recipe = learner.objective.hardware, learner.objective.recipe
        steps = count(checkpoint.step)
        super().__init__(self.hardware.device, 1, steps, epoch_length=sys.maxsize, decollate=False)
        self.logger.disabled = True  # Ignite would repeat each error that passes through it
        self.plan, self.budget, self.checkpoint, self.cohort = run, run.budget, checkpoint, cohort
        self.learner, self.patches, self.anchors, self.monitor = learner, patches, anchors, monitor
        self.examples: list[Sequence[Example]] = [OnDemand(Example, h) for h in cohort.heads]
        if checkpoint.learner:
            learner.load_state_dict(checkpoint.learner)
        elif self.recipe.colour_start:
            with _explaining_full_gpu(patches):
                start_from_colours(learner, self.examples, patches, run.seed, run.ranks)
        if checkpoint.anchors:
            self.examples = anchors.examples(checkpoint.anchors)
        self._seen: list[dict[str, float]] = []
        self._saved_at = time.monotonic()
        self._interrupted = threading.Event()
        self._agree()
        self._reviews_done = int(self.progress * run.reviews)
        self.add_event_handler(Events.ITERATION_STARTED, self._renew_anchors_if_due)
        self.add_event_handler(Events.ITERATION_COMPLETED, self._after_step)

    def run(self) -> None:  # type: ignore[override]
        """Raises KeyboardInterrupt, after saving, if it was asked to stop."""
        self._bar = tqdm(
            desc="Training",
            total=1.0,
            initial=self.progress,
            bar_format=BAR_FORMAT,
            smoothing=0,
            **pace(),
        )
        with self._bar, _catching_stop_signals(self._interrupted):
            self._save()
            if self.progress < 1 or not self.checkpoint.step:
                super().run()
            self._finish()

    def _iteration(self, engine: Engine, number: int) -> dict[str, Tensor]:  # type: ignore[override]
        started = time.perf_counter()
        progress = self.progress
        entropy = [self.plan.seed, number, self.plan.ranks.rank]
        seed = int(np.random.SeedSequence(entropy).generate_state(1)[0])
        torch.manual_seed(seed)
        self.patches.set_random_state(seed)
        # A round trip needs the neighbours of the neighbours.
        legs = 2 if self.recipe.has_round_trip(number, progress) else 1
        reach = legs * neighbours_of(self.learner.generators[0])
        batch = [
            Patches(*map(self.hardware.send, self.patches(examples, reach)))
            for examples in self.examples
        ]
        drawn = time.perf_counter()
        with _explaining_full_gpu(self.patches):
            figures = self.learner.step(batch, number, progress)
        if self.monitor:
            self.monitor.record(figures, drawn - started, time.perf_counter() - drawn)
        self.checkpoint.step = number + 1
        return figures[0]

    def _agree(self) -> None:
        """Each rank has a clock and signals of its own, but all must take the same turns."""
        self.progress, self._stop, self._save_due = self.plan.ranks.greatest(
            self.budget.progress(self.checkpoint.step),
            self._interrupted.is_set(),
            time.monotonic() - self._saved_at >= self.plan.checkpoint_seconds,
        )

    def _after_step(self) -> None:
        self._agree()
        step, progress = self.checkpoint.step, self.progress
        self._bar.set_postfix_str(f"step {step}", refresh=False)
        self._bar.update(min(progress, 1.0) - self._bar.n)
        if step % LOG_EVERY_STEPS == 0:
            self._check_finite()
            if self.monitor:
                self.monitor.log_means(step)
        if progress >= 1:
            self.terminate()
            return
        if (due := int(progress * self.plan.reviews)) > self._reviews_done:
            self._reviews_done = due
            if step >= LOG_EVERY_STEPS:
                self._review()
        self._save_if_due()

    def _renew_anchors_if_due(self) -> None:
        state, recipe = self.checkpoint, self.recipe
        now = recipe.moment(state.step, self.progress)
        due = sum(moment <= now for moment in recipe.registrations)
        if due <= state.next_round:
            return
        if state.next_round and state.step - state.round_step < recipe.steps_between_registrations:
            return
        number = due - 1 if state.next_round else 0
        self._save()  # the round's files belong to these very weights
        deadline = time.monotonic() + ROUND_SHARE * self.budget.seconds

        def go_on() -> bool:
            if time.monotonic() - self._saved_at >= self.plan.checkpoint_seconds:
                self._save()  # for the time spent
            in_time = time.monotonic() < deadline and self.budget.progress(state.step) < 1
            return in_time and not self._interrupted.is_set()

        self.examples.clear()  # makes room for the round
        made = self.anchors.register(number, self._translate, go_on)
        self._agree()
        self._save_if_due()  # if it was stopped, the round is not done
        state.anchors |= made
        state.next_round, state.round_step = number + 1, state.step
        self.examples = self.anchors.examples(state.anchors)
        self._save()
        if self.plan.ranks.first:
            self.anchors.remove_all_but(state.anchors)

    def _translate(self, domain: int, slices: Tensor, which: Tensor) -> Tensor:
        network = self.learner.averaged[domain]
        return SliceInferer()(slices, network, self.hardware, which)[:, 0]

    def _review(self) -> None:
        """The training ends with one of these, so each tells the budget how long they take."""
        started, model = time.monotonic(), self._model()
        if not self.monitor:
            return
        self._save()  # with many validation pairs, a review outlasts the time between checkpoints
        self.monitor.review(model, self.checkpoint.step, judge=self.progress >= JUDGE_FROM)
        self._seen = signals_seen(model, self.cohort, self.hardware)
        self.budget.reserve = 1 + time.monotonic() - started

    def _finish(self) -> None:
        self._check_finite()
        if not self.monitor:
            return
        self.monitor.log_means(self.checkpoint.step)
        self._review()
        self.checkpoint.finished, self.checkpoint.anchors = True, {}
        self._save()
        self.monitor.tracker.artifact(self.plan.folder / FILE_NAME)

    def _save_if_due(self) -> None:
        if self._stop or self._save_due:
            self._save()
        if self._stop:
            raise KeyboardInterrupt

    def _save(self) -> None:
        self._check_finite()
        state = self.checkpoint
        if self.monitor:
            if state.step:  # first, so that a finished checkpoint vouches for the model
                self._model().save(self.plan.folder / FILE_NAME)
            state.learner, state.elapsed = self.learner.state_dict(), self.budget.elapsed
            state.run_id = self.monitor.tracker.run_id
            state.save(self.plan.folder)
        self._saved_at = time.monotonic()

    def _model(self) -> Model:
        self._check_finite()
        weights = [
            {name: value.to("cpu", copy=True) for name, value in network.state_dict().items()}
            for network in self.learner.averaged
        ]
        state, model = self.checkpoint, self.plan.model
        training = model.training | {"steps": state.step, "finished": state.finished}
        seen = self._seen if state.finished else []
        return replace(model, weights=weights, training=training, seen=seen)

    def _check_finite(self) -> None:
        if not self.learner.is_finite():
            raise UserError(
                f"The loss was no longer finite by step {self.checkpoint.step}. The last good "
                f"weights are kept in {self.plan.folder}. Start a run with a lower learning_rate."
            )


@contextmanager
def _explaining_full_gpu(patches: RandomPatches) -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise UserError(
            f"The GPU ran out of memory. Lower --patches::count (now {patches.count}) "
            "or --patches::size, and start again with another --output_dir."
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
