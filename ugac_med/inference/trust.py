"""Whether a scan is like those that a model was trained on."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from ugac_med.inference.slices import SliceInferer, neighbours_of
from ugac_med.model.distribution import GeneralizedGaussian
from ugac_med.model.hardware import Hardware

SAMPLED_SLICES = 6
WIDE_SLICE = 0.7  # of the largest area of head in a slice: leaves out the vertex and the neck
# How far past the greatest value among the training scans a signal may go.
MARGINS = {"round_trip": 1.5, "sigma": 1.3, "height_mm": 1.2}

Signals = dict[str, float]


@dataclass(frozen=True)
class Verdict:
    review: bool
    reasons: tuple[str, ...]


def measure(
    slices: Tensor,
    head: np.ndarray,
    thickness_mm: float,
    there: nn.Module,
    back: nn.Module,
    inferer: SliceInferer,
    hardware: Hardware,
) -> Signals:
    """The signals of a prepared scan and its mask, both (Z, Y, X).

    The round-trip error and σ are means in the head, and medians over a sample of slices.
    """
    areas = head.sum(axis=(1, 2))
    wide = np.flatnonzero(areas >= WIDE_SLICE * areas.max())
    which = torch.from_numpy(wide[np.linspace(0, len(wide) - 1, SAMPLED_SLICES).astype(int)])
    reach = neighbours_of(back)
    needed = (which[:, None] + torch.arange(-reach, reach + 1)).clamp(0, len(slices) - 1)
    outputs = inferer(slices, there, hardware, needed.flatten())
    middles = torch.arange(reach, len(outputs), 2 * reach + 1)
    returned = inferer(outputs[:, 0], back, hardware, middles)[:, 0]
    inside = torch.from_numpy(head)[which]

    def typical(values: Tensor) -> float:
        return ((values * inside).sum(dim=(1, 2)) / inside.sum(dim=(1, 2))).quantile(0.5).item()

    return {
        "round_trip": typical((returned - slices[which]).abs()),
        "sigma": typical(GeneralizedGaussian(outputs[middles, 1], outputs[middles, 2]).sigma),
        "height_mm": float(np.count_nonzero(areas) * thickness_mm),
    }


def greatest(scans: Iterable[Signals]) -> Signals:
    measured = list(scans)
    return {name: max(signals[name] for signals in measured) for name in measured[0]}


def judge(signals: Signals, seen: Mapping[str, float], contrast: str) -> Verdict:
    """`seen` has the greatest value of some signals among the training scans."""
    times = {name: signals[name] / most for name, most in seen.items()}
    beyond = {name for name, ratio in times.items() if ratio > MARGINS[name]}
    reasons = []
    if "round_trip" in beyond:
        reasons.append(
            f"Translated there and back, it differs from itself {times['round_trip']:.1f} times as "
            f"much as any training scan. Check that it is a {contrast} head, and for artefacts."
        )
    if "sigma" in beyond:
        reasons.append(f"Its uncertainty is {times['sigma']:.1f} times that of any training scan.")
    review = bool(reasons)
    if "height_mm" in beyond:
        reasons.append(
            f"It covers {signals['height_mm']:.0f} mm from foot to head, and the training scans at "
            f"most {seen['height_mm']:.0f} mm, so part of it lies outside what the model saw."
        )
    return Verdict(review, tuple(reasons))
