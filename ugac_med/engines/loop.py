"""The training loop: when to step, renew the examples, review, save and stop."""

import logging
import math
import time
from collections.abc import Callable
from dataclasses import replace
from threading import Event
from typing import Any, Protocol

import numpy as np
from torch import Tensor

from ugac_med.engines.checkpoint import Checkpoint
from ugac_med.engines.folder import RunFolder
from ugac_med.engines.monitor import Monitor
from ugac_med.engines.selection import Scores, Selection
from ugac_med.engines.step import Step
from ugac_med.errors import UserError
from ugac_med.store.model_file import FILE_NAME, Model

logger = logging.getLogger(__name__)

LOG_EVERY_STEPS = 50
REVIEW_SHARE = 0.06  # of a budget in minutes. Reviews that would add more to it are left out
JUDGE_FROM = 0.25  # earlier than this, every training looks like a failure


class Examples(Protocol):
    def draw(self) -> Any:
        """A batch for the step. Its random numbers come from PyTorch's generator."""

    def are_stale(self, progress: float) -> bool: ...

    def renew(self, progress: float, go_on: Callable[[], bool]) -> None:
        """It notes in the checkpoint what a resume needs, unless `go_on` stops it."""

    def close(self) -> None: ...


class Loop:
    """A step's random numbers follow from the seed and its number, so a resume is exact.

    The budget is spent by the steps alone. The ranks go in step, and only the first has a
    monitor and writes.

    Args:
        start: the model that it writes, as it is before the first step.
    """

    def __init__(
        self,
        examples: Examples,
        step: Step,
        start: Model,
        state: Checkpoint,
        folder: RunFolder,
        monitor: Monitor | None,
    ) -> None:
        self.examples, self.step, self.start, self.state = examples, step, start, state
        self.folder, self.monitor, self.settings = folder, monitor, step.settings
        self.interrupted, self.selection = Event(), Selection(state.selection)
        self.scores: Scores = {}
        self._seconds = 60 * (self.settings.max_minutes or math.inf)
        self._saved_at, self._reviewing = time.monotonic(), 0.0
        if monitor and start.weights and not state.selection:
            self.selection.offer(start, monitor.score(start, 0), 0)
        self._agree()
        self._save()

    def advance(self) -> dict[str, Tensor]:
        """One step, and all that is due around it. Raises KeyboardInterrupt if asked to stop."""
        if self.examples.are_stale(self.progress):
            self._save()  # the new examples belong to these very weights
            self.examples.renew(self.progress, self._goes_on)
            self._agree()
            self._save()
            self._stop_if_asked()
        epoch, figures = self.epoch, self._learn()
        self._agree()
        if self.state.step % LOG_EVERY_STEPS == 0:
            self._check_finite()
            if self.monitor:
                self.monitor.log_means(self.state.step)
        if not self.is_over:
            if self.epoch > epoch and self.state.step >= LOG_EVERY_STEPS:
                self._review()
            if self._stop or self._save_due:
                self._save()
            self._stop_if_asked()
        return figures

    @property
    def is_over(self) -> bool:
        return self.progress >= 1

    @property
    def epoch(self) -> int:
        """From 0. An epoch is the stretch from one review to the next."""
        return min(int(self.progress * self.settings.reviews), self.settings.reviews - 1)

    def finish(self) -> None:
        self._check_finite()
        if not self.monitor:
            return
        self.monitor.log_means(self.state.step)
        self._review()
        model = self._model()
        training = model.training | {"finished": True}
        if failures := {name: own for name, own in self.monitor.failures.items() if own}:
            training["warnings"] = failures
        if self.start.weights:
            people, caveat = self.monitor.people, self.monitor.caveat
            training["comparison"] = self.selection.verdict(self.scores, people, caveat)
            model = replace(model, weights=self.start.weights).with_weights(self.selection.weights)
        model = replace(model, training=training)
        self.state.finished, self.state.anchors = True, {}
        seen = {} if self.selection.keeps_start else self.monitor.seen(model)
        self._save(replace(model, seen=self.start.seen | seen))
        self.monitor.tracker.artifact(self.folder.path / FILE_NAME)

    def _learn(self) -> dict[str, Tensor]:
        state, started = self.state, time.perf_counter()
        entropy = np.random.SeedSequence([self.settings.seed, state.step, self.folder.ranks.rank])
        self.step.start(int(entropy.generate_state(1)[0]), state.step, self.progress)
        batch, drawn = self.examples.draw(), time.perf_counter()
        figures = self.step.learn(batch, self.step.recipe.has_round_trip(state.step, self.progress))
        ended = time.perf_counter()
        if self.monitor:
            self.monitor.record(figures, drawn - started, ended - drawn)
        state.step, state.elapsed = state.step + 1, state.elapsed + ended - started
        return figures

    def _agree(self) -> None:
        """Each rank has a clock and signals of its own, but all must take the same turns."""
        by_steps = self.state.step / (self.settings.max_steps or math.inf)
        progress = min(1.0, max(by_steps, self.state.elapsed / self._seconds))
        self.progress, self._stop, self._save_due = self.folder.ranks.greatest(
            progress, self.interrupted.is_set(), self._is_save_due()
        )

    def _is_save_due(self) -> bool:
        return time.monotonic() - self._saved_at >= self.settings.checkpoint_seconds

    def _goes_on(self) -> bool:
        return not self.interrupted.is_set()

    def _stop_if_asked(self) -> None:
        if self._stop:
            logger.info("Saved at step %d. The same command again resumes.", self.state.step)
            raise KeyboardInterrupt

    def _review(self) -> None:
        is_too_slow = self._reviewing > REVIEW_SHARE * self.progress * self._seconds
        if not self.monitor or (is_too_slow and not self.is_over):
            return
        started, model, step = time.monotonic(), self._model(), self.state.step
        self._save()  # with many validation pairs, a review outlasts the time between checkpoints
        self.monitor.picture(model, step, judge=self.progress >= JUDGE_FROM)
        self.scores = self.monitor.score(model, step)
        if self.start.weights:
            self.selection.offer(model, self.scores, step)
            self._save()
        self._reviewing += time.monotonic() - started

    def _save(self, model: Model | None = None) -> None:
        self._check_finite()
        state = self.state
        if self.monitor:
            if state.step:  # first, so that a finished checkpoint vouches for the model
                (model or self._model()).save(self.folder.path / FILE_NAME)
            state.learner = {name: part.state_dict() for name, part in self.step.parts.items()}
            state.run_id = self.monitor.tracker.run_id
            state.save(self.folder.path)
        self._saved_at = time.monotonic()

    def _check_finite(self) -> None:
        if not self.step.is_finite():
            raise UserError(
                f"The loss was no longer finite by step {self.state.step}. The last good "
                f"weights are kept in {self.folder.path}. Start a run with a lower learning_rate."
            )

    def _model(self) -> Model:
        self._check_finite()
        start, learnt = self.start, self.step.weights()
        training = start.training | {"steps": self.state.step, "finished": False}
        seen = {name: own for name, own in start.seen.items() if name not in learnt}
        weights = learnt if start.reads_exams else start.weights | learnt
        return replace(start, weights=weights, training=training, seen=seen)
