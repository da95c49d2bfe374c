"""An evaluation over all subjects, in the shape in which evaluation.json holds it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import stats

from ugac_med.evaluation.measure import Measurement, Scores
from ugac_med.evaluation.uncertainty import NOMINAL, REMOVED

FORMAT = 2  # format 1 lacks the structures
RESAMPLES = 5000
CONFIDENCE = 0.95
MIN_PEOPLE = 5  # with fewer, resampling them says next to nothing


@dataclass(frozen=True)
class Estimate:
    """A mean over people and its bootstrap interval. Too few people give no interval."""

    mean: float
    low: float | None
    high: float | None


@dataclass(frozen=True)
class Level:
    level: float
    summary: dict[str, Estimate]
    subjects: dict[str, Scores]


@dataclass(frozen=True)
class Region:
    summary: dict[str, Estimate]
    subjects: dict[str, Scores]


@dataclass(frozen=True)
class Finding:
    """`passed` is None where it only informs."""

    question: str
    passed: bool | None
    text: str


@dataclass(frozen=True)
class Result:
    """Of one model, or of a floor, which has no provenance. Curves are means over subjects."""

    name: str
    provenance: dict[str, Any] | None
    summary: dict[str, Estimate]
    subjects: dict[str, Scores]
    curves: dict[str, list[float]]
    robustness: dict[str, list[Level]]
    regions: dict[str, Region]
    structures: dict[str, Region]
    findings: list[Finding] = field(default_factory=list)


@dataclass(frozen=True)
class Scored:
    """A subject that counts, with the paths of its scans. A picture has no target."""

    name: str
    source: str
    target: str | None
    registered: bool
    person: str
    others: list[str] = field(default_factory=list)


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
    maps: list[str] = field(default_factory=list)

    @property
    def people(self) -> dict[str, str]:
        """By subject. The sessions of a BIDS subject are one person."""
        return {subject.name: subject.person for subject in self.subjects}

    @property
    def paired(self) -> bool:
        return self.subjects[0].target is not None


def summarise(
    name: str,
    provenance: dict[str, Any] | None,
    by_subject: Mapping[str, Measurement],
    seed: int,
    people: Mapping[str, str],
) -> Result:
    def estimates(rows: Mapping[str, Scores]) -> dict[str, Estimate]:
        """Each over those who have that score."""
        return {
            key: estimate({who: row[key] for who, row in rows.items() if key in row}, seed, people)
            for key in dict.fromkeys(key for row in rows.values() for key in row)
        }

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
        return Level(level, estimates(rows), rows)

    robustness = {
        kind: [at(kind, level) for level in curve] for kind, curve in first.robustness.items()
    }

    def by_label(field: str) -> dict[str, Region]:
        rows: dict[str, dict[str, Scores]] = defaultdict(dict)
        for subject, measured in by_subject.items():
            for label, row in getattr(measured, field).items():
                rows[label][subject] = row
        return {key: Region(estimates(rows[key]), rows[key]) for key in sorted(rows, key=int)}

    labelled = by_label("regions"), by_label("structures")
    return Result(name, provenance, estimates(scores), scores, curves, robustness, *labelled)


def estimate(by_subject: Mapping[str, float], seed: int, people: Mapping[str, str]) -> Estimate:
    """Each person counts once, however many sessions they have."""
    by_person = defaultdict(list)
    for subject, value in by_subject.items():
        by_person[people[subject]].append(value)
    return bootstrap([float(np.mean(values)) for values in by_person.values()], seed)


def bootstrap(values: Sequence[float], seed: int) -> Estimate:
    """People are drawn, not voxels: the voxels of one head are far from independent."""
    mean, count = float(np.mean(values)), len(values)
    if count < MIN_PEOPLE:
        return Estimate(mean, None, None)
    means = np.random.default_rng(seed).choice(values, (RESAMPLES, count)).mean(axis=1)
    # Plain percentiles are too narrow for a few people. These reach as far as Student's t would.
    reach = stats.t.ppf((1 + CONFIDENCE) / 2, count - 1) * np.sqrt(count / (count - 1))
    low, high = np.quantile(means, stats.norm.cdf([-reach, reach])).tolist()
    return Estimate(mean, low, high)
