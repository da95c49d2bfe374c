"""One scan in; the other contrast and its uncertainty out."""

from pathlib import Path
from typing import Any, Self

import nibabel as nib
import numpy as np
import torch

from ugac_med.batch.medium import SCANS, Medium
from ugac_med.compute.hardware import Hardware
from ugac_med.errors import ScanError, UserError
from ugac_med.inference import trust
from ugac_med.inference.translation import Translation
from ugac_med.inferers.epistemic import Epistemic
from ugac_med.inferers.fusion import for_inference
from ugac_med.inferers.slices import Inferer, SliceInferer
from ugac_med.io.nifti import from_image
from ugac_med.losses.distribution import GeneralizedGaussian
from ugac_med.store.blueprint import build_preprocessing
from ugac_med.store.calibration import Calibration, Correction
from ugac_med.store.exported import sha256_of
from ugac_med.store.model_file import SHIPPED, Model, locate
from ugac_med.store.versions import versions
from ugac_med.transforms.head import head_mask
from ugac_med.transforms.preprocessing import Prepared
from ugac_med.volume import Volume

SIMULATED = "The model was trained on simulated heads alone: its output on real scans is not valid."
UNFINISHED = "The model's training has not finished, so nothing says how far to trust it."
NO_UNCERTAINTY = "The model was trained without uncertainty, so there is a translation alone."


class Translator:
    """One direction of a model. Make it with `Translator.load`."""

    for_pictures = False
    default_inferer: Inferer = SliceInferer()

    def __init__(
        self,
        model: Model,
        direction: str,
        hardware: Hardware,
        inferer: Inferer,
        identity: dict[str, str] | None = None,
        correction: Correction | None = None,
        epistemic: int = 0,
    ) -> None:
        if model.for_pictures != self.for_pictures:
            own, asked = ("pictures", "scans") if model.for_pictures else ("scans", "pictures")
            raise UserError(f"The model was trained on {own}, but this needs one for {asked}.")
        if direction not in model.directions:
            choices = " or ".join(model.directions)
            raise UserError(f"The model has no direction {direction}. Use {choices}.")
        index = model.directions.index(direction)
        self.direction = direction
        self.source, self.target = model.domains[index], model.domains[1 - index]
        self.sources = (self.source,)
        self._model, self._hardware, self._inferer = model, hardware, inferer
        self._identity = identity or {}
        self._preprocessing = build_preprocessing(model.preprocessing[index])
        self._output = model.intensity(1 - index)
        self._network, self._back = (
            for_inference(model.network(i), hardware) for i in (index, 1 - index)
        )
        self._seen = model.seen[index] if model.seen else None
        self._correction = correction
        self._epistemic = None
        if epistemic:
            self._epistemic = Epistemic(for_inference(model.network(index), hardware), epistemic)

    @classmethod
    def load(
        cls,
        model: str | Path | None = None,
        direction: str | None = None,
        *,
        device: str = "auto",
        precision: str = "auto",
        epistemic: int = 0,
        calibrated: bool = True,
        inferer: Inferer | None = None,
    ) -> Self:
        """Open a training run, or by default the shipped model, from its first domain.

        Args:
            epistemic: the number of further passes with dropout, for `epistemic` and `total`.
            calibrated: whether to apply the calibration beside the weights, if there is one.
        """
        hardware = Hardware.choose(device, precision)
        path = locate(model)
        loaded = Model.load(path)
        identity = {
            "name": "shipped" if path == SHIPPED else "/".join(path.resolve().parts[-2:]),
            "sha256": sha256_of(path),
        }
        direction = direction or loaded.directions[0]
        corrections = Calibration.load(path, identity["sha256"]).directions if calibrated else {}
        correction = corrections.get(direction)
        inferer = inferer or cls.default_inferer
        return cls(loaded, direction, hardware, inferer, identity, correction, epistemic)

    @property
    def medium(self) -> Medium:
        """How a batch finds its inputs and writes its outputs."""
        return SCANS

    @property
    def target_window(self) -> tuple[float, float] | None:
        """The range of the translation, if it has calibrated units."""
        return self._output.window

    @property
    def provenance(self) -> dict[str, Any]:
        model = self._model
        return {
            "model": {**self._identity, "simulated": model.simulated, **model.training},
            "settings": {
                "direction": self.direction,
                "hardware": str(self._hardware),
                "air_level": getattr(self._inferer, "air_level", 0),
                "epistemic": self._epistemic.passes if self._epistemic else 0,
                "calibration": self._correction and self._correction.model_dump(),
            },
            "units": self._output.units,
            "versions": versions(),
        }

    def translate(self, image: nib.spatialimages.SpatialImage) -> Translation:
        """Translate a nibabel image. Raises ScanError if it is no usable scan."""
        return self.translate_volume(from_image(image))

    def translate_volume(self, volume: Volume, *others: Volume) -> Translation:
        prepared = self._preprocessing.prepare(volume)
        outputs = self._inferer(prepared.slices, self._network, self._hardware)
        if not outputs.sum().isfinite():
            raise ScanError("The model gave values that are not finite for it.")

        def restored(channel: int) -> np.ndarray:
            return self._preprocessing.restore(outputs[:, channel], prepared)

        maps = {"translation": self._output.in_own_units(restored(0))}
        warnings = prepared.warnings
        if self._model.uncertainty:
            factor = self._correction.factor if self._correction else 1.0
            scale, shape = factor * self._output.unit * restored(1), restored(2)
            # From the resampled α and β, so that the three agree in every voxel.
            maps |= {"scale": scale, "shape": shape, "uncertainty": _sigma(scale, shape)}
        else:
            warnings += (NO_UNCERTAINTY,)
        if self._epistemic:
            spread = self._epistemic.sigma(
                lambda network: self._inferer(prepared.slices, network, self._hardware)[:, 0],
                centre=outputs[:, 0],
            )
            maps["epistemic"] = self._output.unit * self._preprocessing.restore(spread, prepared)
            if self._model.uncertainty:
                maps["total"] = np.hypot(maps["uncertainty"], maps["epistemic"])
        verdict = self._judge(prepared, outputs)
        volumes = {kind: volume.with_voxels(voxels) for kind, voxels in maps.items()}
        return Translation(
            volumes, warnings + verdict.reasons, "review" if verdict.review else "ok"
        )

    def _judge(self, prepared: Prepared, outputs: torch.Tensor) -> trust.Verdict:
        if self._model.simulated:
            return trust.Verdict(True, (SIMULATED,))
        if self._seen is None:
            return trust.Verdict(True, (UNFINISHED,))
        slices, way = prepared.slices, (self._network, self._back, self._inferer, self._hardware)
        head, thickness = head_mask(slices.numpy().T).T, prepared.spacing[2]
        signals = trust.measure(slices, head, thickness, *way, translated=outputs)
        return trust.judge(signals, self._seen, self.source)


def _sigma(scale: np.ndarray, shape: np.ndarray) -> np.ndarray:
    """Piece by piece in the order of the memory, so that the steps between stay in the cache."""
    sigma = np.empty_like(scale)
    slowest = int(np.argmax(sigma.strides))
    pieces = (torch.from_numpy(array).split(4, slowest) for array in (scale, shape, sigma))
    for scales, shapes, sigmas in zip(*pieces, strict=True):
        sigmas.copy_(GeneralizedGaussian(scales, shapes).sigma)
    return sigma
