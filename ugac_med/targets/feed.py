"""What a step learns from: patches of real scans with their targets, and simulated ones."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate
from pathlib import Path

import torch
from pydantic import BaseModel, ConfigDict, NonNegativeFloat, PositiveFloat
from torch import Tensor, nn

from ugac_med.data.bank import Bank, Example
from ugac_med.data.cache import OnDemand
from ugac_med.data.cohort import Cohort
from ugac_med.data.patches import Patches, RandomPatches
from ugac_med.direction import Direction
from ugac_med.networks.generator import context_mm, context_steps
from ugac_med.simulation.heads import SimulatedHeads
from ugac_med.simulation.painted_labels import paint_labels
from ugac_med.simulation.painting import PaintedLesions
from ugac_med.targets.anchors import Anchors
from ugac_med.targets.pairs import Pairs

PAINTED_SHARE = 2  # patches of painted labels, for each real one


class Part(BaseModel):
    """`share` is of the patches, against the other kinds, and `weight` is in the losses."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    share: NonNegativeFloat
    weight: PositiveFloat = 1


class SimulatedPart(Part):
    """Simulated errors are too small, so beside real ones α and β give them `error_weight`."""

    error_weight: NonNegativeFloat = 0


class Mix(BaseModel):
    """The kinds of target. Simulated patches come on top, as a share of the real ones."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    pairs: Part = Part(share=1)
    unpaired: Part = Part(share=1)
    simulation: SimulatedPart = SimulatedPart(share=0)


class Feed:
    """Call `stock` before the first `draw`, and whenever the anchors have changed.

    Args:
        network: any of the generators, for its context.
        lesions: to paint into the real patches, if any.
    """

    def __init__(
        self,
        directions: Sequence[Direction],
        patches: RandomPatches,
        mix: Mix,
        simulation: SimulatedHeads | None,
        lesions: PaintedLesions | None,
        lesion_weight: float,
        network: nn.Module,
        device: torch.device,
    ) -> None:
        self.directions, self.patches, self.mix, self.network = directions, patches, mix, network
        self.simulation, self.lesions, self.lesion_weight = simulation, lesions, lesion_weight
        self.domains = list(dict.fromkeys(direction.target for direction in directions))
        self.device = device
        self.context_mm = context_mm(network)
        self._numbers = torch.arange(len(self.domains), device=device)
        self.bank: Bank | None = None
        self._label_colours: dict[str, Tensor] = {}

    def paint(self, label_colours: Mapping[str, Tensor]) -> None:
        """From now on, this domain's labels are also drawn as rough photographs."""
        self._label_colours = {domain: own.to(self.device) for domain, own in label_colours.items()}

    def prepare(self, spacing_mm: float, by_white_matter: Collection[str]) -> None:
        if self.simulation:
            self.simulation.prepare(spacing_mm, self.device, by_white_matter)
        if self.lesions:
            self.lesions.prepare(self.domains, spacing_mm, self.device, by_white_matter)

    def stock(
        self,
        cohort: Cohort,
        pairs: Pairs,
        anchors: Anchors,
        rounds: dict[int, int],
        memory: float,
        folder: Path,
    ) -> None:
        def examples(true: Sequence[Example], rough: Sequence[Example]) -> Iterator[Example]:
            for own, part in ((true, self.mix.pairs), (rough, self.mix.unpaired)):
                # Where there are true errors, α and β learn from those alone.
                facts = (
                    part.weight,
                    max(part.share, 1e-9) / max(len(own), 1),
                    own is true or not true,
                )
                yield from (Example(*example[:3], *facts) for example in own)

        self.empty()
        stocked = {}
        for direction in self.directions:
            true, rough = pairs.examples(direction), anchors.examples(direction, rounds)
            if len(direction.sources) == 1 and not rough:  # they still take round trips
                alone = (
                    cohort.unpaired
                    if true
                    else {direction.sources[0]: cohort.samples(direction.sources[0])}
                )
                rough = OnDemand(Example, alone[direction.sources[0]])
            if true or rough:
                stocked[direction] = examples(true, rough)
        self.bank = Bank(stocked, partial(context_steps, self.network), self.device, memory, folder)

    def empty(self) -> None:
        if self.bank:
            self.bank.close()
        self.bank = None

    def draw(self) -> list[Patches]:
        assert self.bank
        real = [self._painted(patches) for patches in self.patches(self.bank)]
        return [*real, *self._simulated(), *self._painted_labels()]

    def _painted_labels(self) -> Iterator[Patches]:
        assert self.bank
        for domain, colours in self._label_colours.items():
            more = replace(self.patches, count=PAINTED_SHARE * self.patches.count, emphasis={})
            labels, photographs = sorted(
                more(self.bank), key=lambda p: p.direction.target == domain
            )
            painted = paint_labels(labels.source, colours, photographs.source)
            weight = torch.ones_like(painted[:, :1])
            yield Patches(photographs.direction, painted, labels.source, weight, simulated=True)

    def _simulated(self) -> Iterator[Patches]:
        """The directions take turns at one draw of heads."""
        if not self.simulation:
            return
        part = self.mix.simulation
        known = [domain for domain in self.domains if domain in self.simulation.contrasts]
        rows = self.patches.rows(self.directions, part.share)
        drawn = self.simulation.draw(max(rows), self.patches.size, self.context_mm, known)
        for direction, count, end in zip(self.directions, rows, accumulate(rows), strict=True):
            if not (count and {*direction.sources, direction.target} <= {*known}):
                continue
            own = torch.arange(end - count, end, device=self.device) % max(rows)
            inputs, targets, weight = (each[own] for each in drawn)
            source = torch.cat([inputs[:, known.index(name)] for name in direction.sources], 1)
            target = targets[:, known.index(direction.target), None]
            teaches = part.error_weight if self.bank and self.bank.has_target.get(direction) else 1
            yield Patches(direction, source, target, part.weight * weight, teaches, simulated=True)

    def _painted(self, patches: Patches) -> Patches:
        direction, source, target, weight, *_ = patches
        if not self.lesions or target is None or weight is None:
            return patches
        numbers = [
            self._numbers[self.domains.index(d)] for d in (*direction.sources, direction.target)
        ]
        contrasts = torch.stack(numbers).expand(len(source), -1)
        inputs = source.unflatten(1, (len(direction.sources), -1))
        made = self.lesions(inputs, contrasts[:, :-1], target, contrasts[:, -1:], self.context_mm)
        weight = weight * (1 + (self.lesion_weight - 1) * made.mask)
        return patches._replace(
            source=made.inputs.flatten(1, 2), target=made.targets, weight=weight
        )
