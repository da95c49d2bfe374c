"""The verdict on a translation: whether to review it, why, and how large an error to expect.

docs/verdict.md explains it.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Self

import numpy as np

from ugac_med.direction import Direction
from ugac_med.inference import reasons
from ugac_med.inference.orientation import POSES
from ugac_med.inference.rules import FIRST, Fit, Rules, rules_for, shipped_rules
from ugac_med.inference.signals import Signals
from ugac_med.store.model_file import Model

CONTRASTS = ("t1", "t2", "flair")
CHECKS = ("negated", "uneven", "misplaced", "other_contrast", "other_input", "flat", "copied")
DECISIVE = ("negated", "size", "uneven", "misplaced")  # these spoil every other signal
MOST_FAILING = 0.25  # of the training scans, or the check does not suit the model's subjects
OF_THE_MODEL = ("relative_sigma", "return_sigma", "round_trip", "drift", "holes")
ONE_SIDED = (*OF_THE_MODEL, "shading", "output_shading", "stray", "dented")
TWO_SIDED = ("level", "tail", "detail", "output_level", "output_spread", "output_detail")
SCORED = (*ONE_SIDED, *TWO_SIDED)
LENGTH_MARGINS = (0.65, 1.4)  # a stripped brain has 0.8 of its head's length
# Chosen by judgement, as multiples of the greatest value in training.
MARGINS = {"round_trip": 1.5, "sigma": 1.3}  # where a model has no other ranges
ENOUGH = {"holes": 3.0, "relative_sigma": 1.5}  # for a review, whatever the loss
NAMED_FROM = {"shading": 1.3, "noise": 1.2}  # as causes of a loss
HEIGHT_MARGIN = 1.2
HUMAN_HEIGHT_MM = 60  # training scans that cover less may be of animals
# From the corpus. Between the two values, either contrast passes.
BRIGHT_FLUID = (1.3, 1.8)  # its T1s and FLAIRs reach 1.1, and its T2s start at 3
BRIGHT_CORTEX = (0.82, 0.95)  # its T1s reach the first, and its FLAIRs start at 1
NEGATED_AIR = 1.05  # noise without a head gives about 1
UNEVENNESS = 1.5  # in the corpus it reaches 1.3
FLAT_SPREAD, COPY_LIKENESS = 0.05, 0.9


@dataclass(frozen=True)
class Verdict:
    review: bool
    reasons: tuple[str, ...]
    expected_error: float | None = None


def seen_among(scans: Iterable[Signals], sources: Sequence[str]) -> Signals:
    """What a model stores: each signal's range in training, and the share that fails each check."""
    measured = list(scans)
    if "length_mm" not in measured[0]:  # pictures
        return {name: max(each[name] for each in measured) for name in measured[0]}
    seen: Signals = {}
    for name in (*SCORED, "noise", "length_mm", "height_mm"):
        values = [each[name] for each in measured]
        seen |= {name: max(values), f"least_{name}": min(values)}
        if name in SCORED:  # deciles, since one odd scan would hide what is usual
            seen[f"low_{name}"], seen[f"high_{name}"] = np.quantile(values, [0.1, 0.9]).tolist()
    failed = [_failed(each, sources) for each in measured]
    return seen | {check: fmean(check in each for each in failed) for check in CHECKS}


def likely_contrasts(signals: Signals, index: int = 0) -> tuple[str, ...]:
    """What that input may be: any, if too little of it shows."""
    suffix = f"_{index}" if index else ""
    if f"bright_fluid{suffix}" not in signals:
        return CONTRASTS
    fluid, cortex = signals[f"bright_fluid{suffix}"], signals[f"bright_cortex{suffix}"]
    may_be = {
        "t1": fluid <= BRIGHT_FLUID[0] and cortex <= BRIGHT_CORTEX[1],
        "t2": fluid > BRIGHT_FLUID[0],
        "flair": fluid <= BRIGHT_FLUID[1] and cortex > BRIGHT_CORTEX[0],
    }
    return tuple(name for name in CONTRASTS if may_be[name])


