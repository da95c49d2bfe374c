"""Pictures and scores of the recipe `exams`, on a few fixed slices, which takes seconds."""

from statistics import fmean

import torch
from torch import Tensor, nn

from ugac_med.direction import Direction
from ugac_med.engines.exam_examples import ExamExamples
from ugac_med.engines.exam_probes import (
    SLICES,
    RealLesion,
    Slices,
    planted_in,
    share_kept,
    thickened_from,
)
from ugac_med.engines.monitor import Monitor, row_of
from ugac_med.engines.selection import OF_PERSON, TOLD, Scores
from ugac_med.engines.watch import COLLAPSED_SPREAD
from ugac_med.evaluation.accuracy import PEAK_QUANTILE
from ugac_med.losses.distribution import GeneralizedGaussian
from ugac_med.networks.narrow import mend_narrow_outputs
from ugac_med.store.model_file import Model
from ugac_med.synthesis.batch import Thickened
from ugac_med.synthesis.heads import Head
from ugac_med.tracking import Tracker

MOST_SEARCHED = 10  # heads. Each takes seconds to translate


class ExamMonitor(Monitor):
    """A held-out scan with no partner is scored on its way back from the start's translations."""

    def __init__(self, examples: ExamExamples, tracker: Tracker) -> None:
        step, self.start = examples.step, examples.start
        super().__init__(step, _taught(examples), examples.cohort, tracker, examples.folder)
        self.step, self.people = step, len(examples.held_out)
        self.shown = Slices.of([*examples.held_out, *examples.heads][0])
        heads = [examples.translated(h) if len(h.scans) == 1 else h for h in examples.held_out]
        self.slices, self.real_lesions = list(map(Slices.of, heads)), list[RealLesion]()
        self.planted, self.stacks = planted_in(heads), list(map(thickened_from, heads))
        if heads and all(head.returning for head in heads):
            self.real_lesions = _real_lesions(examples, heads)
            self.caveat = (
                "These are round trips, which gain more than a translation does. "
                "Only true pairs can show its accuracy."
            )

    def picture(self, model: Model, step: int, *, judge: bool) -> None:
        source, rows, spreads = next(iter(self.shown.real)), {}, []
        planes, scan, inside = self.shown.planes[source], self.shown.real[source], self.shown.inside
        for name in (f"{source}_to_{target}" for target in model.domains if target != source):
            made = self.step.run(self._network(model, name), planes).cpu()
            given, (image, *errors) = scan[SLICES // 2], made[SLICES // 2]
            rows[name] = row_of(given.numpy(), image.numpy(), *errors)
            spreads.append(made[:, 0][inside].std() / scan[inside].std())
        if judge:
            self.warn(model.directions, {"collapse": bool(max(spreads) < COLLAPSED_SPREAD)}, step)
        self.show(rows, model, step)

    def score(self, model: Model, step: int) -> Scores:
        """Where people are held out, a direction that none of them shows stays as it was."""
        scores, added = {}, {*self.start.training.get("added", ())}
        for direction in self.directions:
            found = self._scores(self._network(model, str(direction)), direction)
            if "psnr" in found or not self.people or added & {*direction.sources, direction.target}:
                scores[str(direction)] = found
            told = {f"validation/{direction}/{k}": v for k, v in found.items() if k in TOLD}
            self.tracker.metrics({key.replace("+", "_and_"): v for key, v in told.items()}, step)
        return scores

    def _scores(self, network: nn.Module, direction: Direction) -> dict[str, float]:
        sources, target = direction
        if target in sources:
            sharpener = network.get_submodule("sharpener")
            rows = [self._sharpened(sharpener, own[target]) for own in self.stacks if target in own]
        else:
            rows = [
                self._accuracy(network, slices, direction)
                for slices in self.slices
                if target in slices.real and {*sources} <= {*slices.planes}
            ]
        found = {name: fmean(row[name] for row in rows) for name in (rows[0] if rows else ())}
        found |= {f"{OF_PERSON}{number}": row["psnr"] for number, row in enumerate(rows)}
        return (
            found | self._lesion_kept(network, direction) | self._real_contrast(network, direction)
        )

    def _accuracy(self, network: nn.Module, slices: Slices, way: Direction) -> dict[str, float]:
        made = self.step.run(network, torch.cat([slices.planes[n] for n in way.sources], dim=1))
        image, scale, shape = (each[slices.inside] for each in made.cpu().unbind(1))
        real = slices.real[way.target][slices.inside]
        levels = GeneralizedGaussian(scale, shape).level(image - real * image.mean() / real.mean())
        return {"psnr": _psnr(image, real), "cover90": (levels <= 0.9).float().mean().item()}

    def _sharpened(self, sharpener: nn.Module, stacks: Thickened) -> dict[str, float]:
        image = self.step.run(sharpener, stacks.planes.movedim(3, 1)).cpu()[:, :1]
        return {"psnr": _psnr(stacks.image + stacks.left_of(image), stacks.image)}

    def _lesion_kept(self, network: nn.Module, direction: Direction) -> dict[str, float]:
        """The share of the planted lesions' contrast that reaches the translation.

        In a T1 that says more about the site's protocol, which may hardly show them.
        """
        made, wanted = [], []
        has_lesions = direction.target not in ("t1", *direction.sources)
        for planes, changes in self.planted if has_lesions else ():
            if {*direction.sources, direction.target} <= {*planes}:
                given = torch.cat([planes[name] for name in direction.sources], dim=1)
                healthy, ill = self.step.run(network, given).cpu()[:, 0].chunk(2)
                made.append(ill - healthy)
                wanted.append(changes[direction.target])
        if not any(each.any() for each in wanted):
            return {}
        return {"lesion": share_kept(torch.cat(made), torch.cat(wanted))}

    def _real_contrast(self, network: nn.Module, direction: Direction) -> dict[str, float]:
        contrasts = [
            each.contrast_in(self.step.run(network, each.planes).cpu()[:, 0])
            for each in self.real_lesions
            if each.direction == direction
        ]
        return {"real_lesion": fmean(contrasts)} if contrasts else {}

    def _network(self, model: Model, direction: str) -> nn.Module:
        network = mend_narrow_outputs(self.hardware.place(model.network(direction)))
        return network.requires_grad_(False)


def _real_lesions(examples: ExamExamples, held_out: list[Head]) -> list[RealLesion]:
    """Also in heads that are learnt from: one person's lesion may be an exception.

    Those `held_out` come with their translations.
    """
    heads = [*held_out, *examples.heads] if "flair" in examples.contrasts else []
    heads = [head for head in heads if len(head.real) == 1 and "flair" not in head.real]
    some = heads[:: len(heads) // (MOST_SEARCHED + 1) + 1]
    translated = (head if head.returning else examples.translated(head) for head in some)
    return [found for head in translated if (found := RealLesion.of(head))]


def _taught(examples: ExamExamples) -> list[Direction]:
    """To the site's contrasts, from those that reach them; and all with a contrast that is new."""
    model, real = examples.start, examples.cohort.unpaired
    if only := examples.step.settings.direction:
        sources, target = Direction.parse(model.stored_as(only))
        others = tuple(name for name in sources if name != target)
        ways = [Direction(others, target)] * bool(others)
        return ways + [Direction((target,), target)] * (target in sources)
    known, added = {*real, *examples.contrasts}, {*model.training.get("added", ())}
    return [
        way
        for way in map(Direction.parse, model.directions)
        if (way.target in real and {*way.sources} <= known) or added & {*way.sources, way.target}
    ] + [Direction((name,), name) for name in real]


def _psnr(image: Tensor, real: Tensor) -> float:
    """As `evaluate` has it, with each image in multiples of its mean."""
    image, real = (each / each.mean() for each in (image.clamp_min(1e-6), real))
    peak = real.quantile(PEAK_QUANTILE)
    return -10 * ((image - real) / peak).square().mean().clamp_min(1e-10).log10().item()
