"""Pictures and scores of the recipe `exams`, on a few fixed slices, which takes seconds."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from statistics import fmean
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ugac_med.direction import Direction
from ugac_med.engines.exam_examples import ExamExamples
from ugac_med.engines.monitor import Monitor, row_of
from ugac_med.engines.selection import Scores
from ugac_med.engines.watch import COLLAPSED_SPREAD
from ugac_med.evaluation.accuracy import PEAK_QUANTILE
from ugac_med.losses.distribution import GeneralizedGaussian
from ugac_med.networks.narrow import mend_narrow_outputs
from ugac_med.store.blueprint import build
from ugac_med.store.model_file import EXAM, Model
from ugac_med.synthesis.brain import find_brain
from ugac_med.synthesis.disease import PAINTABLE, Disease
from ugac_med.synthesis.heads import Head
from ugac_med.synthesis.patch import Patch
from ugac_med.synthesis.scanning import Place
from ugac_med.synthesis.stacks import Input
from ugac_med.tracking import Tracker
from ugac_med.transforms.head import head_mask

SLICES = 8
PLANTED, PLANTED_SIZE = 6, 96  # patches for each real scan
WHITE_MATTER = 200  # of `Brain.tissue`


class Slices(NamedTuple):
    """Of one head. `planes` are each contrast's input, and `inside` is where all scans show it."""

    planes: dict[str, Tensor]
    real: dict[str, Tensor]
    inside: Tensor

    @classmethod
    def of(cls, head: Head) -> "Slices":
        which = np.quantile(head.centres[:, 0], np.linspace(0.2, 0.9, SLICES)).astype(np.int64)
        planes = {}
        for name, scan in head.scans.items():
            slicings = (head.slicings[name],) if name in head.slicings else ()
            own = Input(np.nan_to_num(scan), np.isfinite(scan), slicings)
            planes[name] = own.planes(torch.from_numpy(which), head.spacing[2]).half()
        brightest = np.max([head.scans[name] for name in head.real], axis=0).astype(np.float32)
        inside = head_mask(np.nan_to_num(brightest).T).T & np.isfinite(brightest)
        real = {name: torch.from_numpy(head.scans[name][which]).float() for name in head.real}
        return cls(planes, real, torch.from_numpy(inside[which]))


class Planted(NamedTuple):
    """One scan's patch without a lesion and with it, and what that changes in other contrasts."""

    planes: dict[str, Tensor]
    changes: dict[str, Tensor]


