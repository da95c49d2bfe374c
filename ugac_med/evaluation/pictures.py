"""Pictures as the cases of an evaluation. Pixels are (3, H, W), and white is 1."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage

from ugac_med.batch.medium import select_pictures
from ugac_med.batch.request import Options
from ugac_med.errors import ScanError, UserError
from ugac_med.evaluation.accuracy import psnr, ssim, steepness
from ugac_med.evaluation.measure import COPY, Measurement, Scores, change
from ugac_med.evaluation.page import SHOWN_CASES, picture_views
from ugac_med.evaluation.perturbations import PICTURE_NOISE, SHOWN_NOISE, Perturbation
from ugac_med.evaluation.results import Scored
from ugac_med.evaluation.session import Models, Outcome
from ugac_med.evaluation.uncertainty import EDGE_WINDOW, STRIDE, rank_correlation
from ugac_med.exams.index import input_root
from ugac_med.inference.translator import Translator
from ugac_med.io.pictures.picture import to_grey
from ugac_med.io.pictures.search import PictureFile
from ugac_med.io.scan import Unusable
from ugac_med.volume import Volume

ONE_COLOUR = "the best single colour"
PIXELS_OF_EACH = 2000  # that go into that colour

Pixels = Mapping[str, np.ndarray]  # a translation, and maybe its uncertainty


class PictureCases:
    """They are scored on their stability and, `side_by_side`, against their other half."""

    noun = "picture"
    perturbations: Sequence[Perturbation] = PICTURE_NOISE

    def __init__(
        self, folder: Path, translators: Mapping[str, Translator], side_by_side: bool
    ) -> None:
        self._translators: Mapping[str, Any] = translators
        self._first: Any = next(iter(translators.values()))
        self._files, self.left_out, self._shown = {}, [], 0
        source = self._first.source
        for candidate in select_pictures(folder, source, Options(side_by_side=side_by_side)):
            found = candidate.verdict
            name = found.path.relative_to(input_root(folder)).as_posix()
            if isinstance(found, PictureFile):
                self._files[name] = found
            elif isinstance(found, Unusable) and (
                found.status == "failed" or not found.path.is_dir()
            ):
                self.left_out.append(f"{name}: {found.reason}")
        self.names = list(self._files)
        if not self.names:
            test = "test/" if side_by_side else f"test{source.upper()}/"
            raise UserError(f"{folder} has no picture to score. Give a folder of them, or {test}.")

    def outcome(self, name: str, models: Models, seed: int) -> Outcome:
        volume, brightest = self._files[name].read(), self._first.source_scale.brightest
        warnings: dict[str, Sequence[str]] = {}

        def translate(model: str, pixels: np.ndarray) -> Pixels:
            made = models[model](replace(volume, voxels=pixels.T * brightest))
            warnings.setdefault(model, made.warnings)  # noisy ones are meant to look wrong
            white = self._translators[model].target_scale.white
            kinds = made.volumes.keys() & {"translation", "uncertainty"}
            return {kind: made.volumes[kind].voxels.T / white for kind in kinds}

        pixels = volume.voxels.T / brightest
        results = {
            each: measure_stability(pixels, partial(translate, each), seed) for each in models
        }
        results[COPY] = measure_stability(pixels, lambda same: {"translation": same}, seed)
        if self._files[name].half:
            truth = self._truth(name)
            results[ONE_COLOUR] = Measurement({}, pictures={"translation": self._one_colour})
            for result in results.values():
                result.scores.update(picture_accuracy(result.pictures, truth))
                result.pictures["truth"] = truth
        self._shown += 1
        shown = self._shown <= SHOWN_CASES
        views = picture_views({each: results[each] for each in models}) if shown else None
        measured = {each: replace(result, pictures={}) for each, result in results.items()}
        return Outcome(Scored(name, name, None, False, name), measured, warnings, views)

    def _truth(self, name: str) -> np.ndarray:
        scale = self._first.target_scale
        voxels = replace(self._files[name], half=self._first.target).read().voxels
        return (to_grey(voxels) if scale.grey else voxels).T / scale.brightest

    @cached_property
    def _one_colour(self) -> np.ndarray:
        def truths() -> Iterator[np.ndarray]:
            for name in self.names:
                with suppress(ScanError):  # it is named when its turn comes
                    yield self._truth(name)

        return best_single_colour(truths())


def measure_stability(
    pixels: np.ndarray, translate: Callable[[np.ndarray], Pixels], seed: int
) -> Measurement:
    clean = translate(pixels)
    before = clean["translation"]
    # A constant output is perfectly stable, and its spread gives it away.
    result = Measurement({"spread": float(before.std(axis=(1, 2)).mean())})
    result.pictures.update(clean, source=pixels)

    def judged(outputs: Pixels) -> Scores:
        row = change(outputs["translation"], before, np.ones(before.shape, bool))
        if "uncertainty" in outputs:
            row["sigma"] = float(outputs["uncertainty"].mean(dtype=np.float64))
        return row

    def spoiled(noise: Perturbation, level: float) -> Scores:
        noisy = noise(Volume(pixels.T, np.eye(4)), level, seed).voxels.T
        outputs = translate(noisy)
        if (noise.name, level) == SHOWN_NOISE:
            result.pictures.update(noisy=noisy, noisy_translation=outputs["translation"])
        return judged(outputs)

    result.add_robustness(PICTURE_NOISE, judged(clean), spoiled)
    return result


def best_single_colour(truths: Iterable[np.ndarray]) -> np.ndarray:
    """(3, 1, 1): the median, which has the least absolute error. Each picture counts alike."""
    random = np.random.default_rng(0)
    pixels = [random.choice(truth.reshape(3, -1), PIXELS_OF_EACH, axis=1) for truth in truths]
    return np.median(np.hstack(pixels), axis=1).reshape(3, 1, 1)


def picture_accuracy(outputs: Pixels, truth: np.ndarray) -> Scores:
    image = np.broadcast_to(outputs["translation"], truth.shape)
    error = np.abs(image - truth)
    scores = {
        "colour_error": float(error.mean(dtype=np.float64)),
        "psnr": psnr(error, 1.0),
        "ssim": ssim(image, truth, np.ones(truth.shape, bool), 1.0),
    }
    if "uncertainty" in outputs and min(truth.shape[1:]) > 1:
        edges = ndimage.uniform_filter(steepness(image), EDGE_WINDOW, axes=(1, 2))
        error, sigma, edges = (
            each.mean(axis=0).ravel()[::STRIDE] for each in (error, outputs["uncertainty"], edges)
        )
        scores["rho"], scores["rho_edges"] = (rank_correlation(x, error) for x in (sigma, edges))
    return scores
