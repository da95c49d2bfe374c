"""A generator with its inferer and its device: prepared voxels in, three kinds of map out."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from ugac_med.compute.hardware import Hardware
from ugac_med.errors import ScanError
from ugac_med.inferers.prediction import Prediction
from ugac_med.networks.generator import context_steps


class Runner(nn.Module):
    """`network` must be on the device already. Any MONAI inferer will do."""

    def __init__(self, network: nn.Module, inferer: Callable, hardware: Hardware) -> None:
        super().__init__()
        self.network, self.inferer, self.hardware = network, inferer, hardware
        self.training, self.out_channels = False, getattr(network, "channels", 1) + 2

    def forward(self, planes: Tensor) -> Tensor:
        with self.hardware.autocast():  # here, as it holds for one thread only
            outputs = self.network(self.hardware.send(planes.float())).float()
        if outputs.shape[1] != (wanted := self.out_channels):
            raise ScanError(
                f"The network gave {outputs.shape[1]} channels, not {wanted}: the image, α and β."
            )
        return outputs

    def predict(
        self, voxels: Tensor, affine: np.ndarray, which: Tensor | None = None
    ) -> Prediction:
        """From (inputs or colours, Z, Y, X) on the grid of `affine`. `which` picks some slices."""
        return Prediction.of(self.run(voxels, float(np.linalg.norm(affine[:3, 2])), which), affine)

    @torch.no_grad()
    def run(self, voxels: Tensor, thickness_mm: float, which: Tensor | None = None) -> Tensor:
        """(inputs or colours, Z, Y, X) to (channels + 2, Z, Y, X). `which` picks some slices."""
        planes = with_context(voxels, self.network, thickness_mm, which)
        axis = 2 + getattr(self.inferer, "spatial_dim", 0)  # along which MONAI's cuts slices
        return self.inferer(planes[None].movedim(2, axis), self).movedim(axis, 2)[0].cpu()


def with_context(
    voxels: Tensor, network: object, thickness_mm: float, which: Tensor | None = None
) -> Tensor:
    """(C, Z, Y, X) to the planes that a generator reads. The first and last slice repeat."""
    steps, depth = context_steps(network, thickness_mm), voxels.shape[1]
    if which is None and steps == [0]:
        return voxels
    slices = torch.arange(depth) if which is None else which
    return voxels[:, (torch.tensor(steps)[:, None] + slices).clamp(0, depth - 1)].flatten(0, 1)
