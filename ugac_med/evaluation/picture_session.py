"""Evaluating models on pictures, which have no pairs."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from ugac_med.batch.medium import select_pictures
from ugac_med.batch.selection import input_root
from ugac_med.data.sources import Source
from ugac_med.errors import UserError
from ugac_med.evaluation import picture_report
from ugac_med.evaluation.measure import COPY, Measurement
from ugac_med.evaluation.page import SHOWN_CASES
from ugac_med.evaluation.results import Evaluation, Scored
from ugac_med.evaluation.session import Session
from ugac_med.evaluation.stability import PASSES, measure_stability
from ugac_med.inference.picture_translator import PictureTranslator
from ugac_med.inference.translator import Translator
from ugac_med.io.scan import Scan
from ugac_med.volume import Volume


class PictureSession(Session[Source]):
    noun, floors, passes = "picture", (COPY,), PASSES
    translators: Mapping[str, PictureTranslator]
    first: PictureTranslator

    def __init__(
        self, folder: Path, translators: Mapping[str, Translator], robustness: bool, seed: int
    ) -> None:
        super().__init__(translators, seed)
        if not robustness:
            raise UserError("Pictures are scored on robustness alone. Leave out --no-robustness.")
        cases, self.left_out = [], []
        for candidate in select_pictures(folder, self.first.source, "contrast"):
            found = candidate.verdict
            name = found.path.relative_to(input_root(folder)).as_posix()
            if isinstance(found, Scan):
                cases.append(Source(name, found.read))
            elif not found.path.is_dir() or found.status == "failed":
                self.left_out.append(f"{name}: {found.reason}")
        if not cases:
            test = f"test{self.first.source.upper()}/"
            raise UserError(f"{folder} has no picture to score. Give a folder of them, or {test}.")
        self.cases = cases

    def write_report(self, evaluation: Evaluation, path: Path) -> None:
        picture_report.write_report(evaluation, self.views, path)

    def _add(self, case: Source) -> None:
        volume = case.read()
        self.warnings[case.name] += volume.warnings
        pixels = volume.voxels.T / self.first.source_scale.brightest
        results = {name: self._measure(name, case, pixels) for name in self.translators}
        if len(self.views) < SHOWN_CASES:
            self.views[case.name] = {k: picture_report.panels_of(v) for k, v in results.items()}
        results[COPY] = measure_stability(pixels, lambda same: {"translation": same}, self.seed)
        for name, result in results.items():
            self.measured[name][case.name] = replace(result, pictures={})
        self.scored.append(Scored(case.name, case.name, None, False, person=case.name))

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
