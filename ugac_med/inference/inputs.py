"""From a person's volumes to what a network reads, and the way back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ugac_med.data.alignment import RegistrationError, find_motion, onto
from ugac_med.direction import Direction
from ugac_med.errors import ScanError
from ugac_med.findings import Finding, Kind
from ugac_med.inference.verdict import first_reason
from ugac_med.inferers.prediction import Prediction
from ugac_med.inferers.runner import Runner, with_context
from ugac_med.io.checks import check_resampled
from ugac_med.store.blueprint import build_preprocessing
from ugac_med.store.model_file import Model
from ugac_med.synthesis.resampling import resampled
from ugac_med.transforms.grid import forwards
from ugac_med.transforms.head import head_mask
from ugac_med.volume import Grid, Volume

MOST_UNCOVERED = 0.05  # of the first input's head, that a further input may miss without a warning
UNCOVERED = Kind(
    "input_misses_head",
    "review",
    "Its {contrast} misses {share:.0%} of the head in its {first}. "
    "Do not use the translation there.",
)


@dataclass(frozen=True, eq=False)
class Inputs:
    """All of them on one grid, and on the model's scale.

    Attributes:
        voxels: (contrasts, Z, Y, X), in the order in which the network reads them.
        affine: from X, Y and Z to millimetres in the world.
        restore: brings a (C, Z, Y, X) map from this grid to that of the outputs.
    """

    voxels: Tensor
    affine: np.ndarray
    warnings: tuple[str, ...]
    restore: Callable[[Tensor], Volume]

    @property
    def thickness_mm(self) -> float:
        return float(np.linalg.norm(self.affine[:3, 2]))

    def planes(self, network: object) -> Tensor:
        """(planes, Z, Y, X), as an inferer takes them."""
        return with_context(self.voxels, network, self.thickness_mm)

    def predict(self, runner: Runner) -> Prediction:
        return runner.predict(self.voxels, self.affine)


class OnSlicesOfFirst:
    """For a model with a generator for each direction: further inputs come onto the first.

    The outputs lie on the first's grid or, with `spacing`, on cubes of that size along its axes.
    """

    def __init__(self, model: Model, direction: str, spacing: float | None = None) -> None:
        self.sources, self.spacing = Direction.parse(direction).sources, spacing
        self.preprocessing = [build_preprocessing(model.preprocessing[d]) for d in self.sources]
        stored = Direction.parse(model.stored_as(direction))
        self._read_order = [self.sources.index(name) for name in stored.sources]

    def __call__(self, volumes: Sequence[Volume]) -> Inputs:
        first, *rest = (own.prepare(v) for own, v in zip(self.preprocessing, volumes, strict=True))
        planes = [first.voxels]
        warnings = [*first.warnings, *self.preprocessing[0].intensity.findings(volumes[0])]
        for name, prepared in zip(self.sources[1:], rest, strict=True):
            motion = motion_of(prepared.volume, first.volume, name, self.sources[0])
            aligned = onto(prepared.volume, first.volume, motion)
            missed = np.isnan(aligned)[head_mask(first.volume.voxels)].mean()
            if missed > MOST_UNCOVERED:
                warnings.append(UNCOVERED(contrast=name, share=missed, first=self.sources[0]))
            warnings += [Finding.of(warning).about(name) for warning in prepared.warnings]
            planes.append(torch.from_numpy(np.nan_to_num(aligned).T)[None])

        def restore(maps: Tensor) -> Volume:
            volume = volumes[0].with_voxels(first.restore(maps))
            return brought_to(on_cubes(volume, self.spacing), volume) if self.spacing else volume

        voxels = torch.cat([planes[index] for index in self._read_order]) if rest else planes[0]
        return Inputs(voxels, first.affine, tuple(warnings), restore)


def motion_of(moving: Volume, fixed: Volume, name: str, first: str) -> np.ndarray:
    """As `find_motion`. The names are those of their contrasts."""
    try:
        return find_motion(moving, fixed)
    except RegistrationError as error:
        fault = first_reason((moving, fixed), (name, first))
        cause = f". {fault}" if fault else f": {error}."
        raise ScanError(f"Its {name} cannot be registered to its {first}{cause}") from error


def on_cubes(volume: Volume, spacing: float) -> Grid:
    grid = volume.grid.in_cubes(spacing)
    check_resampled(grid.shape)
    return grid


def brought_to(grid: Grid, volume: Volume) -> Volume:
    """No value leaves the range of the given ones, so that α stays positive."""
    values = resampled(volume, grid, as_scanned=True)
    if np.may_share_memory(values, volume.voxels):  # a view, which may run backwards
        return Volume(forwards(values), grid.affine)
    return Volume(values.clip(volume.voxels.min(), volume.voxels.max()), grid.affine)
