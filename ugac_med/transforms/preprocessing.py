"""The way to the model's grid and back, which training and translation share."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from monai.data import MetaTensor
from monai.transforms import Compose, Transform
from torch import Tensor

from ugac_med.errors import UserError
from ugac_med.transforms.intensity import ScaleIntensity
from ugac_med.volume import Volume


@dataclass(frozen=True)
class Prepared:
    """A volume on the model's grid and scale, with its warnings."""

    image: MetaTensor
    warnings: tuple[str, ...] = ()

    @cached_property
    def voxels(self) -> Tensor:
        """(C, Z, Y, X), as a plain tensor: MetaTensors are slow in a loop."""
        return self.image.as_tensor().permute(0, 3, 2, 1).contiguous()

    @property
    def slices(self) -> Tensor:
        """(Z, Y, X), of a scan's one channel."""
        return self.voxels[0]

    @property
    def volume(self) -> Volume:
        return Volume(self.slices.numpy().T, self.image.affine.numpy())

    @property
    def spacing(self) -> tuple[float, ...]:
        """Millimetres along X, Y and Z."""
        return tuple(np.linalg.norm(self.image.affine[:3, :3], axis=0).tolist())


class Preprocessing:
    """A domain's transforms."""

    def __init__(self, transforms: Sequence[Transform]) -> None:
        self.transforms = transforms
        scalings = [step for step in transforms if isinstance(step, ScaleIntensity)]
        if len(scalings) != 1:
            raise UserError("The setting preprocessing must hold exactly one ScaleIntensity.")
        self.intensity = scalings[0]

    def prepare(self, volume: Volume) -> Prepared:
        volume = self.intensity.cleaned(volume)
        image: Any = volume
        warnings = list(volume.warnings)
        for transform in self.transforms:  # Compose would bury a ScanError in a RuntimeError
            image = transform(image)
            warnings += getattr(image, "meta", {}).pop("warnings", ())
        return Prepared(image, tuple(warnings))

    def restore(self, maps: Tensor, prepared: Prepared) -> np.ndarray:
        """(C, Z, Y, X) values on a prepared grid, back on the grid of the volume it came from."""
        if (colours := len(prepared.voxels)) > 1:  # a picture never left its grid
            return maps[:, 0].expand(colours, -1, -1).contiguous().permute(2, 1, 0).numpy()
        image = MetaTensor(
            maps.permute(0, 3, 2, 1),
            affine=prepared.image.affine,
            applied_operations=deepcopy(prepared.image.applied_operations),
        )
        return Compose(self.transforms).inverse(image).as_tensor()[0].numpy()
