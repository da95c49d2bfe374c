"""A person's scans in; another contrast and its uncertainty out."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from ugac_med.batch.medium import SCANS, Medium
from ugac_med.compute.hardware import Hardware
from ugac_med.data.alignment import find_motion, onto
from ugac_med.data.registration import RegistrationError
from ugac_med.direction import Direction
from ugac_med.errors import ScanError, UserError
from ugac_med.inference.signals import Signals, measure
from ugac_med.inference.translation import Translation
from ugac_med.inference.trust import Judge
from ugac_med.inferers.epistemic import Epistemic
from ugac_med.inferers.fusion import for_inference
from ugac_med.inferers.runner import Runner
from ugac_med.inferers.slices import SliceInferer
from ugac_med.io.images import as_volume
from ugac_med.losses.distribution import GeneralizedGaussian
from ugac_med.store.blueprint import build_preprocessing
from ugac_med.store.calibration import Correction
from ugac_med.store.model_file import Model, digest_of
from ugac_med.store.trained import Trained
from ugac_med.store.versions import versions
from ugac_med.transforms.head import head_mask
from ugac_med.transforms.preprocessing import Prepared
from ugac_med.volume import Volume

MOST_UNCOVERED = 0.05  # of the first input's head, that a further input may miss without a warning
NO_UNCERTAINTY = "The model was trained without uncertainty, so there is a translation alone."


class Translator:
    """One direction of a model. Make it with `Translator.load`."""

    for_pictures = False
    default_inferer: Callable = SliceInferer()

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
    ) -> None:
        """`network` runs instead of the model's own generator. It is copied, and left as it is."""
        self._check_medium(model)
        stored = model.stored_as(direction)
        self.direction, (self.sources, self.target) = direction, Direction.parse(direction)
        self.source = self.sources[0]
        self._read_order = [self.sources.index(name) for name in Direction.parse(stored).sources]
        self._model, self._identity, self._correction = model, identity or {}, correction
        self.preprocessing = [build_preprocessing(model.preprocessing[d]) for d in self.sources]
        self._output = model.intensity(self.target)
        factor = correction.factor if correction else 1.0
        self.judge = Judge.of(model, stored, factor, self.medium.noun)
        inferer = inferer or self.default_inferer
        network = model.network(stored) if network is None else network
        self._replaced = _replacements(network, inferer, model, stored, self.default_inferer)

        def runner(spare: nn.Module) -> Runner:
            return Runner(for_inference(spare.eval(), hardware), inferer, hardware)

        self.network, self._there = network, runner(deepcopy(network))
        self._back = runner(model.network(str(Direction.parse(stored).back)))
        self._with_dropout = runner(deepcopy(network)) if epistemic else None
        self._epistemic = self._with_dropout and Epistemic(self._with_dropout, epistemic)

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
        inferer: Callable | None = None,
        trust_classes: bool = False,
    ) -> Self:
        """Open a training run, or by default the shipped model, in its first direction.

        Args:
            epistemic: the number of further passes with dropout, for `epistemic` and `total`.
            calibrated: whether to apply the calibration beside the weights, if there is one.
            trust_classes: whether the model may name classes from outside ugac-med and MONAI.
        """
        hardware, trained = (
            Hardware.choose(device, precision),
            Trained(model, direction, trust_classes),
        )
        cls._check_medium(trained.model)
        correction = trained.correction if calibrated else None
        parts = (hardware, inferer, trained.identity, correction, epistemic)
        return cls(trained.model, trained.direction, *parts)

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
        descent = {"lineage": model.lineage, "licences": model.licences}
        return {
            "model": {**self._identity, "simulated": model.simulated, **model.training, **descent},
            "settings": {
                "direction": self.direction,
                "hardware": str(self._there.hardware),
                "air_level": getattr(self._there.inferer, "air_level", 0),
                "epistemic": self._epistemic.passes if self._epistemic else 0,
                "calibration": self._correction and self._correction.model_dump(),
                **self._replaced,
            },
            "units": self._output.units,
            "versions": versions(),
        }

    def translate(self, image: Any, *others: Any, affine: Any = None) -> Translation:
        """One image for each of `sources`. Raises ScanError if one is no usable scan.

        Each is a path, a DICOM folder, a nibabel or SimpleITK image, a MONAI MetaTensor, or an
        array. Arrays need `affine`, from their indices to RAS millimetres.
        """
        self._check_count(others)
        pairs = zip((image, *others), self.sources, strict=True)
        return self.translate_volume(*(as_volume(each, affine, domain=d) for each, d in pairs))

    def prepare(self, volume: Volume, *others: Volume) -> tuple[Prepared, Tensor, tuple[str, ...]]:
        """The first input prepared; all on its grid, in the network's order; and the warnings."""
        self._check_count(others)
        first, *rest = map(lambda p, v: p.prepare(v), self.preprocessing, (volume, *others))
        inputs, warnings = [first.voxels], list(first.warnings)
        for name, prepared in zip(self.sources[1:], rest, strict=True):
            try:
                motion = find_motion(prepared.volume, first.volume)
            except RegistrationError as error:
                raise ScanError(
                    f"Its {name} cannot be registered to its {self.source}: {error}. "
                    "Check that they show one person."
                ) from error
            aligned = onto(prepared.volume, first.volume, motion)
            missed = np.isnan(aligned)[head_mask(first.volume.voxels)].mean()
            if missed > MOST_UNCOVERED:
                warnings.append(
                    f"Its {name} misses {missed:.0%} of the head in its {self.source}. "
                    "Do not use the translation there."
                )
            warnings += [f"Its {name}: {text}" for text in prepared.warnings]
            inputs.append(torch.from_numpy(np.nan_to_num(aligned).T)[None])
        voxels = torch.cat([inputs[index] for index in self._read_order]) if rest else inputs[0]
        return first, voxels, tuple(warnings)

    def translate_volume(self, volume: Volume, *others: Volume) -> Translation:
        """The outputs lie on the grid of the first."""
        prepared, voxels, warnings = self.prepare(volume, *others)
        thickness = prepared.spacing[2]
        outputs = self.run(voxels, thickness)
        if not outputs.sum().isfinite():
            raise ScanError("The model gave values that are not finite for it.")

        restored = partial(self.preprocessing[0].restore, prepared=prepared)
        image, scale, shape = outputs.split([len(outputs) - 2, 1, 1])
        maps = {"translation": self._output.in_own_units(restored(image))}
        if self._model.uncertainty:
            factor = self._correction.factor if self._correction else 1.0
            maps |= {
                "scale": factor * self._output.unit * restored(scale),
                "shape": restored(shape),
            }
            # From the resampled α and β, so that the three agree in every voxel.
            maps["uncertainty"] = _sigma(maps["scale"], maps["shape"])
        else:
            warnings += (NO_UNCERTAINTY,)
        if self._epistemic and (runner := self._with_dropout):
            spread = self._epistemic.sigma(lambda: runner.run(voxels, thickness)[:-2], centre=image)
            maps["epistemic"] = self._output.unit * restored(spread)
            if self._model.uncertainty:
                maps["total"] = np.hypot(maps["uncertainty"], maps["epistemic"])
        verdict = self.judge(self.signals(voxels, prepared.image.affine.numpy(), outputs))
        return Translation(
            {kind: volume.with_voxels(values) for kind, values in maps.items()},
            warnings + verdict.reasons,
            "review" if verdict.review else "ok",
            expected_error=verdict.expected_error,
            source=volume,
            settings={"direction": self.direction, **self.provenance},
        )

    def run(self, voxels: Tensor, thickness_mm: float, which: Tensor | None = None) -> Tensor:
        """Prepared (inputs, Z, Y, X) to the image, α and β, of all slices or of `which`."""
        return self._there.run(voxels, thickness_mm, which)

    def signals(self, voxels: Tensor, affine: np.ndarray, outputs: Tensor | None = None) -> Signals:
        """What the verdict rests on, for prepared inputs. `outputs` saves a pass."""
        there = self._there.leg(float(np.linalg.norm(affine[:3, 2])), *voxels.split(1)[1:])
        translated = None if outputs is None else outputs.transpose(0, 1)
        return measure(voxels, affine, there, self._back.leg(), translated)

    @classmethod
    def _check_medium(cls, model: Model) -> None:
        if model.for_pictures != cls.for_pictures:
            asked = "scans" if model.for_pictures else "pictures"
            raise UserError(
                f"The model was trained on {model.medium}, but this needs one for {asked}."
            )

    def _check_count(self, others: Sequence[object]) -> None:
        if 1 + len(others) != len(self.sources):
            wanted = " and ".join(self.sources)
            raise UserError(f"{self.direction} reads {wanted}, but {1 + len(others)} were given.")


def _replacements(
    network: nn.Module, inferer: Callable, model: Model, direction: str, usual: Callable
) -> dict[str, str]:
    """For the sidecar, so that what other parts made never counts as done."""
    found, digest = {}, digest_of(network.state_dict())
    name = f"{type(network).__module__}.{type(network).__qualname__}"
    if (name, digest) != (model.generator["_target_"], digest_of(model.weights[direction])):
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
