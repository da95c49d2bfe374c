"""Patches of simulated scans, each with the clean scans of the same anatomy."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from ugac_med.errors import UserError
from ugac_med.simulation import scanner, slicing
from ugac_med.simulation.anatomy import generate_head
from ugac_med.simulation.bank import CENTRES, COVERAGES, Bank, Region
from ugac_med.simulation.fields import chance, constant, uniform
from ugac_med.simulation.label_maps import MOST_MAPS, read_label_maps
from ugac_med.simulation.lesions import Lesions
from ugac_med.simulation.palette import LEVELS, kept_by_stripping, with_lesions
from ugac_med.simulation.settings import check_range, check_shares
from ugac_med.simulation.texture import CODES, mixtures
from ugac_med.simulation.tissues import CONTRASTS, LESION, members, random_signal, target_signal

THINNEST_MM = 1.0
BRAIN_SHARE = 0.4  # of the healthy patches lie on the brain, and the others anywhere on the head
OFF_CENTRE = 0.3  # of a patch's width: how far the chosen place may lie from its middle


class SimulatedPatches(NamedTuple):
    """On the model's scale. Rows run to the front, and columns to the right."""

    inputs: Tensor  # (count, contrasts, planes, size, size)
    targets: Tensor  # (count, contrasts, size, size)
    weight: Tensor  # (count, 1, size, size)


