"""What a training tells its user: losses, pictures, warnings and validation scores."""

import logging
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from ugac_med.data.cohort import Cohort
from ugac_med.direction import Direction
from ugac_med.engines.folder import RunFolder
from ugac_med.engines.ranges import signals_seen
from ugac_med.engines.selection import Scores
from ugac_med.engines.snapshot import STYLES, save_grid
from ugac_med.engines.step import Step
from ugac_med.engines.watch import WARNINGS
from ugac_med.losses.distribution import GeneralizedGaussian
from ugac_med.store.model_file import EXAM, Model
from ugac_med.tracking import Tracker

logger = logging.getLogger(__name__)


class Monitor(ABC):
    """It reviews the learnt `directions`, on the `people` who are held out.

    Attributes:
        failures: by direction, the keys of WARNINGS that the last review found.
        caveat: what its scores cannot show.
    """

    def __init__(
        self,
        step: Step,
        directions: Sequence[Direction],
        cohort: Cohort,
        tracker: Tracker,
        folder: RunFolder,
    ) -> None:
        self.directions, self.cohort, self.tracker = directions, cohort, tracker
        self.settings, self.hardware = step.settings, step.hardware
        self.folder, self.people, self.caveat = folder.path / "pictures", len(cohort.validation), ""
        self.failures: dict[str, list[str]] = {}
        self._figures: dict[str, list[Tensor]] = defaultdict(list)
        self._steps, self._waiting, self._working = 0, 0.0, 0.0

    def record(self, figures: Mapping[str, Tensor], waiting: float, working: float) -> None:
        """A step's figures, and its seconds of waiting for data and of computing."""
        for name, value in figures.items():
            self._figures[name].append(value)
        self._steps += 1
        self._waiting += waiting
        self._working += working

    def log_means(self, step: int) -> None:
        if not self._steps:
            return
        means = {name: torch.stack(values).mean().item() for name, values in self._figures.items()}
        seconds = self._waiting + self._working
        means["speed/steps_per_second"] = self._steps / seconds
        means["speed/share_waiting_for_data"] = self._waiting / seconds
        self.tracker.metrics(means, step)
        self._figures.clear()
        self._steps, self._waiting, self._working = 0, 0.0, 0.0

    @abstractmethod
    def picture(self, model: Model, step: int, *, judge: bool) -> None:
        """If `judge` is set, it also warns of failures."""

    @abstractmethod
    def score(self, model: Model, step: int) -> Scores:
        """By the names of the model's weights."""

    def seen(self, model: Model) -> dict[str, dict[str, float]]:
        inferer = self.settings.inferer
        return signals_seen(model, self.directions, self.cohort, inferer, self.hardware)

    def show(self, rows: Mapping[str, Mapping[str, np.ndarray]], model: Model, step: int) -> None:
        path = self.folder / f"step_{step:07d}.png"
        save_grid(rows, f"step {step}" + (", simulated heads" if model.simulated else ""), path)
        if self.settings.track_pictures:  # they show a patient
            self.tracker.artifact(path, "pictures")

    def warn(self, directions: Sequence[str], checks: Mapping[str, bool], step: int) -> None:
        """`checks` says, for some keys of WARNINGS, whether that failure shows."""
        failures = [name for name, shows in checks.items() if shows]
        self.failures |= dict.fromkeys(directions, failures)
        name = directions[0] if len(directions) == 1 else EXAM
        for failure in failures:
            logger.warning("%s at step %d: %s.", name, step, WARNINGS[failure])
            self.tracker.tag(f"warning/{name}/{failure}", f"step {step}: {WARNINGS[failure]}")
        self.tracker.metrics({f"watch/{name}/{k}": float(v) for k, v in checks.items()}, step)


def row_of(source: np.ndarray, translation: np.ndarray, *errors: Tensor) -> dict[str, np.ndarray]:
    """Of the grid. `errors` are α and β, if the model has them."""
    maps = [*errors, GeneralizedGaussian(*errors).sigma] if errors else []
    return dict(zip(STYLES, [source, translation, *map(Tensor.numpy, maps)], strict=False))
