"""The verdict on a translation: whether to review it, why, and how large an error to expect.

docs/verdict.md explains it.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

import numpy as np

from ugac_med.direction import Direction
from ugac_med.errors import ScanError
from ugac_med.findings import Finding, Kind, reasons_first
from ugac_med.inference.checks import CONTRASTS, KINDS, OF_ANY_ANATOMY, faults
from ugac_med.inference.measures import Measures
from ugac_med.inferers.prediction import Prediction
from ugac_med.transforms.head import head_mask
from ugac_med.transforms.slices import with_sound_slices
from ugac_med.volume import Volume

if TYPE_CHECKING:
    from ugac_med.store.model_file import Model

ANY_DIRECTION = "any"  # the key of `Model.seen` for what has no entry of its own
ADULT_LENGTHS = {"least_length_mm": 155.0, "length_mm": 220.0}
HUMAN_LENGTH_MM, HUMAN_HEIGHT_MM = 120, 60  # training scans that are smaller may be of animals
MOST_FAILING = 0.25  # of the training scans, or the check does not suit the model's subjects
FLAT_SPREAD = 0.05  # of the translation's mean
MOST_DARK = 0.04  # of a T2's brain. The corpus's reach 0.006
SIGMA_MARGIN = 1.3  # times the greatest mean σ of a training picture
LEAST_LIKENESS, FEWEST_PIXELS = 0.3, 16  # of neighbouring pixels, and along a side to measure it
STRIDE = 3  # among the voxels whose σ is taken

_AGAIN = "Look at its pictures, and train it again."
SIMULATED = Kind(
    "simulated_model",
    "review",
    "The model was trained on simulated heads alone: its output on real scans is not valid. "
    "Train it on real ones.",
)
UNFINISHED = Kind(
    "unfinished_model",
    "review",
    "The model's training has not finished, so nothing says how far to trust it. Resume it.",
)
TRAINING = {
    "collapse": f"The model's training warned that its output had collapsed. {_AGAIN}",
    "copy": "The model's training warned that it nearly copies its input. Unless the two domains "
    "look alike, train it again.",
    "inverted": f"The model's training warned that its contrast is inverted. {_AGAIN}",
}
FLAT = Kind(
    "flat_output",
    "review",
    "Its translation is nearly flat. If all are, the model has collapsed: train it again.",
)
HOLES = Kind(
    "dark_output",
    "review",
    "{share:.0%} of the brain is nearly black in its translation, as in no real T2. Look for "
    "black ventricles, and try another model.",
)
UNSURE = Kind(
    "unsure",
    "review",
    "Its uncertainty is {times:.1f} times that of any training picture. Look at where its "
    "uncertainty map is bright.",
)
STATIC = Kind("noisy", "review", "It is mostly noise: neighbouring pixels are hardly alike.")


@dataclass(frozen=True)
class Verdict:
    """Among the warnings, the reasons for a review come first."""

    trust: Literal["ok", "review"]
    warnings: tuple[Finding, ...]
    expected_error: float | None


@dataclass(frozen=True)
class Judge:
    """For one direction of a model, as it is stored. `factor` is the calibration's, on σ."""

    model: Model
    direction: str
    factor: float = 1.0

    def checked(self, volume: Volume, domain: str) -> Volume:
        """An input as it was read, mended where that can be done, with its fault as a warning."""
        if self.model.for_pictures:
            found = STATIC() if _is_static(volume.voxels) else None
        else:
            scale = self.model.intensity(domain)
            volume = volume if scale.window else with_sound_slices(scale.cleaned(volume))
            found = self._fault(scale(volume) if scale.window else volume, domain)
        return replace(volume, warnings=(*volume.warnings, found)) if found else volume

    def __call__(self, warnings: Iterable[str], made: Prediction) -> Verdict:
        """`warnings` are those of all the inputs."""
        findings = [*self._of_model(), *map(Finding.of, warnings)]
        if not _reasons(findings):  # a fault of the output would merely follow
            findings += self._of_picture(made) if self.model.for_pictures else self._of_scan(made)
        trust: Literal["ok", "review"] = "review" if _reasons(findings) else "ok"
        has_error = self.model.uncertainty and not self.model.for_pictures
        expected = round(self.factor * _relative_sigma(made), 4) if has_error else None
        return Verdict(trust, reasons_first(findings), expected)

    def _fault(self, volume: Volume, domain: str) -> Finding | None:
        if "least_length_mm" not in (seen := self._seen(domain)):
            return None
        # For a check that the model's training did not record, go by what it was trained on.
        is_mr = not self.model.intensity(domain).window
        is_brain = domain.lower() in CONTRASTS and seen["least_length_mm"] > HUMAN_LENGTH_MM

        def suits(finding: Finding) -> bool:
            usual = finding.code == "size" or is_brain or (is_mr and finding.code in OF_ANY_ANATOMY)
            return seen.get(finding.code, not usual) <= MOST_FAILING

        return next(filter(suits, faults(Measures(volume), domain, seen)), None)

    def _seen(self, domain: str) -> Mapping[str, float]:
        """Of that domain's training scans. Formats 1 and 2 keep it with each direction."""
        seen = self.model.seen
        names = (domain, *(name for name in seen if name.startswith(f"{domain}_to_")))
        own = next((seen[name] for name in (*names, ANY_DIRECTION) if seen.get(name)), {})
        is_first_format = "bright_tail" in own
        return ADULT_LENGTHS if is_first_format and own["height_mm"] > HUMAN_HEIGHT_MM else own

    def _of_model(self) -> list[Finding]:
        model, finished = self.model, self.model.training.get("finished")
        warned = model.training.get("warnings", {}).get(self.direction, ())
        found = [Kind(f"training_{kind}", "review", TRAINING[kind])() for kind in warned]
        is_taught = model.reads_exams or self.direction in model.seen
        # In a finished model, a direction has no entry if no real scan taught it.
        if model.simulated or (finished and not is_taught):
            return [*found, SIMULATED()]
        if not is_taught or (model.reads_exams and finished is False):
            return [*found, UNFINISHED()]
        return found

    def _of_scan(self, made: Prediction) -> list[Finding]:
        image, target = made.image[0].numpy().T, Direction.parse(self.direction).target
        some = image[::STRIDE, ::STRIDE, ::STRIDE]
        if some.std() <= FLAT_SPREAD * abs(some.mean()):
            return [FLAT()]
        if target == "t2" and self._seen(target).get("least_length_mm", 0) > HUMAN_LENGTH_MM:
            dark = Measures(Volume(image, made.affine)).dark
            return [HOLES(share=dark)] if dark > MOST_DARK else []
        return []

    def _of_picture(self, made: Prediction) -> list[Finding]:
        most = self.model.seen[self.direction].get("sigma")
        times = made.sigma.mean().item() / most if most and self.model.uncertainty else 0
        return [UNSURE(times=times)] if times > SIGMA_MARGIN else []