class SimulatedHeads:
    """A source of inputs and their true targets. A share is of the patches, unless it says so.

    Args:
        label_maps: a folder of them. Without it, there are `generated_heads`.
        lesion_share: that lie on a lesion, whose pixels have `lesion_weight` in the loss.
        tumour_share: of the lesions. The others are scattered plaques.
        lesion_power: a target's oedema and tumour are raised to a random power in this range.
        stripped_share: that show the brain alone.
        defaced_share: that are empty beyond a flat cut.
        thick_share: that have slices from 1 mm to `thickest_mm`. The others have 1 mm.
        upright_share: that are sagittal or coronal.
        shading: the largest σ of the logarithm of the coil's gain.
        noise: the largest σ, in multiples of the head's mean.
    """

    contrasts: tuple[str, ...] = CONTRASTS

    def __init__(
        self,
        label_maps: str | None = None,
        generated_heads: int = 4,
        lesion_share: float = 0.5,
        tumour_share: float = 0.55,
        lesion_weight: float = 3.0,
        stripped_share: float = 0.2,
        thick_share: float = 0.5,
        thickest_mm: float = 7.0,
        upright_share: float = 0.0,
        shading: float = 0.2,
        noise: float = 0.1,
        lesion_power: Sequence[float] = (),
        defaced_share: float = 0.0,
    ) -> None:
        check_shares(
            lesion_share=lesion_share,
            tumour_share=tumour_share,
            stripped_share=stripped_share,
            defaced_share=defaced_share,
            thick_share=thick_share,
            upright_share=upright_share,
            shading=shading,
            noise=noise,
        )
        check_range("generated_heads", generated_heads, 1, MOST_MAPS)
        check_range("lesion_weight", lesion_weight, 1, 100)
        check_range("thickest_mm", thickest_mm, THINNEST_MM, 10)
        self.label_maps, self.generated_heads = label_maps, int(generated_heads)
        self.lesion_share, self.tumour_share = lesion_share, tumour_share
        self.lesion_weight, self.lesion_power = lesion_weight, lesion_power
        self.stripped_share, self.upright_share = stripped_share, upright_share
        self.thick_share, self.thickest_mm = thick_share, thickest_mm
        self.shading, self.noise, self.defaced_share = shading, noise, defaced_share

    def prepare(
        self, spacing_mm: float, device: torch.device, by_white_matter: Collection[str] = ()
    ) -> None:
        """Read or generate the heads. It takes nothing from PyTorch's own generator.

        The contrasts in `by_white_matter` are scaled by it, and the others by the head's mean.
        """
        if self.label_maps is None:
            maps = map(generate_head, range(self.generated_heads))
            self._bank = Bank.of(maps, device)
        else:
            self._bank = Bank.of(read_label_maps(Path(self.label_maps).expanduser()), device)
        self._mixtures = mixtures().to(device)
        self._spacing_mm, self._device = spacing_mm, device
        self._by_white_matter = by_white_matter

    def draw(
        self, count: int, size: int, context_mm: Sequence[float], contrasts: Sequence[str]
    ) -> SimulatedPatches:
        """A CUDA graph can record it, after one call with the same arguments."""
        if unknown := [name for name in contrasts if name not in CONTRASTS]:
            raise UserError(f"Only {', '.join(CONTRASTS)} can be simulated, not {unknown[0]}.")
        if 0 not in context_mm:
            raise ValueError("context_mm must hold 0, the plane of the targets")
        with torch.autocast(self._device.type, enabled=False):  # positions need all their digits
            return self._draw(count, size, tuple(map(float, context_mm)), contrasts)

    def _draw(
        self, count: int, size: int, context_mm: tuple[float, ...], contrasts: Sequence[str]
    ) -> SimulatedPatches:
        device, side = self._device, size + 2  # the blur uses up a pixel all round
        heads = torch.randint(len(self._bank.codes), (count,), device=device)
        stripped = chance(self.stripped_share, count, device=device) | self._bank.is_bare[heads]
        lesions = Lesions(count, self.tumour_share, device)
        entries = self._entries(heads, stripped, lesions, side, context_mm)
        for_inputs, for_targets = self._tables(heads, stripped, lesions, contrasts)

        middle = context_mm.index(0)
        sharp = torch.zeros(len(contrasts), count, len(context_mm), side, side, device=device)
        clean = torch.zeros(len(contrasts) + 1, count, 1, side, side, device=device)
        for point in entries:
            _add_from(for_inputs, point, sharp)
            _add_from(for_targets, point[:, middle], clean)

        shape = (len(contrasts), count, 2)
        targets = scanner.blurred(clean[:-1], torch.full(shape, scanner.TARGET_BLUR, device=device))
        inputs = scanner.blurred(sharp, uniform(*scanner.INPUT_BLUR, *shape, device=device))
        scanner.add_noise_(scanner.shade_(inputs, self.shading, self._spacing_mm), self.noise)
        # Stripping comes after the scan, so it leaves a hard edge and no noise.
        kept = (sharp[0, ..., 1:-1, 1:-1] * 1e6).add_(~stripped.view(-1, 1, 1, 1)).clamp_max_(1)
        if self.defaced_share:
            planes = constant(context_mm, device) / self._spacing_mm
            kept *= scanner.before_a_cut(count, planes, size, self.defaced_share)
        return SimulatedPatches(
            inputs.mul_(kept).transpose(0, 1),
            (targets[:, :, 0] * kept[:, middle]).transpose(0, 1),
            1 + (self.lesion_weight - 1) * (2 * clean[-1, ..., 1:-1, 1:-1]).clamp(0, 1),
        )

    def _entries(
        self,
        heads: Tensor,
        stripped: Tensor,
        lesions: Lesions,
        side: int,
        context_mm: tuple[float, ...],
    ) -> Iterator[Tensor]:
        """(B, K, H·W) places in the tables, for each of the points that make up a pixel."""
        count, device, spacing = len(heads), self._device, self._spacing_mm
        ill = chance(self.lesion_share, count, device=device)
        on_brain = stripped | chance(BRAIN_SHARE, count, device=device)
        region = torch.where(ill, Region.WHITE, torch.where(on_brain, Region.BRAIN, Region.HEAD))
        places = self._bank.centres[heads, region, torch.randint_like(heads, CENTRES)]
        place_mm = uniform(-OFF_CENTRE, OFF_CENTRE, count, 2, device=device) * side * spacing

        extent_mm = torch.full((count, 3), spacing, device=device)
        thick = chance(self.thick_share, count, device=device)
        more_mm = uniform(0, self.thickest_mm - THINNEST_MM, count, device=device)
        extent_mm[:, 0] = THINNEST_MM + thick * more_mm
        planes = slicing.plane_offsets(constant(context_mm, device), extent_mm[:, 0])
        swelling = torch.rand(count, device=device) * (ill & lesions.is_tumour.view(count))
        pixels = slicing.warped_pixels(side, spacing, lesions, place_mm, swelling)
        axes = slicing.random_axes(count, self.upright_share, device)

        depths = lesions.depths(place_mm, planes.mean(2), (side, side), spacing)
        levels = depths.mul_(ill.view(-1, 1, 1, 1) * (LEVELS - 1)).add_(0.5).int()
        first = LEVELS * torch.arange(count, dtype=torch.int32, device=device).view(-1, 1, 1, 1)
        rows = levels.add_(first).mul_(CODES).flatten(2)
        voxels = self._bank.codes.view(-1)
        for indices in slicing.voxel_indices(heads, places, axes, pixels, extent_mm, planes):
            codes = voxels.index_select(0, indices.view(-1).clamp_(0, len(voxels) - 1))
            yield indices.copy_(codes.view_as(indices)).add_(rows)

    def _tables(
        self, heads: Tensor, stripped: Tensor, lesions: Lesions, contrasts: Sequence[str]
    ) -> tuple[Tensor, ...]:
        """(N, B · LEVELS · codes) for the inputs, and for the targets and then the lesion."""
        count, device = len(heads), self._device
        chosen = constant(tuple(map(CONTRASTS.index, contrasts)), device, torch.long)
        canonical = target_signal(count, self.lesion_power, device)[:, chosen]
        signal = torch.cat([random_signal(count, device)[:, chosen], canonical], 1)
        kept = kept_by_stripping(stripped, chance(0.3, count, device=device))
        values = (signal @ self._mixtures.T).clamp_min(0) * kept[:, None]
        counts = self._bank.counts[heads, torch.randint_like(heads, len(COVERAGES))] * kept
        means = values @ counts[..., None] / counts.sum(1)[:, None, None]
        by_white = tuple((name in self._by_white_matter,) for name in 2 * list(contrasts))
        means = torch.where(constant(by_white, device, torch.bool), 1.0, means)
        lesion = members(LESION, device).expand(count, 1, -1)
        # White matter is graded with a trace of plaque, which is no disease.
        in_lesion = (lesion @ self._mixtures.T >= 0.5).float()
        tables = with_lesions(
            torch.cat([values / means, in_lesion], 1),
            torch.cat([signal / means, lesion], 1),
            lesions,
        )
        return (tables.flatten(1) / len(slicing.POINTS)).split([len(contrasts), len(contrasts) + 1])


def _add_from(tables: Tensor, entries: Tensor, images: Tensor) -> None:
    flat = entries.flatten()
    for table, image in zip(tables, images, strict=True):
        image.view(-1).add_(table.index_select(0, flat))
