"""What a network makes of a scan. Only here are its channels known by their position."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from ugac_med.losses.distribution import GeneralizedGaussian


@dataclass(frozen=True, eq=False)
class Prediction:
    """Maps of (C, Z, Y, X), on the model's scale. A picture's colours share α and β.

    Attributes:
        scale: α of the image's error.
        shape: β of the image's error.
        affine: from X, Y and Z to millimetres in the world. It need be no input's.
    """

    image: Tensor
    scale: Tensor
    shape: Tensor
    affine: np.ndarray

    @classmethod
    def of(cls, outputs: Tensor, affine: np.ndarray) -> "Prediction":
        """From a network's (C + 2, Z, Y, X)."""
        return cls(outputs[:-2], outputs[-2:-1], outputs[-1:], affine)

    @property
    def sigma(self) -> Tensor:
        return GeneralizedGaussian(self.scale, self.shape).sigma

    @property
    def is_finite(self) -> bool:
        return bool((self.image.sum() + self.scale.sum() + self.shape.sum()).isfinite())
