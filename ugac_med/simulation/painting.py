"""The same random lesion, painted into real patches of several contrasts."""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from ugac_med.simulation.fields import chance, constant, pixel_positions, smooth_planes
from ugac_med.simulation.lesions import Lesions
from ugac_med.simulation.settings import check_shares
from ugac_med.simulation.tissues import CONTRASTS, T, canonical_signal, random_signal, target_signal

ABSENT = -1
# In multiples of the head's mean: the darkest grey or white matter, their typical mean, and the
# brightest of them. The ends leave room for a coil's shading.
BRAIN_RANGE = {
    "t1": (0.55, 1.15, 2.2),
    "t2": (0.5, 1.0, 1.9),
    "flair": (0.65, 1.3, 2.3),
    "pd": (0.65, 1.2, 2.0),
}
WHITE_MATTER = {"t1": 1.4, "t2": 0.82, "flair": 1.3, "pd": 1.1}  # on that scale
BLOCK_MM = 3.5  # where the brain lies is worked out on blocks
SURROUND = 5  # blocks across the neighbourhood that must be brain-like, which no scalp is
LEAST_TISSUE = 0.65  # of that neighbourhood
DIMMEST = 0.7  # of the typical mean, for the tissue in it; muscle is dimmer
GRAIN = 0.05
MOTTLE, MOTTLE_MM = 0.06, 3.0  # a real lesion is uneven


class PaintedPatches(NamedTuple):
    inputs: Tensor
    targets: Tensor
    mask: Tensor  # (B, 1, H, W): how fully a lesion covers each pixel of the targets, from 0 to 1


class PaintedLesions:
    """Paints a lesion into a `share` of the patches. A `tumour_share` of them are tumours."""

    def __init__(
        self, share: float = 0.5, tumour_share: float = 0.6, lesion_power: Sequence[float] = ()
    ) -> None:
        check_shares(share=share, tumour_share=tumour_share)
        self.share, self.tumour_share, self.lesion_power = share, tumour_share, lesion_power

    def prepare(
        self,
        contrasts: Sequence[str],
        spacing_mm: float,
        device: torch.device,
        by_white_matter: Collection[str] = (),
    ) -> None:
        """`contrasts` are the model's, which a call refers to by their numbers."""
        known = [CONTRASTS.index(name) if name in CONTRASTS else ABSENT for name in contrasts]
        self._known = torch.tensor(known, device=device)
        units = [[WHITE_MATTER[name] if name in by_white_matter else 1] for name in CONTRASTS]
        ranges = torch.tensor([BRAIN_RANGE[name] for name in CONTRASTS]) / torch.tensor(units)
        self._ranges, self._spacing_mm = ranges.to(device), spacing_mm

    def __call__(
        self,
        inputs: Tensor,
        input_contrasts: Tensor,
        targets: Tensor,
        target_contrasts: Tensor,
        context_mm: Sequence[float],
        allowed: Tensor | None = None,
    ) -> PaintedPatches:
        """A CUDA graph can record it, after one call with the same `context_mm`.

        Args:
            inputs: (B, C, K, H, W), on the model's scale, with planes at `context_mm`.
            input_contrasts: (B, C), the number of each one's contrast, or -1 where there is none.
            targets: (B, D, H, W), of the plane at 0 mm. NaN stays NaN.
            target_contrasts: (B, D), likewise.
            allowed: (B,), false for a patch to leave alone. In a T1 with no other contrast, the
                neck's muscles can pass for brain, so rule out such patches if their place is known.

        A patch with a contrast that cannot be simulated stays as it is, in all its contrasts.
        """
        with torch.autocast(inputs.device.type, enabled=False):
            numbers = torch.cat([input_contrasts, target_contrasts], 1)
            if allowed is not None:
                numbers = numbers.where(allowed[:, None], ABSENT)
            return self._paint(inputs, targets, numbers, tuple(map(float, context_mm)))

    def _paint(
        self, inputs: Tensor, targets: Tensor, numbers: Tensor, context_mm: tuple[float, ...]
    ) -> PaintedPatches:
        count, sources, _, height, width = inputs.shape
        device, middle = inputs.device, context_mm.index(0)
        present, kinds = numbers >= 0, self._known[numbers]
        chosen = ((kinds >= 0) | ~present).all(1) & present[:, :sources].any(1)
        chosen &= chance(self.share, count, device=device)

        images = torch.cat([inputs[:, :, middle], targets], 1).float()
        seen = (present[..., None, None] & ~images.isnan()).float()
        brain = _Brain(images.nan_to_num_(), seen, self._ranges[kinds], self._spacing_mm)

        lesions = Lesions(count, self.tumour_share, device)
        planes_mm = constant(context_mm, device).expand(count, -1)
        depths = lesions.depths(brain.random_places(), planes_mm, (height, width), self._spacing_mm)
        depths *= brain.extent * chosen.view(-1, 1, 1, 1)
        oedema, tumour, necrosis = lesions.shares(depths)

        rows = torch.arange(count, device=device)[:, None]
        for_inputs = random_signal(count, device)[rows, kinds[:, :sources]]
        for_targets = target_signal(count, self.lesion_power, device)[rows, kinds[:, sources:]]
        signal = torch.cat([for_inputs, for_targets], 1)
        # A brain is about half grey matter, so the two lie one deviation either side of its mean.
        to_grey = (canonical_signal(device)[:, T.CORTEX] - 1).sign()[kinds][..., None, None]
        to_grey = to_grey * brain.deviations
        white = brain.means - to_grey
        values = signal[..., None, None] * white[:, :, None]

        # Oedema spreads through white matter, and mostly spares the grey.
        greyness = ((images - white) / (2 * to_grey) * seen)[:, :sources].sum(1, keepdim=True)
        greyness /= seen[:, :sources].sum(1, keepdim=True).clamp_min(1)
        closed = (4 * depths - 0.4).clamp_(0, 1) * lesions.is_tumour * (1 - brain.tissue)  # sulci
        oedema = oedema * (brain.tissue * (1.3 - 0.8 * greyness).clamp(0.5, 1) + 0.5 * closed)
        layers = {T.CORTEX: closed, T.OEDEMA: oedema, T.TUMOUR: tumour, T.NECROSIS: necrosis}
        mask = 1 - (1 - oedema).relu() * (1 - tumour) * (1 - necrosis)
        mottle = smooth_planes(count, (height, width), self._spacing_mm, MOTTLE_MM, device)
        mottle = 1 + MOTTLE * mottle[:, None, None] * (mask + tumour)[:, None, middle, None] / 2

        def painted(patches: Tensor, which: slice, planes: slice, mottled: bool) -> Tensor:
            result = patches.float().clone()
            for tissue, share in layers.items():
                result.lerp_(values[:, which, tissue, None], share[:, None, planes])
            if mottled:
                result *= mottle
            # Without the scan's own grain, a lesion could be told by its smoothness.
            result.addcmul_(_grain(patches.float()), mask[:, None, planes])
            return result.to(patches.dtype).where(present[:, which, None, None, None], patches)

        centre = slice(middle, middle + 1)
        return PaintedPatches(
            painted(inputs, slice(sources), slice(None), mottled=True),
            painted(targets[:, :, None], slice(sources, None), centre, mottled=False)[:, :, 0],
            mask[:, centre],
        )


