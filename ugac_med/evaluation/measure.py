"""Everything that is measured on one pair, for each model and for the two floors."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from ugac_med.evaluation.accuracy import accuracy, peak_of, rmse, ssim
from ugac_med.evaluation.pairs import Pair, on_grid_of
from ugac_med.evaluation.perturbations import PAPER_NOISE, Perturbation
from ugac_med.evaluation.regions import lesion_scores, region_scores
from ugac_med.evaluation.uncertainty import NOMINAL, SIGMA_BINS, Errors
from ugac_med.volume import Volume

Outputs = Mapping[str, Volume]  # by kind
Translate = Callable[[Volume], Outputs]
Scores = dict[str, float]

COPY, FLAT = "copy of the input", "flat grey head"


@dataclass(frozen=True)
class Measurement:
    """Of one model on one pair.

    Attributes:
        robustness: by perturbation and level, level 0 included.
        pictures: the middle slice of the translation and of σ, scaled like the real scan.
        regions, structures: by label, of a label map and of a segmenter.
    """

    scores: Scores
    curves: dict[str, list[float]] = field(default_factory=dict)
    robustness: dict[str, dict[float, Scores]] = field(default_factory=dict)
    pictures: dict[str, np.ndarray] = field(default_factory=dict)
    regions: dict[str, Scores] = field(default_factory=dict)
    structures: dict[str, Scores] = field(default_factory=dict)

    def add_robustness(
        self,
        perturbations: Sequence[Perturbation],
        clean: Scores,
        spoiled: Callable[[Perturbation, float], Scores],
    ) -> None:
        """A curve for each perturbation, and for the paper's noise AMSE and ASSIM."""
        for spoil in perturbations:
            rows = {level: spoiled(spoil, level) for level in spoil.levels}
            curve = self.robustness[spoil.name] = {0.0: clean} | rows
            for kind in ("mse", "ssim") if spoil.name in PAPER_NOISE else ():
                area = np.trapezoid([row[f"self_{kind}"] for row in curve.values()], list(curve))
                self.scores[f"a{kind}_{spoil.name}"] = float(area)


def change(after: np.ndarray, before: np.ndarray, inside: np.ndarray) -> Scores:
    """How far spoiling the input moved an output whose peak is 1."""
    return {
        "self_mse": float(np.square(after - before)[inside].mean(dtype=np.float64)),
        "self_ssim": ssim(after, before, inside, 1.0),
    }


def scores(pair: Pair, outputs: Outputs) -> Scores:
    """The headline ones."""
    volumes = pair.on_grid(outputs)
    result = _accuracy(pair.scaled(volumes["translation"])[0], pair)
    if "uncertainty" in volumes:
        result |= Errors.of(pair, volumes).scores()
    return result


def measure_floors(pair: Pair, others: Sequence[Volume] = ()) -> dict[str, Measurement]:
    """What a model gets for nothing. Of several inputs, the best copy counts."""
    copies = [
        pair.scaled_source,
        *(pair.by_own_mean(on_grid_of(pair.source, each))[0] for each in others),
    ]
    if pair.units:  # the source may have the same units, as with two CT scanners
        clipped = pair.source.voxels.clip(pair.units.low, pair.units.high)
        copies.append(pair.scaled(pair.source.with_voxels(clipped))[0])
    copy = min((_accuracy(image, pair) for image in copies), key=lambda each: each["mae"])
    flat = _accuracy(pair.head.astype(np.float32), pair)
    return {COPY: Measurement(copy), FLAT: Measurement(flat)}


def measure(
    pair: Pair,
    translate: Translate,
    perturbations: Sequence[Perturbation] = (),
    seed: int = 0,
    lesions: np.ndarray | None = None,
    labels: np.ndarray | None = None,
    clean: Outputs | None = None,
) -> Measurement:
    """`translate` is called once for each level, and for the `clean` outputs unless they are given.

    `lesions` and `labels` are laid out like the pair's head.
    """
    clean = pair.on_grid(clean or translate(pair.given))
    image, unit = pair.scaled(clean["translation"])
    result = Measurement(_accuracy(image, pair))
    result.pictures["translation"] = pair.picture(image)
    if "uncertainty" in clean:
        _add_uncertainty(result, Errors.of(pair, clean))
        result.pictures["uncertainty"] = pair.picture(pair.cut(clean["uncertainty"])) / unit
    peak = peak_of(image, pair.head)
    black = pair.units.low if pair.units else 0.0
    before = (pair.cut(clean["translation"]) - black) / (unit * peak)

    def judged(outputs: Outputs) -> Scores:
        volumes = pair.on_grid(outputs)
        truth = accuracy(pair.scaled(volumes["translation"])[0], pair.real, pair.head)
        # In the clean output's unit, not its own: a change in brightness is a change.
        after = (pair.cut(volumes["translation"]) - black) / (unit * peak)
        row = {
            "psnr": truth["psnr"],
            "ssim": truth["ssim"],
            "ssim_lost": result.scores["ssim"] - truth["ssim"],
            **change(after, before, pair.head),
        }
        if "uncertainty" in volumes:
            errors = Errors.of(pair, volumes)
            row |= {"sigma": float(errors.sigma.mean()), "cover90": errors.coverage(0.9)}
        return row

    def spoiled(spoil: Perturbation, level: float) -> Scores:
        return judged(translate(spoil(pair.given, level, seed)))

    if perturbations:
        result.add_robustness(perturbations, judged(clean), spoiled)
    result.scores["rmse"] = rmse(image, pair.real, pair.head)
    if lesions is not None:
        result.scores.update(lesion_scores(pair, image, lesions))
        if "uncertainty" in clean:
            result.scores["lesion_cover"] = Errors.of(pair, clean, lesions).coverage(0.9)
    if labels is not None:
        result.regions.update(region_scores(pair, clean, labels))
    return result


def _accuracy(image: np.ndarray, pair: Pair) -> Scores:
    result = accuracy(image, pair.real, pair.head)
    if pair.units:
        result["mae_units"] = result["mae"] * pair.units.mean
    return result


def _add_uncertainty(result: Measurement, errors: Errors) -> None:
    _, (low, _, high) = errors.by_sigma(3)
    result.scores.update(errors.scores(), cover90_low=low, cover90_high=high)
    sigma, covered = errors.by_sigma(SIGMA_BINS)
    result.curves.update(
        coverage=[errors.coverage(nominal) for nominal in NOMINAL],
        sigma_by_tenth=sigma,
        cover90_by_tenth=covered,
        sparsification=errors.sparsification(errors.sigma),
        sparsification_edges=errors.sparsification(errors.edges),
        sparsification_best=errors.sparsification(errors.error),
    )
