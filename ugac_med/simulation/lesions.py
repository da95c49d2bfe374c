"""Random lesions, from scattered plaques to a tumour in its oedema."""

from typing import NamedTuple

import torch
from torch import Tensor

from ugac_med.simulation.fields import chance, pixel_positions, smoothing, uniform

TUMOUR_RADIUS_MM = (10.0, 52.0)  # with its oedema
PLAQUE_FIELD_MM = (12.0, 45.0)  # the radius within which plaques are scattered
REACH_MM = 12.0  # along the slice axis, the outline varies this far from the middle plane


class Shares(NamedTuple):
    """How far each takes the place of what lies beneath it. Necrosis lies on top."""

    oedema: Tensor
    tumour: Tensor
    necrosis: Tensor


class Lesions:
    """One lesion for each of `count` patches.

    A lesion is a field of depths: 0 outside it, and up to 1 in its middle. The depth decides what
    lies there.
    """

    def __init__(self, count: int, tumour_share: float, device: torch.device) -> None:
        self.count, self.device = count, device
        self.is_tumour = chance(tumour_share, count, 1, 1, 1, device=device)
        self.radius_mm = self._either(TUMOUR_RADIUS_MM, PLAQUE_FIELD_MM)
        self._edge = self._either((0.08, 0.3), (0.2, 0.55))
        self._severity = self._either((0.9, 1.25), (0.7, 1.15))
        self._cavity_edge = self._uniform(0.1, 0.7)
        # A start beyond 1 is never reached: not every lesion has a core, nor every core a cavity.
        self._tumour_from = self._either((0.25, 1.0), (2.0, 2.0))
        self._necrosis_from = torch.where(
            self.is_tumour, self._tumour_from + self._uniform(0.05, 0.6), self._uniform(0.7, 2.0)
        )

    def depths(
        self, centres_mm: Tensor, planes_mm: Tensor, size: tuple[int, int], spacing_mm: float
    ) -> Tensor:
        """(B, K, H, W), for (B, 2) centres in y and x, and (B, K) offsets along the slice axis."""
        y, x = (pixel_positions(side, spacing_mm, self.device) for side in size)

        def noise(length_mm: float) -> Tensor:
            rows, columns = (smoothing(p, len(p) * spacing_mm / 2, length_mm) for p in (y, x))
            planes = smoothing(planes_mm, REACH_MM, length_mm)
            shape = (self.count, planes.shape[2], rows.shape[1] * columns.shape[1])
            knots = planes @ torch.randn(shape, device=self.device)
            return rows @ knots.unflatten(2, (rows.shape[1], -1)) @ columns.T

        down = (y[:, None] - centres_mm[:, 0, None, None, None]) / self.radius_mm
        across = (x - centres_mm[:, 1, None, None, None]) / self.radius_mm
        through = planes_mm[..., None, None] / self.radius_mm + self._uniform(-0.6, 0.6)
        stretch, shear = self._uniform(0.75, 1.35), self._uniform(-0.5, 0.5)
        dome = (1 - through**2) - ((down * stretch) ** 2 + (across / stretch + shear * down) ** 2)
        # A tumour is a rough dome. Plaques are the peaks of the roughness, on a sunken dome.
        depths = dome * self._either((0.75, 0.95), (0.7, 1.0)) - self._either((0, 0), (0.7, 1.6))
        depths.addcmul_(noise(7.0), self._either((0.1, 0.3), (0.1, 0.45)))
        depths.addcmul_(noise(2.6), self._either((0.05, 0.15), (0.5, 0.8)))
        return depths.clamp_(0, 1)

    def shares(self, depths: Tensor) -> Shares:
        """For depths of four axes, the first of which is the patch."""
        return Shares(
            (depths / self._edge).clamp(0, 1) * self._severity * (0.85 + 0.15 * depths),
            ((depths - self._tumour_from) / 0.15).clamp(0, 0.9),
            ((depths - self._necrosis_from) / self._cavity_edge).clamp(0, 0.95),
        )

    def _either(self, tumour: tuple[float, float], plaques: tuple[float, float]) -> Tensor:
        return torch.where(self.is_tumour, self._uniform(*tumour), self._uniform(*plaques))

    def _uniform(self, low: float, high: float) -> Tensor:
        return uniform(low, high, self.count, 1, 1, 1, device=self.device)
