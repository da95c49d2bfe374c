"""What the paper's step learns from: real patches with their targets, and simulated ones."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate

import torch
from torch import Tensor

from ugac_med.data.bank import Bank, Example
from ugac_med.data.cache import OnDemand
from ugac_med.data.cohort import Cohort
from ugac_med.data.patches import Patches
from ugac_med.data.sample import Sample
from ugac_med.direction import Direction
from ugac_med.engines.checkpoint import Checkpoint
from ugac_med.engines.cycle import CycleStep
from ugac_med.engines.folder import RunFolder
from ugac_med.inferers.runner import Runner
from ugac_med.networks.generator import context_mm, context_steps
from ugac_med.simulation.painted_labels import paint_labels
from ugac_med.store.model_file import Model
from ugac_med.targets.anchors import Anchors
from ugac_med.targets.pairs import Pairs

PAINTED_SHARE = 2  # patches of painted labels, for each real one
ROUND_SHARE = 0.12  # of a budget in minutes: the most that one round of registrations adds to it


class CycleExamples:
    """`state` notes which anchors are in use. The step's generators guide their registration."""

    def __init__(
        self,
        step: CycleStep,
        start: Model,
        cohort: Cohort,
        folder: RunFolder,
        state: Checkpoint,
    ) -> None:
        self.step, self.start, self.cohort = step, start, cohort
        self.pairs = Pairs(cohort.paired, folder.pairs, folder.ranks)
        self.folder, self.state = folder, state
        self.settings = settings = step.settings
        self.directions, self.device = step.generators.directions, step.hardware.device
        self.domains = list(dict.fromkeys(direction.target for direction in self.directions))
        self._numbers = torch.arange(len(self.domains), device=self.device)
        self.context_mm = context_mm(step.generators[0])
        self.patches, self.simulation = settings.patches, settings.simulated
        if not start.for_pictures and any(start.intensity(d).window for d in start.domains):
            self.patches = replace(self.patches, gain=0.0)  # calibrated units share no gain
        self.lesions = settings.lesions if step.recipe.lesion_weight else None
        scale = (cohort.samples(step.domains[0])[0].spacing[0], self.device, start.by_white_matter)
        if self.simulation:
            self.simulation.prepare(*scale)
        if self.lesions:
            self.lesions.prepare(self.domains, *scale)

        self.anchors = Anchors(
            cohort,
            step.domains,
            settings.registration,
            folder.anchors,
            settings.seed,
            folder.ranks,
            step.recipe.keeps_disease,
        )
        state.anchors = self.anchors.intact(state.anchors)
        if not state.anchors:
            state.next_round = 0
        self.bank = self._stocked()

    def draw(self) -> list[Patches]:
        real = [self._with_lesions(patches) for patches in self.patches(self.bank)]
        return [*real, *self._simulated(), *self._painted_labels()]

    def are_stale(self, progress: float) -> bool:
        """Whether a round of registrations must come before the next step."""
        state = self.state
        is_time = state.step - state.round_step >= self.step.recipe.steps_between_registrations
        is_due = self._rounds_due(progress) > state.next_round
        return bool(self.anchors.slots) and is_due and (is_time or not state.next_round)

    def renew(self, progress: float, go_on: Callable[[], bool]) -> None:
        state, minutes = self.state, self.settings.max_minutes or float("inf")
        number = self._rounds_due(progress) - 1 if state.next_round else 0
        deadline = time.monotonic() + ROUND_SHARE * 60 * minutes
        self.close()  # makes room for the round
        if self.folder.ranks.first:
            self.anchors.remove_unused(state.anchors, number)
        made = self.anchors.register(
            number,
            self._translate,
            go_on=lambda: go_on() and time.monotonic() < deadline,
            can_guide=lambda direction: bool(number) or str(direction) in self.start.weights,
        )
        if all(self.folder.ranks.gather(go_on())):  # or else a resume makes the rest of them
            state.anchors |= made
            state.next_round, state.round_step = number + 1, state.step
            self.bank = self._stocked()

    def close(self) -> None:
        self.bank.close()

    def _rounds_due(self, progress: float) -> int:
        now = self.step.recipe.moment(self.state.step, progress)
        return sum(moment <= now for moment in self.step.recipe.registrations)

    def _translate(self, direction: Direction, sample: Sample, which: Tensor) -> Tensor:
        network = self.step.averaged.of(direction)
        runner = Runner(network, self.settings.inferer, self.step.hardware)
        return runner.run(torch.from_numpy(sample.voxels), sample.spacing[2], which)[0]

    def _stocked(self) -> Bank:
        targets, stocked = self.settings.targets, {}

        def weighed(true: Sequence[Example], rough: Sequence[Example]) -> Iterator[Example]:
            for own, part in ((true, targets.pairs), (rough, targets.unpaired)):
                chance = max(part.share, 1e-9) / max(len(own), 1)
                teaches = (
                    own is true or not true
                )  # α and β learn from true errors, if there are any
                yield from (Example(*each[:3], part.weight, chance, teaches) for each in own)

        for direction in self.directions:
            true, first = self.pairs.examples(direction), direction.sources[0]
            rough = self.anchors.examples(direction, self.state.anchors)
            if len(direction.sources) == 1 and not rough:  # they still take round trips
                alone = self.cohort.unpaired[first] if true else self.cohort.samples(first)
                rough = OnDemand(Example, alone)
            if true or rough:
                stocked[direction] = weighed(true, rough)
        context = partial(context_steps, self.step.generators[0])
        return Bank(stocked, context, self.device, self.settings.memory_gb * 1e9, self.folder.path)

    def _painted_labels(self) -> Iterator[Patches]:
        """A domain's labels, also drawn as rough photographs."""
        for domain, colours in self.state.label_colours.items():
            more = replace(self.patches, count=PAINTED_SHARE * self.patches.count, emphasis={})
            labels, photographs = sorted(
                more(self.bank), key=lambda p: p.direction.target == domain
            )
            painted = paint_labels(labels.source, colours.to(self.device), photographs.source)
            weight = torch.ones_like(painted[:, :1])
            yield Patches(photographs.direction, painted, labels.source, weight, simulated=True)

    def _simulated(self) -> Iterator[Patches]:
        """The directions take turns at one draw of heads."""
        if not self.simulation:
            return
        part = self.settings.targets.simulation
        known = [domain for domain in self.domains if domain in self.simulation.contrasts]
        rows = self.patches.rows(self.directions, part.share or 0)
        drawn = self.simulation.draw(max(rows), self.patches.size, self.context_mm, known)
        for direction, count, end in zip(self.directions, rows, accumulate(rows), strict=True):
            if not (count and {*direction.sources, direction.target} <= {*known}):
                continue
            own = torch.arange(end - count, end, device=self.device) % max(rows)
            inputs, targets, weight = (each[own] for each in drawn)
            source = torch.cat([inputs[:, known.index(name)] for name in direction.sources], 1)
            target = targets[:, known.index(direction.target), None]
            teaches = part.error_weight if self.bank.has_target.get(direction) else 1
            yield Patches(direction, source, target, part.weight * weight, teaches, simulated=True)

    def _with_lesions(self, patches: Patches) -> Patches:
        direction, source, target, weight, *_ = patches
        if not self.lesions or target is None or weight is None:
            return patches
        numbers = [
            self._numbers[self.domains.index(d)] for d in (*direction.sources, direction.target)
        ]
        contrasts = torch.stack(numbers).expand(len(source), -1)
        inputs = source.unflatten(1, (len(direction.sources), -1))
        made = self.lesions(inputs, contrasts[:, :-1], target, contrasts[:, -1:], self.context_mm)
        weight = weight * (1 + (self.step.recipe.lesion_weight - 1) * made.mask)
        return patches._replace(
            source=made.inputs.flatten(1, 2), target=made.targets, weight=weight
        )