@dataclass(frozen=True)
class Judge:
    """For one direction of a model. Make it with `Judge.of`.

    Attributes:
        faults: why every scan needs a review.
        factor: the calibration's, on σ. None if the model has no uncertainty.
        whole_heads: ranges that widen `seen`, for a scan that is far taller than those.
    """

    sources: tuple[str, ...]
    seen: Signals
    rules: Rules
    fit: Fit
    faults: tuple[str, ...] = ()
    factor: float | None = 1.0
    noun: str = "scan"
    whole_heads: Signals | None = None

    @classmethod
    def of(cls, model: Model, direction: str, factor: float = 1.0, noun: str = "scan") -> Self:
        rules, seen = rules_for(model), model.seen.get(direction)
        warned = model.training.get("warnings", {}).get(direction, ())
        faults = [reasons.TRAINING[kind] for kind in warned]
        if model.simulated or seen is None:
            # In a finished model, a direction has no ranges if no real scan taught it.
            untaught = model.simulated or model.training.get("finished")
            faults.append(reasons.SIMULATED if untaught else reasons.UNFINISHED)
            seen = {}
        is_shipped = model.training.get("data_fingerprint") == rules.fingerprint
        if "bright_tail" in seen:  # as first released, with few ranges
            if is_shipped:
                seen = seen | rules.seen.get(direction, {})
            if "level" not in seen and seen.get("height_mm", 0) > HUMAN_HEIGHT_MM:
                first = shipped_rules()[FIRST].seen["t1_to_t2"]
                seen = seen | {key: first[key] for key in (*CHECKS, "length_mm", "least_length_mm")}
        if not model.uncertainty:
            seen = {name: value for name, value in seen.items() if not name.endswith("sigma")}
        parts = (rules, rules.fit_for(direction), tuple(faults))
        sources = Direction.parse(direction).sources
        whole_heads = rules.whole_heads.get(direction) if is_shipped else None
        return cls(sources, seen, *parts, factor if model.uncertainty else None, noun, whole_heads)

    def is_taller(self, signals: Signals) -> bool:
        return self._times(signals, "height_mm") > HEIGHT_MARGIN

    def __call__(self, signals: Signals) -> Verdict:
        if self.whole_heads and self.is_taller(signals):
            wider = {
                name: (min if name.startswith(("low_", "least_")) else max)(self.seen[name], value)
                for name, value in self.whole_heads.items()
            }
            return replace(self, seen=self.seen | wider, whole_heads=None)(signals)
        failed = self._checks(signals)
        loss = self.loss(signals)
        if failed and failed[0] in DECISIVE:
            said = [self._of_check(failed[0], signals)]
        else:
            said = [self._of_check(each, signals) for each in failed] + self._causes(signals, loss)
        notes = [] if said else self._warnings(signals)
        if self.is_taller(signals):
            notes.append(reasons.TALLER.format(signals["height_mm"], self.seen["height_mm"]))
        expected = None
        if self.factor is not None and "whole_sigma" in signals:
            offset, slope = self.fit.error
            decibels = offset + slope * max(loss, self.fit.limit * bool(said))
            expected = round(self.factor * signals["whole_sigma"] * 10 ** (decibels / 20), 4)
        return Verdict(bool(self.faults or said), (*self.faults, *said, *notes), expected)

    def loss(self, signals: Signals) -> float:
        """The decibels that the translation is expected to lose against a training scan's."""
        return sum(self._costs(signals).values())

    def excess(self, signals: Signals, name: str) -> float:
        """How far a signal lies outside its usual range: negative below it, and 0 inside."""
        if f"low_{name}" not in self.seen:
            return 0.0
        value, least, most = (
            math.log(max(each, 1e-9))
            for each in (signals[name], self.seen[f"low_{name}"], self.seen[f"high_{name}"])
        )
        slack = max(self.rules.widths.get(name, 0) - (most - least), 0) / 2
        beyond = max(value - most - slack, 0)
        if name in TWO_SIDED:
            beyond += min(value - least + slack, 0)
        return math.copysign(math.log1p(2 * abs(beyond)), beyond)  # no one signal runs away

    def _costs(self, signals: Signals) -> dict[str, float]:
        weights = self.fit.weights
        return {name: weights[name] * abs(self.excess(signals, name)) for name in weights}

    def _times(self, signals: Signals, name: str) -> float:
        known = name in signals and self.seen.get(name, 0) > 0
        return signals[name] / self.seen[name] if known else 0.0

    def _checks(self, signals: Signals) -> list[str]:
        if "least_length_mm" not in self.seen:
            return []
        failed = [
            check for check in _failed(signals, self.sources) if self.seen[check] <= MOST_FAILING
        ]
        shortest, longest = self.seen["least_length_mm"], self.seen["length_mm"]
        if not LENGTH_MARGINS[0] * shortest <= signals["length_mm"] <= LENGTH_MARGINS[1] * longest:
            failed.insert("negated" in failed, "size")
        return failed

    def _of_check(self, check: str, signals: Signals) -> str:
        def named(index: int) -> str:
            return " or ".join(map(str.upper, likely_contrasts(signals, index)))

        other = max(_wrong_inputs(signals, self.sources), default=0)
        front, top = POSES[int(signals.get("pose", 0))]
        return reasons.CHECKS[check].format(
            source=self.sources[0].upper(),
            other=self.sources[other].upper(),
            other_likely=named(other),
            likely=named(0),
            length=signals["length_mm"],
            least=self.seen["least_length_mm"],
            most=self.seen["length_mm"],
            times=signals["unevenness"],
            front=reasons.SIDES[front],
            top=reasons.SIDES[top],
        )

    def _causes(self, signals: Signals, loss: float) -> list[str]:
        def beyond(margins: Mapping[str, float]) -> list[str]:
            return [name for name in margins if self._times(signals, name) > margins[name]]

        def is_unseen(name: str) -> bool:
            return not self.seen[f"least_{name}"] <= signals[name] <= self.seen[name]

        names = beyond(ENOUGH if "level" in self.seen else MARGINS)
        if loss > self.fit.limit:
            costs = self._costs(signals)
            unseen = [name for name in costs if costs[name] and is_unseen(name)]
            names += beyond(NAMED_FROM) + sorted(unseen, key=costs.__getitem__)[-1:]
            if not names:
                return [reasons.UNUSUAL]
        return list(dict.fromkeys(self._of_signal(name, signals) for name in names))

    def _warnings(self, signals: Signals) -> list[str]:
        """Shading can cost little over a whole head, and still spoil the means of its regions."""
        is_shaded = self._times(signals, "shading") > NAMED_FROM["shading"]
        return [self._of_signal("shading", signals)] * is_shaded

    def _of_signal(self, name: str, signals: Signals) -> str:
        sentences = reasons.BELOW if self.excess(signals, name) < 0 else reasons.ABOVE
        return sentences[name].format(times=self._times(signals, name), noun=self.noun)


def _wrong_inputs(signals: Signals, sources: Sequence[str]) -> list[int]:
    """The indices of those that are not what their domain is called."""
    return [
        index
        for index, name in enumerate(map(str.lower, sources))
        if name in CONTRASTS and name not in likely_contrasts(signals, index)
    ]


def _failed(signals: Signals, sources: Sequence[str]) -> list[str]:
    """Of CHECKS, those that this scan fails."""
    wrong = _wrong_inputs(signals, sources)
    fails = {
        "negated": signals["air"] > NEGATED_AIR,
        "uneven": signals["unevenness"] > UNEVENNESS,
        "misplaced": signals["turned"] > 0.5,
        "other_contrast": 0 in wrong,
        "other_input": any(wrong),
        "flat": signals["output_spread"] < FLAT_SPREAD,
        "copied": signals["likeness"] > COPY_LIKENESS,
    }
    return [check for check in CHECKS if fails[check]]
