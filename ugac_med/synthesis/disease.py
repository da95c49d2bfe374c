"""Random plaques and tumours in three dimensions, painted into every contrast of a head."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from torch import Tensor

from ugac_med.simulation.fields import smooth_volume
from ugac_med.synthesis.brain import STEPS_PER_MM, SURFACE
from ugac_med.synthesis.scanning import blurred

SHAPE = (44, 120, 120)  # of a pattern, in voxels of about 1 mm
PATTERNS = 40  # of each kind
PAINTABLE = ("t1", "t2", "flair")
PLAQUE_STRENGTHS = {"t1": (0.2, 2.0), "t2": (1.3, 2.5), "flair": (1.05, 1.45)}
TUMOUR_STRENGTHS = {"t1": (0.2, 0.75), "t2": (1.15, 2.5), "flair": (1.3, 3.1)}
FLUID_AND_SOLID = {"t1": (0.3, 0.8), "t2": (3.0, 1.5), "flair": (0.3, 0.85)}  # of white matter
VENTRICLE_DEPTH_MM = 18  # fluid that lies deeper is taken for a ventricle


@dataclass(frozen=True)
class Disease:
    """One patch's lesions. They are water: about 0.3 in a plaque, 0.6 in oedema, 1.5 in a cyst.

    Attributes:
        pattern: (2, *SHAPE): the water, and how far a mass takes the place of the brain. For
            plaques, the second is how far one spreads from the wall of a ventricle.
        strength: by contrast, how strongly the water shows. No input tells that for another.
        suppressed: how dark a cyst is in a FLAIR.
        enhancing: how bright a mass is in a T1, as after contrast agent.
    """

    is_tumour: bool
    pattern: np.ndarray
    strength: dict[str, float]
    suppressed: float
    enhancing: float

    @classmethod
    def draw(cls, rng: np.random.Generator, tumour_share: float) -> "Disease":
        is_tumour = bool(rng.random() < tumour_share)
        pattern = _pattern(is_tumour, int(rng.integers(PATTERNS)))
        pattern = np.flip(pattern, tuple(axis for axis in (1, 2, 3) if rng.random() < 0.5))
        severity = rng.uniform(0.75 if is_tumour else 0.5, 1.2)
        ranges = TUMOUR_STRENGTHS if is_tumour else PLAQUE_STRENGTHS
        strength = {name: severity * rng.uniform(*ranges[name]) for name in PAINTABLE}
        strength["flair"] /= severity**0.6  # a FLAIR shows even a faint lesion well
        enhancing = rng.uniform(0.2, 1.1) * (rng.random() < 0.2)
        pattern = pattern.swapaxes(2, 3) if rng.random() < 0.5 else pattern
        return cls(is_tumour, pattern, strength, rng.uniform(0, 1.3), enhancing)

    def within(self, water: Tensor, mass: Tensor, tissue: Tensor, depth: Tensor) -> list[Tensor]:
        """Blocks of the pattern, held to a `Brain`: the water, its share in a voxel, the mass."""
        tissue, depth_mm = tissue / 255, (depth.float() - SURFACE) / STEPS_PER_MM
        if self.is_tumour:
            return [water, tissue, mass * (depth_mm / 3 - 0.3).clamp_(0, 1)]
        ventricle = (1 - 4 * tissue).relu_() * (depth_mm > VENTRICLE_DEPTH_MM)
        white = (2.5 * tissue - 1.25).clamp_(0, 1)
        beside, near_white = blurred(ventricle, 5.0), blurred(white, 3.0)
        lining = (mass * beside - 0.25).clamp_(0, 0.42)
        # The map of tissues is coarse, and would leave a healthy rim along the ventricle.
        share = white.maximum((10 * near_white - 0.8).clamp_(0, 1) * (lining / 0.2).clamp_max_(1))
        return [water.maximum(lining), share, torch.zeros_like(mass)]

    def painted(self, block: Tensor, name: str, layers: list[Tensor], *, as_input: bool) -> Tensor:
        water, share, mass = layers
        strength = self.strength[name]
        if name == "t1":
            change = 1 / (1 + strength * water) - 1
        elif name == "t2":
            change = strength * water
        else:
            change = strength * water.clamp_max(0.68) - self.suppressed * (water - 0.95).relu()
        if not self.is_tumour:
            fluid, solid = FLUID_AND_SOLID[name]
            return block.addcmul(share * ((block - fluid) / (solid - fluid)).clamp_(0, 1), change)
        block = block.addcmul(share, change)  # added, so that the scan's own grain stays
        if name == "t1" and as_input and self.enhancing:
            change += self.enhancing * (4 * (1.05 - water)).clamp_(0, 1)
        return block.lerp_(1 + change, mass)


@cache
def _pattern(is_tumour: bool, number: int) -> np.ndarray:
    generator = torch.Generator().manual_seed(2 * number + is_tumour)
    rng = np.random.default_rng([is_tumour, number])

    def noise(mm: float) -> Tensor:
        return smooth_volume(SHAPE, (mm, mm, mm), generator)

    radii = rng.uniform(13, 46) * rng.uniform(0.75, 1.25, 3) if is_tumour else np.full(3, 55.0)
    z, y, x = (torch.arange(side) - side / 2 for side in SHAPE)
    dome = 1 - (z[:, None, None] / radii[0]) ** 2 - (y[:, None] / radii[1]) ** 2
    dome = dome - (x / radii[2]) ** 2
    if is_tumour:
        depth = 0.85 * dome + rng.uniform(0.1, 0.25) * noise(7) + 0.08 * noise(2.5)
        depth = depth.minimum(4 * dome + 1.5)
        core = depth + 0.12 * noise(4) - rng.uniform(0.2, 0.9)
        cyst = (core - rng.uniform(0.05, 0.5) + 0.1 * noise(2.5)) / rng.uniform(0.06, 0.5)
        mass = (core / 0.12).clamp(0, 1)
        water = (depth / rng.uniform(0.06, 0.4)).clamp(0, 1) * (0.58 + 0.09 * noise(5))
        water += mass * (rng.uniform(-0.15, 0.15) + 0.11 * noise(2) + 0.06 * noise(0.9))
        water = water.clamp_min(0).lerp(torch.tensor(1.5), cyst.clamp(0, 1) * mass)
        return torch.stack([water, 0.88 * mass]).half().numpy()
    # Plaques are the peaks of a random field: many small ones, and a few that run together.
    small = (noise(rng.uniform(1.3, 2.3)) - rng.uniform(1.5, 2.1)) / rng.uniform(0.4, 0.9)
    large = (noise(4) + 0.35 * noise(1.6) - rng.uniform(1.0, 2.6)) / rng.uniform(0.3, 0.9)
    water = small.clamp(0, 1) * (0.38 + 0.08 * noise(6))
    water = water.maximum(large.clamp(0, 1) * (0.38 + 0.1 * large).clamp_max(0.7))
    water *= (4 * dome).clamp(0, 1)
    spread = (rng.uniform(0, 7) + 4 * noise(7) + 1.5 * noise(2.5)).relu() * (number % 4 > 0)
    return torch.stack([water, spread * (4 * dome).clamp(0, 1)]).half().numpy()
