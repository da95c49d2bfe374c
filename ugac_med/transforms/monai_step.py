"""Any MONAI transform as a step of the preprocessing."""

from copy import deepcopy

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import InvertibleTransform, Transform

from ugac_med.transforms.step import Step, Undo
from ugac_med.volume import Volume


class MonaiStep(Step):
    def __init__(self, transform: Transform) -> None:
        self.transform = transform

    def apply(self, volume: Volume) -> tuple[Volume, Undo]:
        made = self.transform(as_tensor(volume))
        affine, operations = made.affine, made.applied_operations

        def undo(values: np.ndarray) -> np.ndarray:
            if not isinstance(self.transform, InvertibleTransform):
                return values
            image = as_tensor(Volume(values, affine.numpy()))
            image.applied_operations = deepcopy(operations)
            return self.transform.inverse(image).as_tensor()[0].numpy()

        warnings = (*volume.warnings, *made.meta.get("warnings", ()))
        return Volume(made.as_tensor()[0].numpy(), affine.numpy(), warnings), undo


def as_tensor(volume: Volume, **meta: object) -> MetaTensor:
    """A copy, of (1, I, J, K)."""
    voxels = torch.from_numpy(np.array(volume.voxels, np.float32))
    return MetaTensor(voxels[None], torch.tensor(volume.affine), meta)
