"""One patch of one head: some of its contrasts as a random scanner shows them, and its targets."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ugac_med.synthesis.brain import STEPS_PER_MM, SURFACE
from ugac_med.synthesis.disease import SHAPE, Disease
from ugac_med.synthesis.heads import Head, SimulatedHead
from ugac_med.synthesis.network import MIDDLE
from ugac_med.synthesis.scanning import BLOTCH_MM, Place, Stack, noise, shading
from ugac_med.synthesis.stacks import as_planes

PARTIAL_VOLUME = 0.55  # the σ that hides a label map's voxels
OWN = (0,)  # the patch's slice, with no context


class Scanned(NamedTuple):
    """`planes` are (H, W, PLANES). `truth` is the same scan in a thin, clean slice.

    `stacks` are those that it was thickened to. `told` is whether the planes say where they lie.
    """

    planes: Tensor
    truth: Tensor
    stacks: list[Stack]
    told: bool


class Patch:
    """Blocks of a head around a place, with the same disease and stripping in every contrast."""

    def __init__(
        self,
        head: Head,
        place: Place,
        rng: np.random.Generator,
        disease: Disease | None,
        stripped: bool,
    ) -> None:
        self.head, self.place, self.rng, self.disease = head, place, rng, disease
        self.blur = PARTIAL_VOLUME * isinstance(head, SimulatedHead)
        self._layers: dict[tuple[int, ...], list[Tensor]] = {}
        self._in_pattern = tuple(
            side // 2 + int(rng.integers(-side // 4, side // 4)) for side in SHAPE
        )[::-1]
        self.gain = torch.exp(0.05 * shading(rng, place.size))  # one coil takes all the scans
        if head.brain:
            depth = place.nearest(place.cut(head.brain.depth, place.context))
            self.depth_mm = (depth.float() - SURFACE) / STEPS_PER_MM
            self.tissue = place.nearest(place.cut(head.brain.tissue, OWN))[0] / 255
        self.kept = self.depth_mm > rng.uniform(-3.5, 0.5) if stripped else torch.ones(5, 1, 1)
        if rng.random() < 0.04:  # defaced
            self.kept = self.kept * self._half_space()

    @property
    def water(self) -> Tensor:
        """(size, size): how much the disease changes each pixel."""
        water, share, mass = self._disease_in(OWN)
        return self.place.nearest(water * share.maximum(mass))[0]

    def target(self, contrast: str) -> Tensor:
        """(size, size), and NaN where the scan does not reach."""
        block = self._block(contrast, OWN, None)
        image = self._sharp(block.nan_to_num()) * self.gain * self.kept[MIDDLE]
        return image.where(self.place.nearest(block[0]).isfinite(), math.nan)

    def scanned(self, contrast: str, stacks: list[Stack], *, leads: bool) -> Scanned:
        """Any input but the one that `leads` may lie a little off, or cover only a part."""
        place, rng = self.place, self.rng
        steps = place.deep if any(stack.axis == 2 for stack in stacks) else place.context
        block = self._block(contrast, steps, int(rng.integers(2**30)))
        inside = torch.ones(1, 1, 1, dtype=torch.bool)
        if block.sum().isnan():
            inside = place.nearest(block[[steps.index(step) for step in place.context]].isfinite())
            block = block.where(block.isfinite(), block[len(steps) // 2]).nan_to_num_()
        sharp = self._sharp(block[len(steps) // 2, None])

        sigma = rng.uniform(0.05, 0.22) if rng.random() < 0.05 else 0.06 * rng.random() ** 3
        if self.blur or contrast not in self.head.real:  # these have no noise of their own
            sigma += rng.uniform(0.01, 0.06)
        sigma *= math.sqrt(stacks[0].step) if stacks else 1  # a thick slice averages it away
        block = block.add_(noise(rng, block.shape), alpha=sigma)
        blur = max(self.blur, rng.choice((0.5, 0.7, 1.0)) * (rng.random() < 0.15))
        shifts = rng.choice((-0.5, 0.5), 2) * (not leads and rng.random() < 0.2)
        slices = self._sampled(block, steps, stacks[:1], blur, shifts)
        if stacks[1:]:
            slices += self._sampled(block, steps, stacks[1:], blur, shifts, beyond=stacks[0])
        looks = self._look(contrast, torch.cat([slices.abs_(), sharp[None]]))

        slicings = [stack.slicing(place) for stack in stacks]
        slicings += [self.head.slicings[contrast]] if contrast in self.head.slicings else []
        # Another tool may have resampled a stack already, and left no word of its slices.
        told = rng.random() > (0.12 if stacks else 0.4)
        if not leads and rng.random() < 0.1:
            inside = inside & self._half_space()
        inside = inside.expand_as(slices)[None]
        waves = [place.wave(slicing) for slicing in slicings if told]
        planes = as_planes((looks[:-1] * self.kept)[None], inside, waves)[0]
        truth = (looks[-1] * self.kept[MIDDLE]).where(inside[0, MIDDLE], math.nan)
        return Scanned(planes.bfloat16().movedim(0, 2).contiguous(), truth, stacks, told)

    def _block(self, contrast: str, steps: tuple[int, ...], scanner: int | None) -> Tensor:
        block = self.head.block(contrast, partial(self.place.cut, steps=steps), scanner)
        if not self.disease:
            return block
        layers = self._disease_in(steps)
        return self.disease.painted(block, contrast, layers, as_input=scanner is not None)

    def _disease_in(self, steps: tuple[int, ...]) -> list[Tensor]:
        assert self.disease and self.head.brain
        if steps not in self._layers:
            cut, (depth, tissue) = partial(self.place.cut, steps=steps), self.head.brain
            water, mass = (
                cut(own, centre=self._in_pattern).float() for own in self.disease.pattern
            )
            self._layers[steps] = self.disease.within(water, mass, cut(tissue), cut(depth))
        return self._layers[steps]

    def _sharp(self, block: Tensor) -> Tensor:
        columns, rows = (self.place.sampling(axis, self.blur) for axis in (0, 1))
        return (rows @ block[0] @ columns.T).clamp_min_(0)

    def _sampled(
        self,
        block: Tensor,
        steps: tuple[int, ...],
        stacks: list[Stack],
        blur: float,
        shifts: np.ndarray,
        beyond: Stack | None = None,
    ) -> Tensor:
        """(context, size, size). With `beyond`, only the detail that this other stack lacks."""
        place = self.place
        matrices = [place.sampling(axis, blur, shifts[axis]) for axis in (0, 1)]
        matrices.append(torch.eye(len(steps))[[steps.index(step) for step in place.context]])
        for stack in stacks:
            matrices[stack.axis] = matrices[stack.axis] @ stack.matrix(block.shape[2 - stack.axis])
        if beyond:
            axis = beyond.axis
            matrices[axis] = matrices[axis] @ beyond.lacking(block.shape[2 - axis])
        columns, rows, depths = matrices
        if len(steps) > len(depths):
            block = torch.tensordot(depths, block, 1)
        return rows @ (block @ columns.T)

    def _look(self, contrast: str, images: Tensor) -> Tensor:
        """Another protocol's contrast, another scanner's fat, and another coil's shading."""
        rng = self.rng
        if rng.random() < 0.45:
            gamma = math.exp(rng.uniform(*((-0.65, 0.45) if contrast == "t1" else (-0.3, 0.28))))
            bright = (images - 1).clamp_min_(0)
            dark = images.clamp(1e-4, 1).log_().mul_(gamma).exp_()
            dark *= (images / 0.15).clamp_max_(1) ** max(1 - gamma, 0)  # air stays dark
            images = dark.add_(bright, alpha=math.exp(rng.uniform(-0.35, 0.35)))
        if contrast != "t2" and rng.random() < 0.1:  # fluid as black as air
            floor = rng.uniform(0.05, 0.35)
            images = (images - floor).clamp_min_(0) / (1 - floor)
        field = rng.normal(0, 0.04) + 0.2 * rng.random() ** 3 * shading(rng, self.place.size)
        field += 0.08 * rng.random() ** 2 * shading(rng, self.place.size, BLOTCH_MM)
        if self.head.brain and rng.random() < 0.35:
            outside = (-self.depth_mm[MIDDLE] / 2 - 0.5).clamp_(0, 1)
            excess = (images - 0.6).clamp_min_(0).mul_(outside)
            images = images.add(excess, alpha=rng.uniform(-1.1, 1.3)).clamp_min_(0)
        return images * (self.gain * field.exp())

    def _half_space(self) -> Tensor:
        """(context, size, size), false beyond a flat cut."""
        up, ahead, across = self.rng.normal(size=3)
        pixels = torch.arange(self.place.size) - self.place.size / 2
        height = up * torch.tensor(self.place.context)[:, None, None] + ahead * pixels[:, None]
        return height + across * pixels < self.rng.uniform(-10, 40)
