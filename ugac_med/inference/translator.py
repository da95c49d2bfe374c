"""A person's scans in; another contrast and its uncertainty out."""

from collections.abc import Callable
from copy import deepcopy
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import nn

from ugac_med.batch.medium import SCANS, Medium, Pictures
from ugac_med.compute.hardware import Hardware
from ugac_med.direction import Direction
from ugac_med.errors import ScanError, UserError
from ugac_med.findings import Kind
from ugac_med.inference.exam_inputs import OnWorkingGrid
from ugac_med.inference.inputs import Inputs, OnSlicesOfFirst
from ugac_med.inference.translation import Translation
from ugac_med.inference.verdict import Judge
from ugac_med.inferers.epistemic import Epistemic
from ugac_med.inferers.fusion import for_inference
from ugac_med.inferers.prediction import Prediction
from ugac_med.inferers.runner import Runner
from ugac_med.inferers.slices import SliceInferer
from ugac_med.inferers.tiles import TileInferer
from ugac_med.io.images import as_volume
from ugac_med.losses.distribution import GeneralizedGaussian
from ugac_med.store.calibration import Correction
from ugac_med.store.model_file import Model, digest_of
from ugac_med.store.trained import Trained
from ugac_med.store.versions import versions
from ugac_med.transforms.pictures import ScalePicture
from ugac_med.volume import Volume

SPACING_MM = (0.1, 10.0)
NO_UNCERTAINTY = Kind(
    "no_uncertainty",
    "warning",
    "The model was trained without uncertainty, so there is a translation alone.",
)


