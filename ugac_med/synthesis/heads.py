"""The heads that patches are cut from: real ones with their scans, and simulated ones."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np
import torch
from torch import Tensor

from ugac_med.simulation.texture import GRADES, mixtures, textured
from ugac_med.simulation.tissues import (
    CONTRASTS,
    T,
    canonical_signal,
    members,
    random_signal,
)
from ugac_med.synthesis.brain import Brain, find_brain
from ugac_med.synthesis.network import ExamGenerator
from ugac_med.synthesis.stacks import Input, Slicing, thinnest_first, working_grid
from ugac_med.transforms.head import head_mask
from ugac_med.volume import Volume

MARGIN = 8  # voxels of air that are kept around a head
LATTICE = 4  # patches are centred near every fourth voxel of a slice
SCANNERS = 512
ENHANCING = (T.ARTERY, T.VEIN, T.PLEXUS, T.MEMBRANE, T.MUCOSA)
CONTRAST_AGENT_SHARE = 0.12
BRIGHTEST_CORTEX = 1.15  # in a FLAIR, against white matter

Cut = Callable[[np.ndarray], Tensor]  # from an array on a head's grid to a patch's block of it


@dataclass(frozen=True, eq=False)
class Head:
    """A person's scans on one working grid and the model's scale. Arrays are (Z, Y, X).

    Attributes:
        scans: by contrast, as float16, and NaN where one does not reach.
        slicings: of those that were taken in thick slices.
        centres: (N, 3), a lattice in the head.
        estimated: contrasts that follow from the real ones by a formula, and so teach less.
        returning: contrasts that a model made. A round trip returns from them.
    """

    scans: Mapping[str, np.ndarray]
    spacing: tuple[float, ...]  # along X, Y and Z
    centres: np.ndarray
    brain: Brain | None = None
    slicings: Mapping[str, Slicing] = field(default_factory=dict)
    estimated: tuple[str, ...] = ()
    returning: tuple[str, ...] = ()

    @classmethod
    def of(cls, volumes: Mapping[str, Volume]) -> "Head":
        """From aligned scans on the model's scale, by contrast. The finest keeps its voxels."""
        grid = working_grid(thinnest_first(volumes.values())[0].grid)
        inputs = {name: Input.of([volume], grid) for name, volume in volumes.items()}
        mask = head_mask(np.max([each.voxels for each in inputs.values()], axis=0).T).T
        box = tuple(slice(max(i.min() - MARGIN, 0), i.max() + 1 + MARGIN) for i in mask.nonzero())
        inputs = {name: each.cut(box) for name, each in inputs.items()}
        scans = {
            name: np.where(each.reach, each.voxels, np.nan).astype(np.float16)
            for name, each in inputs.items()
        }
        slicings = {name: slicing for name, each in inputs.items() for slicing in each.slicings}
        covered = mask[box] & (sum(map(np.isfinite, scans.values())) >= min(len(scans), 2))
        spacing = tuple(grid.spacing.tolist())
        brain = find_brain(scans, spacing) if len(scans) > 1 else None
        return cls(scans, spacing, _lattice(covered), brain, slicings)

    @property
    def contrasts(self) -> list[str]:
        return list(self.scans)

    @property
    def real(self) -> tuple[str, ...]:
        return tuple(name for name in self.scans if name not in self.estimated + self.returning)

    def block(self, contrast: str, cut: Cut, scanner: int | None) -> Tensor:
        """`scanner` numbers a random one, and is None for a target."""
        return cut(self.scans[contrast]).float()

    def with_estimated_flair(self) -> "Head":
        """A FLAIR is a flatter T2 whose fluid is dark, and T1 over T2 tells the fluid."""
        if "flair" in self.scans or not self.scans.keys() >= {"t1", "t2"}:
            return self
        t1, t2 = (torch.from_numpy(self.scans[name].astype(np.float32)) for name in ("t1", "t2"))
        ratio = (t1 + 0.02) / (t2 + 0.02)
        fluid = ratio[t2 > t2.flatten()[::50].nanquantile(0.995)].nanmedian().clamp_max(0.25)
        solid = (0.1 + (ratio - fluid) / 0.36).clamp(0.1, 1)
        flair = t2.minimum(t2**0.62) * solid
        if self.brain:  # else cortex beside fluid would pass for a lesion
            flair -= 0.8 * (flair - BRIGHTEST_CORTEX).relu_() * self.brain.cortex
        return replace(
            self, scans={**self.scans, "flair": flair.half().numpy()}, estimated=("flair",)
        )

    @torch.no_grad()
    def translated(self, network: ExamGenerator, targets: Collection[str]) -> "Head":
        """With the `targets` that `network` makes of it: the first leg of a round trip."""
        inputs = {name: self.as_input(name) for name in self.scans}
        reached = np.any([each.reach for each in inputs.values()], axis=0)
        device, images = next(network.parameters()).device, []
        for which in torch.arange(len(reached)).split(4):
            given = {name: each.planes(which, self.spacing[2]) for name, each in inputs.items()}
            absent = torch.zeros_like(next(iter(given.values())))
            planes = torch.cat([given.get(name, absent) for name in network.sources], dim=1)
            images.append(network(planes.to(device))[:, ::3].clamp_min(0).cpu())
        made = {
            name: np.where(reached, image.numpy(), np.nan).astype(np.float16)
            for name, image in zip(network.targets, torch.cat(images).unbind(1), strict=True)
            if name in targets and name not in self.scans
        }
        scans = {**self.scans, **made}
        return replace(
            self, scans=scans, returning=tuple(made), brain=find_brain(scans, self.spacing)
        )

    def as_input(self, name: str) -> Input:
        scan, slicings = self.scans[name], (self.slicings[name],) if name in self.slicings else ()
        return Input(np.nan_to_num(scan), np.isfinite(scan), slicings)


class SimulatedHead(Head):
    """Each of its `scans` is the one map of tissues, which a scanner's table turns into a scan."""

    @classmethod
    def of_tissues(cls, tissues: np.ndarray, seed: int, contrasts: Iterable[str]) -> Head:
        codes = textured(tissues, seed).numpy()
        kinds = codes // GRADES
        scans = {name: codes for name in contrasts if name in CONTRASTS}
        return cls(scans, (1.0, 1.0, 1.0), _lattice(kinds > T.AIR), Brain.of_tissues(kinds))

    def block(self, contrast: str, cut: Cut, scanner: int | None) -> Tensor:
        table = _tables()[0 if scanner is None else 1 + scanner % SCANNERS]
        codes = cut(self.scans[contrast])
        values = table[CONTRASTS.index(contrast)].index_select(0, codes.flatten().int())
        return values.view(codes.shape)


@cache
def _tables() -> Tensor:
    """(1 + SCANNERS, contrasts, codes). The first is what a target looks like."""
    cpu, t1 = torch.device("cpu"), CONTRASTS.index("t1")
    with torch.random.fork_rng(devices=()):
        torch.default_generator.manual_seed(0)
        signal = random_signal(SCANNERS, cpu)
        injected = (torch.rand(SCANNERS, 1) < CONTRAST_AGENT_SHARE) * members(ENHANCING, cpu)
        signal[:, t1] += injected * torch.empty_like(injected).uniform_(0.4, 1.6)
    return (torch.cat([canonical_signal(cpu)[None], signal]) @ mixtures().T).clamp_min(0)


def _lattice(mask: np.ndarray) -> np.ndarray:
    return (np.argwhere(mask[:, ::LATTICE, ::LATTICE]) * (1, LATTICE, LATTICE)).astype(np.int16)
