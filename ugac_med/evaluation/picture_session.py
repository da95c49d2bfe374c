"""Evaluating models on pictures: their stability, and with pairs their accuracy."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from ugac_med.batch.medium import select_pictures
from ugac_med.batch.request import Options
from ugac_med.batch.selection import input_root
from ugac_med.data.sources import Source
from ugac_med.errors import ScanError, UserError
from ugac_med.evaluation import picture_report
from ugac_med.evaluation.measure import COPY, Measurement
from ugac_med.evaluation.page import SHOWN_CASES
from ugac_med.evaluation.picture_accuracy import ONE_COLOUR, best_single_colour, picture_accuracy
from ugac_med.evaluation.results import Evaluation, Scored
from ugac_med.evaluation.session import Session
from ugac_med.evaluation.stability import PASSES, measure_stability
from ugac_med.inference.picture_translator import PictureTranslator
from ugac_med.inference.translator import Translator
from ugac_med.io.pictures.picture import to_grey
from ugac_med.io.pictures.search import PictureFile
from ugac_med.io.scan import Unusable
from ugac_med.volume import Volume


class PictureSession(Session[Source]):
    noun, passes = "picture", PASSES
    translators: Mapping[str, PictureTranslator]
    first: PictureTranslator

    def __init__(
        self,
        folder: Path,
        translators: Mapping[str, Translator],
        robustness: bool,
        seed: int,
        side_by_side: bool,
    ) -> None:
        super().__init__(translators, seed)
        if not robustness:
            raise UserError("Pictures are always scored on robustness. Leave out --no-robustness.")
        self.floors = (COPY, ONE_COLOUR) if side_by_side else (COPY,)
        self.partners: dict[str, PictureFile] = {}
        cases, self.left_out = [], []
        for candidate in select_pictures(
            folder, self.first.source, Options(side_by_side=side_by_side)
        ):
            found = candidate.verdict
            name = found.path.relative_to(input_root(folder)).as_posix()
            if isinstance(found, PictureFile):
                cases.append(Source(name, found.read))
                if side_by_side:
                    self.partners[name] = replace(found, half=self.first.target)
            elif isinstance(found, Unusable) and (
                not found.path.is_dir() or found.status == "failed"
            ):
                self.left_out.append(f"{name}: {found.reason}")
        if not cases:
            test = "test/" if side_by_side else f"test{self.first.source.upper()}/"
            raise UserError(f"{folder} has no picture to score. Give a folder of them, or {test}.")
        self.cases = cases

    def write_report(self, evaluation: Evaluation, path: Path) -> None:
        picture_report.write_report(evaluation, self.views, path)

    def _add(self, case: Source) -> None:
        volume = case.read()
        self.warnings[case.name] += volume.warnings
        pixels = volume.voxels.T / self.first.source_scale.brightest
        results = {name: self._measure(name, case, pixels) for name in self.translators}
        results[COPY] = measure_stability(pixels, lambda same: {"translation": same}, self.seed)
        if case.name in self.partners:
            truth = self._truth(case.name)
            results[ONE_COLOUR] = Measurement({}, pictures={"translation": self._one_colour})
            for result in results.values():
                result.scores.update(picture_accuracy(result.pictures, truth))
                result.pictures["truth"] = truth
        if len(self.views) < SHOWN_CASES:
            self.views[case.name] = {
                name: picture_report.panels_of(results[name]) for name in self.translators
            }
        for name, result in results.items():
            self.measured[name][case.name] = replace(result, pictures={})
        self.scored.append(Scored(case.name, case.name, None, False, person=case.name))

    def _truth(self, name: str) -> np.ndarray:
        scale, voxels = self.first.target_scale, self.partners[name].read().voxels
        return (to_grey(voxels) if scale.grey else voxels).T / scale.brightest

    @cached_property
    def _one_colour(self) -> np.ndarray:
        def truths() -> Iterator[np.ndarray]:
            for name in self.partners:
                with suppress(ScanError):  # it is named when its turn comes
                    yield self._truth(name)

        return best_single_colour(truths())

    def _measure(self, model: str, case: Source, clean: np.ndarray) -> Measurement:
        translate, white = (
            self._translating(model, case),
            self.translators[model].target_scale.white,
        )

        def translate_pixels(pixels: np.ndarray) -> dict[str, np.ndarray]:
            volumes = translate(Volume(pixels.T * self.first.source_scale.brightest, np.eye(4)))
            kinds = volumes.keys() & {"translation", "uncertainty"}
            return {kind: volumes[kind].voxels.T / white for kind in kinds}

        return measure_stability(clean, translate_pixels, self.seed)
