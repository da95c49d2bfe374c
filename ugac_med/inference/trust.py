"""Whether a scan is like those that a model was trained on."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ugac_med.losses.distribution import GeneralizedGaussian
from ugac_med.transforms.head import inner_head

SAMPLED_SLICES = 6
WIDE_SLICE = 0.7  # of the largest area of head in a slice: leaves out the vertex and the neck
GRAIN_PIXELS = 2
TINY = 0.01  # of the head's mean

Signals = dict[str, float]
# (Z, Y, X) slices and the indices wanted, to (wanted, 3, Y, X): the image, α and β.
Leg = Callable[[Tensor, Tensor], Tensor]


class Limit(NamedTuple):
    """A signal may reach `margin` times its greatest value among the training scans."""

    margin: float
    reason: str
    review: bool = True


OTHER_CONTRAST = "Its intensities are unlike those of every {name} in training: is it a {name}?"
LIMITS = {
    "bright_tail": Limit(1.5, OTHER_CONTRAST),
    "dark_tail": Limit(2.0, OTHER_CONTRAST),
    "grain": Limit(2.0, "It is {times:.1f} times as grainy as any training scan."),
    "round_trip": Limit(
        1.5,
        "Translated there and back, it differs from itself {times:.1f} times as much as any "
        "training {noun}. Look for noise and artefacts.",
    ),
    "sigma": Limit(1.3, "Its uncertainty is {times:.1f} times that of any training {noun}."),
    "height_mm": Limit(
        1.2,
        "It covers {value:.0f} mm from foot to head, and the training scans at most {most:.0f} mm, "
        "so part of it lies outside what the model saw.",
        review=False,
    ),
}


@dataclass(frozen=True)
class Verdict:
    review: bool
    reasons: tuple[str, ...]


def measure(
    slices: Tensor,
    head: np.ndarray,
    thickness_mm: float,
    there: Leg,
    back: Leg,
    translated: Tensor | None = None,
) -> Signals:
    """The signals of a prepared scan and its mask, both (Z, Y, X).

    The round-trip error and σ are means in the head, and medians over a sample of slices.
    `translated` is what `there` gave for all the slices, if that is at hand.
    """
    areas = np.array([np.count_nonzero(plane) for plane in head])
    wide = np.flatnonzero(areas >= WIDE_SLICE * areas.max())
    which = torch.from_numpy(wide[np.linspace(0, len(wide) - 1, SAMPLED_SLICES).astype(int)])
    outputs = there(slices, which) if translated is None else translated[which]
    returned = back(outputs[:, 0], torch.arange(len(which)))[:, 0]
    inside = torch.from_numpy(head)[which]

    def typical(values: Tensor) -> float:
        return ((values * inside).sum(dim=(1, 2)) / inside.sum(dim=(1, 2))).quantile(0.5).item()

    return _appearance(slices[which].numpy(), inside.numpy()) | {
        "round_trip": typical((returned - slices[which]).abs()),
        "sigma": typical(GeneralizedGaussian(outputs[:, 1], outputs[:, 2]).sigma),
        "height_mm": float(np.count_nonzero(areas) * thickness_mm),
    }


def greatest(scans: Iterable[Signals]) -> Signals:
    measured = list(scans)
    return {name: max(signals[name] for signals in measured) for name in measured[0]}


def judge(
    signals: Signals, seen: Mapping[str, float], contrast: str, noun: str = "scan"
) -> Verdict:
    """`seen` has the greatest value of some signals among the training scans."""
    # A contrast's long tail varies widely. Only its short one, grown long, tells of another.
    long_tail = max(("bright_tail", "dark_tail"), key=lambda name: seen.get(name, 0))
    reasons = {
        name: limit.reason.format(
            times=signals[name] / seen[name],
            value=signals[name],
            most=seen[name],
            name=contrast,
            noun=noun,
        )
        for name, limit in LIMITS.items()
        if name in seen and name != long_tail and signals[name] > limit.margin * seen[name]
    }
    return Verdict(any(LIMITS[name].review for name in reasons), tuple(reasons.values()))


def _appearance(slices: np.ndarray, head: np.ndarray) -> Signals:
    """Signals that need no network. A network can carry the wrong contrast there and back."""
    inner = inner_head(head)
    # The commonest tissue lies at the bright end in a T1, and at the dark end in a T2.
    levels = np.quantile(slices[inner], np.linspace(0.05, 0.95, 19))
    densest = int(np.argmin(levels[6:] - levels[:-6]))
    low, peak, high = levels[[0, densest + 3, -1]]
    skew = float((high - peak + TINY) / (peak - low + TINY))
    steps = (slices - np.roll(slices, GRAIN_PIXELS, axis=2))[inner]
    grain = float((np.mean(steps**2) + TINY**2) / (2 * slices[inner].var() + TINY**2))
    return {"bright_tail": skew, "dark_tail": 1 / skew, "grain": grain}