class Translator:
    """One direction of a model. Make it with `Translator.load`."""

    def __init__(
        self,
        model: Model,
        direction: str,
        hardware: Hardware,
        inferer: Callable | None = None,
        identity: dict[str, str] | None = None,
        correction: Correction | None = None,
        epistemic: int = 0,
        network: nn.Module | None = None,
        spacing: float | None = None,
    ) -> None:
        """`network` runs instead of the model's own generator. It is copied, and left as it is."""
        stored = model.stored_as(direction)
        self.direction, (self.sources, self.target) = direction, Direction.parse(direction)
        self.source, self.for_pictures = self.sources[0], model.for_pictures
        self._model, self._identity, self._correction = model, identity or {}, correction
        self._factor = correction.factor if correction else 1.0
        self.spacing = _checked_spacing(spacing, model)
        self.source_scale, self.target_scale = map(model.intensity, (self.source, self.target))
        self.judge = Judge(model, stored, self._factor)
        usual: Callable = TileInferer() if model.for_pictures else SliceInferer()
        inferer = inferer or usual
        self._gather: Callable[..., Inputs] = (
            OnWorkingGrid(model, direction, self.spacing, getattr(inferer, "air_level", 0))
            if model.reads_exams
            else OnSlicesOfFirst(model, direction, self.spacing)
        )
        network = model.network(stored) if network is None else network
        self._replaced = _replacements(network, inferer, model, stored, usual)

        def runner(spare: nn.Module) -> Runner:
            return Runner(for_inference(spare.eval(), hardware), inferer, hardware)

        self.network, self._there = network, runner(deepcopy(network))
        self._epistemic = Epistemic(runner(deepcopy(network)), epistemic) if epistemic else None

    @classmethod
    def load(
        cls,
        model: str | Path | None = None,
        direction: str | None = None,
        *,
        device: str = "auto",
        precision: str = "auto",
        spacing: float | None = None,
        epistemic: int = 0,
        calibrated: bool = True,
        inferer: Callable | None = None,
        trust_classes: bool = False,
    ) -> Self:
        """Open a training run, or by default the shipped model, in its first direction.

        Args:
            spacing: the outputs get cubic voxels of this size in mm, not the first input's grid.
            epistemic: the number of further passes with dropout, for `epistemic` and `total`.
            calibrated: whether to apply the calibration beside the weights, if there is one.
            trust_classes: whether the model may name classes from outside ugac-med and MONAI.
        """
        hardware = Hardware.choose(device, precision)
        trained = Trained(model, direction, trust_classes)
        correction = trained.correction if calibrated else None
        parts = (hardware, inferer, trained.identity, correction, epistemic)
        return cls(trained.model, trained.direction, *parts, spacing=spacing)

    @property
    def medium(self) -> Medium:
        """How a batch finds its inputs and writes its outputs."""
        scale = self.target_scale
        return Pictures(scale.bits, scale.grey) if isinstance(scale, ScalePicture) else SCANS

    @property
    def target_window(self) -> tuple[float, float] | None:
        """The range of the translation, if it has calibrated units."""
        return self.target_scale.window

    @property
    def provenance(self) -> dict[str, Any]:
        model, hardware = self._model, self._there.hardware
        descent = {"lineage": model.lineage, "licences": model.licences}
        asked = {"spacing": self.spacing, "precision": hardware.asked_precision}
        return {
            "model": {**self._identity, "simulated": model.simulated, **model.training, **descent},
            "settings": {
                "direction": self.direction,
                "hardware": str(hardware),
                "air_level": getattr(self._there.inferer, "air_level", 0),
                "epistemic": self._epistemic.passes if self._epistemic else 0,
                "calibration": self._correction and self._correction.model_dump(),
                **{name: value for name, value in asked.items() if value},
                **self._replaced,
            },
            "units": self.target_scale.units,
            "window": self.target_window and list(self.target_window),
            "versions": versions(),
        }

    def translate(self, image: Any, *others: Any, affine: Any = None) -> Translation:
        """One image for each of `sources`. Raises ScanError if one is no usable scan.

        Each is a path, a DICOM folder, a nibabel or SimpleITK image, a MONAI MetaTensor, or an
        array. Arrays need `affine`, from their indices to RAS millimetres.
        """
        if self.for_pictures:
            raise UserError("The model was trained on pictures, but this needs one for scans.")
        self._check_count(1 + len(others))
        pairs = zip((image, *others), self.sources, strict=True)
        return self.translate_volume(*(as_volume(each, affine, domain=d) for each, d in pairs))

    def translate_volume(self, volume: Volume, *others: Volume) -> Translation:
        """One volume for each of `sources`, as it was read."""
        inputs = self.prepare(volume, *others)
        prediction = inputs.predict(self._there)
        if not prediction.is_finite:
            raise ScanError("The model gave values that are not finite for it.")
        warnings = inputs.warnings + (() if self._model.uncertainty else (NO_UNCERTAINTY(),))
        verdict = self.judge(warnings, prediction)
        return Translation(
            self._maps(prediction, inputs),
            verdict.warnings,
            verdict.trust,
            expected_error=verdict.expected_error,
            inputs=(volume, *others),
            settings={"direction": self.direction, **self.provenance},
        )

    def prepare(self, *volumes: Volume) -> Inputs:
        self._check_count(len(volumes))
        return self._gather(list(map(self.judge.checked, volumes, self.sources)))

    def _maps(self, prediction: Prediction, inputs: Inputs) -> dict[str, Volume]:
        """On the grid of the outputs, in the target's own units."""
        image, unit = inputs.restore(prediction.image), self.target_scale.unit
        maps = {"translation": self.target_scale.in_own_units(image.voxels)}
        if self._model.uncertainty:
            maps["scale"] = self._factor * unit * inputs.restore(prediction.scale).voxels
            maps["shape"] = inputs.restore(prediction.shape).voxels
            # From the resampled α and β, so that the three agree in every voxel.
            maps["uncertainty"] = _sigma(maps["scale"], maps["shape"])
        if self._epistemic:
            spread = self._epistemic.sigma(inputs.predict, prediction)
            maps["epistemic"] = unit * inputs.restore(spread).voxels
            if self._model.uncertainty:
                maps["total"] = np.hypot(maps["uncertainty"], maps["epistemic"])
        return {kind: image.with_voxels(values) for kind, values in maps.items()}

    def _check_count(self, count: int) -> None:
        if count != len(self.sources):
            wanted = " and ".join(self.sources)
            raise UserError(f"{self.direction} reads {wanted}, but {count} were given.")


def _checked_spacing(spacing: float | None, model: Model) -> float | None:
    if spacing is None:
        return None
    if model.for_pictures:
        raise UserError("--spacing is not for pictures. Leave it out.")
    least, most = SPACING_MM
    if not least <= spacing <= most:
        raise UserError(f"--spacing takes from {least:g} to {most:g} millimetres, not {spacing}.")
    return float(spacing)


def _replacements(
    network: nn.Module, inferer: Callable, model: Model, direction: str, usual: Callable
) -> dict[str, str]:
    """For the sidecar, so that what other parts made never counts as done."""
    found, digest = {}, digest_of(network.state_dict())
    name = f"{type(network).__module__}.{type(network).__qualname__}"
    if (name, digest) != (model.generator["_target_"], digest_of(model.weights_of(direction))):
        found["network"] = f"{name} {digest}"
    if type(inferer) is not type(usual):
        found["inferer"] = type(inferer).__qualname__
    return found


def _sigma(scale: np.ndarray, shape: np.ndarray) -> np.ndarray:
    """Piece by piece in the order of the memory, so that the steps between stay in the cache."""
    sigma = np.empty_like(scale)
    slowest = int(np.argmax(sigma.strides))
    pieces = (torch.from_numpy(array).split(4, slowest) for array in (scale, shape, sigma))
    for scales, shapes, sigmas in zip(*pieces, strict=True):
        sigmas.copy_(GeneralizedGaussian(scales, shapes).sigma)
    return sigma
