"""The way to the model's grid and back, which training and translation share."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ugac_med.errors import UserError
from ugac_med.transforms.intensity import ScaleIntensity
from ugac_med.transforms.pictures import ScalePicture
from ugac_med.transforms.step import Step, Undo
from ugac_med.volume import Volume


@dataclass(frozen=True)
class Prepared:
    """A volume on the model's grid and scale. A picture's third axis holds its colours."""

    volume: Volume
    way_back: Sequence[Undo] = ()
    is_picture: bool = False

    @cached_property
    def voxels(self) -> Tensor:
        """(C, Z, Y, X). A picture is one slice, with a channel for each colour."""
        planes = torch.from_numpy(self.volume.voxels).permute(2, 1, 0).contiguous()
        return planes[:, None] if self.is_picture else planes[None]

    @property
    def slices(self) -> Tensor:
        """(Z, Y, X), of a scan's one channel."""
        return self.voxels[0]

    @property
    def affine(self) -> np.ndarray:
        return self.volume.affine

    @property
    def spacing(self) -> tuple[float, ...]:
        """Millimetres along X, Y and Z."""
        return tuple(self.volume.spacing.tolist())

    @property
    def warnings(self) -> tuple[str, ...]:
        return self.volume.warnings

    @property
    def image(self) -> Any:
        """A (C, X, Y, Z) MetaTensor, for MONAI's datasets."""
        from monai.data import MetaTensor

        return MetaTensor(self.voxels.permute(0, 3, 2, 1), torch.tensor(self.affine))

    def restore(self, maps: Tensor) -> np.ndarray:
        """(C, Z, Y, X) values on this grid, back on the grid of the volume that it came from."""
        values = maps.expand_as(self.voxels).flatten(0, 1).contiguous().numpy().T
        for undo in self.way_back:
            values = undo(values)
        return values


class Preprocessing:
    """A domain's steps."""

    def __init__(self, steps: Sequence[Step]) -> None:
        self.steps = steps
        scalings = [step for step in steps if isinstance(step, ScaleIntensity)]
        if len(scalings) != 1:
            raise UserError("The setting preprocessing must hold exactly one ScaleIntensity.")
        self.intensity = scalings[0]

    def prepare(self, volume: Volume) -> Prepared:
        volume, undoing = self.intensity.cleaned(volume), []
        for step in self.steps:
            volume, undo = step.apply(volume)
            undoing.append(undo)
        return Prepared(volume, undoing[::-1], isinstance(self.intensity, ScalePicture))
