"""A training under way: its state, and how it registers, steps, reviews and saves."""

import logging
import time
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from ugac_med.data.cohort import Cohort
from ugac_med.data.sample import Sample
from ugac_med.direction import Direction
from ugac_med.engines.budget import Budget
from ugac_med.engines.checkpoint import Checkpoint
from ugac_med.engines.folder import RunFolder
from ugac_med.engines.learner import Learner
from ugac_med.engines.monitor import Monitor
from ugac_med.engines.ranges import signals_seen
from ugac_med.engines.selection import Scores, Selection
from ugac_med.errors import UserError
from ugac_med.inferers.runner import Runner
from ugac_med.store.model_file import FILE_NAME, Model
from ugac_med.targets.anchors import Anchors
from ugac_med.targets.feed import Feed
from ugac_med.targets.pairs import Pairs

logger = logging.getLogger(__name__)

ROUND_SHARE = 0.12  # the most that one round of registrations may take of a budget in minutes
REVIEW_SHARE = 0.06  # of such a budget. Reviews that would take more are left out
JUDGE_FROM = 0.25  # earlier than this, every training looks like a failure


@dataclass
class Run:
    """A step's random numbers follow from the seed and its number, so a resume repeats nothing.

    The ranks go in step, and only the first has a monitor and writes.

    Attributes:
        start: the model that it writes, as it is before the first step.
    """

    folder: RunFolder
    seed: int
    budget: Budget
    checkpoint: Checkpoint
    start: Model
    learner: Learner
    cohort: Cohort
    pairs: Pairs
    anchors: Anchors
    feed: Feed
    inferer: Callable
    monitor: Monitor | None
    saved_at: float = field(default_factory=time.monotonic)
    _closing_seconds: float | None = None
    _reviewing: float = 0.0

    def begin(self) -> None:
        state = self.checkpoint
        if state.learner:
            self.learner.load_state_dict(state.learner)
        state.anchors = self.anchors.intact(state.anchors)
        if not state.anchors:
            state.next_round = 0
        self.stock()
        if self.monitor and self.start.weights and not state.selection:
            Selection(state.selection).offer(self.start, self.monitor.score(self.start, 0), 0)

    def stock(self) -> None:
        room = self.folder.memory, self.folder.path
        self.feed.stock(self.cohort, self.pairs, self.anchors, self.checkpoint.anchors, *room)

    def step(self, progress: float) -> dict[str, Tensor]:
        started, number, objective = (
            time.perf_counter(),
            self.checkpoint.step,
            self.learner.objective,
        )
        entropy = [self.seed, number, self.folder.ranks.rank]
        seed = int(np.random.SeedSequence(entropy).generate_state(1)[0])
        torch.manual_seed(seed)
        objective.augment.seed(seed)
        self.learner.schedule(number, progress)
        batch = self.feed.draw()
        drawn = time.perf_counter()
        figures = self.learner.step(batch, objective.recipe.has_round_trip(number, progress))
        if self.monitor:
            self.monitor.record(figures, drawn - started, time.perf_counter() - drawn)
        self.checkpoint.step = number + 1
        return figures

    def round_due(self, progress: float) -> int | None:
        """The number of the round of registrations that must come before the next step."""
        state, recipe = self.checkpoint, self.learner.objective.recipe
        now = recipe.moment(state.step, progress)
        due = sum(moment <= now for moment in recipe.registrations)
        if due <= state.next_round or not self.anchors.slots:
            return None
        if not state.next_round:
            return 0
        return (
            due - 1 if state.step - state.round_step >= recipe.steps_between_registrations else None
        )

    def register(self, number: int, go_on: Callable[[], bool]) -> dict[int, int]:
        """A model to start from can guide a deformable registration at once."""
        self.save()  # the round's files belong to these very weights
        self.feed.empty()  # makes room for the round
        deadline = time.monotonic() + ROUND_SHARE * self.budget.seconds

        def in_time() -> bool:
            left = self.budget.progress(self.checkpoint.step) < 1
            return go_on() and left and time.monotonic() < deadline

        def translate(direction: Direction, sample: Sample, which: Tensor) -> Tensor:
            runner = Runner(
                self.learner.averaged.of(direction), self.inferer, self.learner.objective.hardware
            )
            return runner.run(torch.from_numpy(sample.voxels), sample.spacing[2], which)[0]

        def can_guide(direction: Direction) -> bool:
            return bool(number) or str(direction) in self.start.weights

        return self.anchors.register(number, translate, in_time, can_guide)

    def adopt(self, number: int, made: dict[int, int]) -> None:
        state = self.checkpoint
        state.anchors |= made
        state.next_round, state.round_step = number + 1, state.step
        self.stock()
        self.save()
        if self.folder.ranks.first:
            self.anchors.remove_all_but(state.anchors)

    def review(self, progress: float) -> Scores:
        """The training ends with one of these, so each tells the budget how long they take."""
        if not self.monitor:
            return {}
        if progress < 1 and self._reviewing > REVIEW_SHARE * progress * self.budget.seconds:
            return {}
        started, model, state = time.monotonic(), self._model(), self.checkpoint
        self.save()  # with many validation pairs, a review outlasts the time between checkpoints
        self.monitor.picture(model, state.step, judge=progress >= JUDGE_FROM)
        scores = self.monitor.score(model, state.step)
        if self.start.weights:
            Selection(state.selection).offer(model, scores, state.step)
        reviewed = time.monotonic()
        self._reviewing += reviewed - started
        if self._closing_seconds is None and self.budget.max_minutes and progress < 1:
            self._seen(model)
            self._closing_seconds = time.monotonic() - reviewed
        self.budget.reserve = 1 + reviewed - started + (self._closing_seconds or 0)
        return scores

    def finish(self) -> None:
        self.check_finite()
        if not self.monitor:
            return
        state, selection = self.checkpoint, Selection(self.checkpoint.selection)
        self.monitor.log_means(state.step)
        scores, model = self.review(progress=1), self._model()
        training = model.training | {"finished": True}
        if failures := {name: own for name, own in self.monitor.failures.items() if own}:
            training["warnings"] = failures
        if self.start.weights:
            training["comparison"] = selection.verdict(scores, len(self.cohort.validation))
        model = replace(model, weights=model.weights | selection.weights, training=training)
        state.finished, state.anchors = True, {}
        self.save(replace(model, seen=self.start.seen | self._seen(model)))
        self.monitor.tracker.artifact(self.folder.path / FILE_NAME)

    def save(self, model: Model | None = None) -> None:
        self.check_finite()
        state = self.checkpoint
        if self.monitor:
            if state.step:  # first, so that a finished checkpoint vouches for the model
                (model or self._model()).save(self.folder.path / FILE_NAME)
            state.learner, state.elapsed = self.learner.state_dict(), self.budget.elapsed
            state.run_id = self.monitor.tracker.run_id
            state.save(self.folder.path)
        self.saved_at = time.monotonic()

    def check_finite(self) -> None:
        if not self.learner.is_finite():
            raise UserError(
                f"The loss was no longer finite by step {self.checkpoint.step}. The last good "
                f"weights are kept in {self.folder.path}. Start a run with a lower learning_rate."
            )

    def _seen(self, model: Model) -> dict[str, dict[str, float]]:
        directions, hardware = self.learner.generators.directions, self.learner.objective.hardware
        return signals_seen(model, directions, self.cohort, self.pairs, self.inferer, hardware)

    def _model(self) -> Model:
        self.check_finite()
        averaged = deepcopy(self.learner.averaged).cpu()  # a shared backbone stays one
        learnt = {str(d): dict(averaged.of(d).state_dict()) for d in averaged.directions}
        training = self.start.training | {"steps": self.checkpoint.step, "finished": False}
        seen = {name: own for name, own in self.start.seen.items() if name not in learnt}
        return replace(
            self.start, weights=self.start.weights | learnt, training=training, seen=seen
        )