class _Brain:
    """Where (B, N, H, W) images look like brain in every contrast in which they are `seen`.

    Attributes:
        tissue: (B, 1, H, W), from 0 to 1: the pixel is as bright as grey or white matter.
        extent: (B, 1, H, W), from 0 to 1: it lies in a wide stretch of such pixels.
        means, deviations: (B, N, 1, 1), of the tissue there.
    """

    def __init__(self, images: Tensor, seen: Tensor, ranges: Tensor, spacing_mm: float) -> None:
        darkest, typical, brightest = ranges[..., None, None].unbind(2)
        within = (torch.minimum(images - darkest, brightest - images) / 0.15).clamp_(0, 1)
        self.tissue = within.maximum(1 - seen).amin(1, keepdim=True)
        self._size_mm = [side * spacing_mm for side in images.shape[2:]]

        def blocks(pixels: Tensor) -> Tensor:
            return functional.avg_pool2d(pixels, math.ceil(BLOCK_MM / spacing_mm), ceil_mode=True)

        tissue = blocks(self.tissue)
        known = blocks(seen * self.tissue)
        sums = blocks(images * seen * self.tissue)
        level = (_around(sums) + 1e-3 * typical) / (_around(known) + 1e-3) / typical
        self._blocks = (
            ((_around(tissue) - LEAST_TISSUE) / 0.15).clamp(0, 1)
            * ((level.amin(1, keepdim=True) - DIMMEST) / 0.08).clamp(0, 1)
            * (tissue / 0.5).clamp_max(1)
        )
        self.extent = functional.interpolate(self._blocks, images.shape[2:], mode="bilinear")
        area, total, squares = (
            (part * self._blocks).sum((2, 3), keepdim=True)
            for part in (known, sums, blocks(images**2 * seen * self.tissue))
        )
        self.means = (total + typical) / (area + 1)
        variances = (squares + typical**2) / (area + 1) - self.means**2
        self.deviations = variances.relu().sqrt().clamp(0.05 * self.means, 0.2 * self.means)

    def random_places(self) -> Tensor:
        """(B, 2) millimetres in y and x from the middle, deep in the brain."""
        deep = functional.avg_pool2d(self._blocks, 9, 1, 4)
        chosen = (deep + 0.3 * torch.rand_like(deep)).flatten(1).argmax(1)
        y, x = (
            pixel_positions(count, side_mm / count, deep.device)
            for count, side_mm in zip(deep.shape[2:], self._size_mm, strict=True)
        )
        return torch.stack([y[chosen // len(x)], x[chosen % len(x)]], 1)


def _around(blocks: Tensor) -> Tensor:
    return functional.avg_pool2d(blocks, SURROUND, 1, SURROUND // 2, count_include_pad=False)


def _grain(patches: Tensor) -> Tensor:
    """The finest detail of (..., H, W) patches, less their edges."""
    return (0.7 * (patches - patches.roll((1, 1), (-2, -1)))).nan_to_num_().clamp_(-GRAIN, GRAIN)
