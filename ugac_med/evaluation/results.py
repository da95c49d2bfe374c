"""An evaluation over all subjects, in the shape in which evaluation.json holds it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ugac_med.evaluation.measure import Measurement, Scores
from ugac_med.evaluation.uncertainty import NOMINAL, REMOVED

FORMAT = 1
RESAMPLES = 5000
CONFIDENCE = 0.95


@dataclass(frozen=True)
class Estimate:
    """A mean over subjects and its bootstrap interval. One subject gives no interval."""

    mean: float
    low: float | None
    high: float | None


@dataclass(frozen=True)
class Level:
    level: float
    summary: dict[str, Estimate]
    subjects: dict[str, Scores]


@dataclass(frozen=True)
class Result:
    """Of one model, or of a floor, which has no provenance. Curves are means over subjects."""

    name: str
    provenance: dict[str, Any] | None
    summary: dict[str, Estimate]
    subjects: dict[str, Scores]
    curves: dict[str, list[float]]
    robustness: dict[str, list[Level]]


@dataclass(frozen=True)
class Scored:
    """A subject that counts, with the paths of its two scans. A picture has no target."""

    name: str
    source: str
    target: str | None
    registered: bool


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    format: int = FORMAT
    direction: str
    seed: int
    subjects: list[Scored]
    left_out: list[str]
    warnings: list[str]
    models: list[Result]
    floors: list[Result]

    @property
    def paired(self) -> bool:
        return self.subjects[0].target is not None


def summarise(
    name: str, provenance: dict[str, Any] | None, by_subject: Mapping[str, Measurement], seed: int
) -> Result:
    first = next(iter(by_subject.values()))
    scores = {subject: measured.scores for subject, measured in by_subject.items()}
    curves = {
        key: np.mean([measured.curves[key] for measured in by_subject.values()], axis=0).tolist()
        for key in first.curves
    }
    if curves:
        curves |= {"nominal": list(NOMINAL), "removed": list(REMOVED)}

    def at(kind: str, level: float) -> Level:
        rows = {subject: each.robustness[kind][level] for subject, each in by_subject.items()}
        return Level(level, _estimates(rows, seed), rows)

    robustness = {
        kind: [at(kind, level) for level in curve] for kind, curve in first.robustness.items()
    }
    return Result(name, provenance, _estimates(scores, seed), scores, curves, robustness)


def bootstrap(values: Sequence[float], seed: int) -> Estimate:
    """Subjects are drawn, not voxels: the voxels of one head are far from independent."""
    mean = float(np.mean(values))
    if len(values) < 2:
        return Estimate(mean, None, None)
    means = np.random.default_rng(seed).choice(values, (RESAMPLES, len(values))).mean(axis=1)
    low, high = np.quantile(means, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2]).tolist()
    return Estimate(mean, low, high)


def _estimates(by_subject: Mapping[str, Scores], seed: int) -> dict[str, Estimate]:
    rows = list(by_subject.values())
    return {key: bootstrap([row[key] for row in rows], seed) for key in rows[0]}
