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
from ugac_med.store.blueprint import build_preprocessing
from ugac_med.store.model_file import Model
from ugac_med.transforms.grid import in_cubes
from ugac_med.transforms.head import head_mask
from ugac_med.volume import Volume

MOST_UNCOVERED = 0.05  # of the first input's head, that a further input may miss without a warning
UNCOVERED = Kind(
    "input_misses_head",
    "warning",
    "Its {contrast} misses {share:.0%} of the head in its {first}. "
    "Do not use the translation there.",
)


@dataclass(frozen=True, eq=False)
class Inputs:
    """All of them on one grid, and on the model's scale.

    Attributes:
        voxels: (planes, Z, Y, X), in the order in which the network reads them.
        affine: from X, Y and Z to millimetres in the world.
        restore: brings a (C, Z, Y, X) map from this grid to that of the outputs.
    """

    voxels: Tensor
    affine: np.ndarray
    warnings: tuple[str, ...]
    restore: Callable[[Tensor], Volume]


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
            aligned = self._aligned(prepared.volume, first.volume, name)
            missed = np.isnan(aligned)[head_mask(first.volume.voxels)].mean()
            if missed > MOST_UNCOVERED:
                warnings.append(UNCOVERED(contrast=name, share=missed, first=self.sources[0]))
            warnings += [Finding.of(warning).about(name) for warning in prepared.warnings]
            planes.append(torch.from_numpy(np.nan_to_num(aligned).T)[None])

        def restore(maps: Tensor) -> Volume:
            volume = volumes[0].with_voxels(first.restore(maps))
            return in_cubes(volume, self.spacing) if self.spacing else volume

        voxels = torch.cat([planes[index] for index in self._read_order]) if rest else planes[0]
        return Inputs(voxels, first.affine, tuple(warnings), restore)

    def _aligned(self, moving: Volume, fixed: Volume, name: str) -> np.ndarray:
        try:
            return onto(moving, fixed, find_motion(moving, fixed))
        except RegistrationError as error:
            raise ScanError(
                f"Its {name} cannot be registered to its {self.sources[0]}: {error}. "
                "Check that they show one person."
            ) from error