class ExamMonitor(Monitor):
    """A held-out scan with no partner is scored on its way back from the start's translations."""

    def __init__(self, examples: ExamExamples, tracker: Tracker) -> None:
        step, start = examples.step, examples.start
        directions = Direction.among([d for d in start.domains if d in examples.cohort.unpaired], 1)
        super().__init__(step, directions, examples.cohort, tracker, examples.folder)
        self.step, self.contrasts = step, start.domains
        self.shown = Slices.of([*examples.held_out, *examples.heads][0])
        self.slices: list[Slices] = []
        self.planted: list[Planted] = []
        for head in examples.held_out:
            is_alone = len(head.scans) == 1
            head = examples.translated(head) if is_alone else head
            self.slices.append(Slices.of(head))
            self.planted += _planted(head)
        self.people = len(examples.held_out)
        if self.people and all(len(head.scans) == 1 for head in examples.held_out):
            self.caveat = (
                "These are round trips. Only true pairs can show a translation's accuracy."
            )

    def picture(self, model: Model, step: int, *, judge: bool) -> None:
        source, rows, spreads = next(iter(self.shown.real)), {}, []
        planes, scan, inside = self.shown.planes[source], self.shown.real[source], self.shown.inside
        for target, made in self._outputs(self._network(model), {source: planes}).items():
            if target != source:
                given, (image, *errors) = scan[SLICES // 2], made[SLICES // 2]
                rows[f"{source}_to_{target}"] = row_of(given.numpy(), image.numpy(), *errors)
                spreads.append(made[:, 0][inside].std() / scan[inside].std())
        if judge:
            self.warn(model.directions, {"collapse": bool(max(spreads) < COLLAPSED_SPREAD)}, step)
        self.show(rows, model, step)

    def score(self, model: Model, step: int) -> Scores:
        """One generator has one score: the means over the directions, beside each one's psnr."""
        network, rows = self._network(model), defaultdict(list)
        for slices in self.slices:
            for direction, row in self._accuracy(network, slices):
                rows[direction].append(row)
        means = {d: {k: fmean(row[k] for row in own) for k in own[0]} for d, own in rows.items()}
        names = ("psnr", "cover90") if means else ()
        found = {name: fmean(own[name] for own in means.values()) for name in names}
        found |= {f"{direction}/psnr": own["psnr"] for direction, own in means.items()}
        found |= self._lesion_kept(network)
        self.tracker.metrics({f"validation/{name}": value for name, value in found.items()}, step)
        return {EXAM: found}

    def _accuracy(self, network: nn.Module, slices: Slices) -> Iterator[tuple[str, dict]]:
        inside = slices.inside
        for source in (name for name in slices.planes if name in self.cohort.unpaired):
            made = self._outputs(network, {source: slices.planes[source]})
            for target in (name for name in slices.real if name != source):
                image, scale, shape = (each[inside] for each in made[target].unbind(1))
                real = slices.real[target][inside]
                levels = GeneralizedGaussian(scale, shape).level(image - real)
                covered = (levels <= 0.9).float().mean().item()
                yield f"{source}_to_{target}", {"psnr": _psnr(image, real), "cover90": covered}

    def _lesion_kept(self, network: nn.Module) -> dict[str, float]:
        """The share of the planted lesions' contrast that reaches the translations."""
        shown = wanted = 0.0
        for planes, changes in self.planted:
            made = self._outputs(network, planes)
            for target, change in changes.items():
                healthy, ill = made[target][:, 0]
                shown += ((ill - healthy) * change).sum().item()
                wanted += change.square().sum().item()
        return {"lesion": shown / wanted} if wanted else {}

    def _network(self, model: Model) -> nn.Module:
        network = build(model.generator, nn.Module)
        network.load_state_dict(model.weights[EXAM])
        return mend_narrow_outputs(self.hardware.place(network)).eval().requires_grad_(False)

    def _outputs(self, network: nn.Module, given: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """By contrast, (B, 3, H, W)."""
        absent = torch.zeros_like(next(iter(given.values())))
        planes = torch.cat([given.get(name, absent) for name in self.contrasts], dim=1)
        made = self.step.run(network, planes).cpu()
        return dict(zip(self.contrasts, made.unbind(1), strict=True))


def _psnr(image: Tensor, real: Tensor) -> float:
    """As `evaluate` has it, with each image in multiples of its mean."""
    image, real = (each / each.mean() for each in (image.clamp_min(1e-6), real))
    peak = real.quantile(PEAK_QUANTILE)
    return -10 * ((image - real) / peak).square().mean().clamp_min(1e-10).log10().item()


def _planted(head: Head) -> Iterator[Planted]:
    scans = {name: head.scans[name] for name in PAINTABLE if name in head.scans}
    brain = len(scans) > 1 and (head.brain or find_brain(scans, head.spacing))
    if not brain or not (in_white := brain.tissue[tuple(head.centres.T)] > WHITE_MATTER).any():
        return
    head, rng = replace(head, scans=scans, brain=brain), np.random.default_rng(0)
    for source in head.real * PLANTED:
        z, y, x = rng.choice(head.centres[in_white]).tolist()
        place, seed = Place((x, y, z), head.spacing, (1.0, 1.0), PLANTED_SIZE), rng.integers(2**30)
        healthy, ill = both = [
            Patch(head, place, np.random.default_rng(seed), disease, stripped=False)
            for disease in (None, Disease.draw(rng, tumour_share=0.5))
        ]
        planes = torch.stack([each.scanned(source, [], leads=True).planes for each in both])
        changes = {
            name: ill.target(name) - healthy.target(name) for name in scans.keys() - {source}
        }
        yield Planted({source: planes}, {k: v.nan_to_num() for k, v in sorted(changes.items())})