def seen_among(scans: Iterable[Volume], domain: str) -> dict[str, float]:
    """What a model keeps of a domain's scans: their lengths, and the share failing each check."""
    lengths, failed = [], Counter[str]()
    for scan in map(Measures, scans):
        lengths.append(scan.length_mm)
        own = {"least_length_mm": scan.length_mm, "length_mm": scan.length_mm}
        failed.update(finding.code for finding in faults(scan, domain, own))
    shares = {code: failed[code] / len(lengths) for code in KINDS}
    return {"least_length_mm": min(lengths), "length_mm": max(lengths), **shares}


def first_reason(volumes: Sequence[Volume], domains: Sequence[str]) -> Finding | None:
    """Among checked inputs. If they do not register, this is the likelier cause."""
    for volume, domain in zip(volumes, domains, strict=True):
        if reasons := _reasons(map(Finding.of, volume.warnings)):
            return reasons[0].about(domain)
    return None


def _reasons(findings: Iterable[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.severity == "review"]


def _relative_sigma(made: Prediction) -> float:
    """The rmse that the model claims inside the head, in multiples of the mean there."""
    some = (0, slice(None, None, STRIDE), slice(None, None, STRIDE), slice(None, None, STRIDE))
    few = Prediction(made.image[some], made.scale[some], made.shape[some], made.affine)
    image, sigma = few.image.numpy().T, few.sigma.numpy().T
    try:
        head = head_mask(image)
    except ScanError:  # it is flat
        head = np.ones(image.shape, bool)
    return float(np.sqrt(np.mean(sigma[head] ** 2)) / max(image[head].mean(), 0.01))


def _is_static(picture: np.ndarray) -> bool:
    grey = picture[:512, :512].mean(axis=2)
    if min(grey.shape) < FEWEST_PIXELS:
        return False
    return bool(np.diff(grey).var() > 2 * (1 - LEAST_LIKENESS) * grey.var())
