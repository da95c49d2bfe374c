"""Did it help? A training's weights against those that it started from, and the best of them."""

import logging
import math
from collections.abc import Collection, Mapping
from statistics import fmean
from typing import Any

import torch
from scipy import stats
from torch import Tensor

from ugac_med.data.sample import Sample
from ugac_med.direction import Direction
from ugac_med.inferers.runner import Runner, with_context
from ugac_med.networks.generator import context_mm
from ugac_med.simulation.painting import PaintedLesions
from ugac_med.simulation.tissues import CONTRASTS
from ugac_med.store.model_file import Model

logger = logging.getLogger(__name__)

PLANTED_SLICES = 12
LEAST_GAIN = 0.1  # dB. On so few people, less is no sign of a gain
LEAST_LESION = 0.95  # of what the starting model keeps
LEAST_REAL_LESION = 0.99  # the lesions that can be found are plain ones. Faint ones fade faster
NOTICEABLE_LESION = 0.05
TOLD = {
    "psnr": "psnr",
    "ssim": "ssim",
    "cover90": "cover90",
    "lesion": "planted lesion kept",
    "real_lesion": "contrast of real lesions",
}
OF_PERSON = "psnr/"  # and a number

Scores = dict[str, dict[str, float]]  # by direction


@torch.no_grad()
def lesion_kept(
    runner: Runner, sample: Sample, direction: Direction, by_white_matter: Collection[str]
) -> dict[str, float]:
    """The share of a planted lesion's contrast that reaches the translation, if it can be told."""
    if len(direction.sources) > 1 or not {*direction.sources, direction.target} <= {*CONTRASTS}:
        return {}
    which = (torch.linspace(0.4, 0.75, PLANTED_SLICES) * len(sample.slices)).long()
    voxels, network = torch.from_numpy(sample.voxels), runner.network
    planes = with_context(voxels, network, sample.spacing[2], which).transpose(0, 1).float()
    healthy, painter = runner(planes)[:, :1].cpu(), PaintedLesions(share=1, tumour_share=1)
    painter.prepare(
        [*direction.sources, direction.target],
        sample.spacing[0],
        torch.device("cpu"),
        by_white_matter,
    )
    source, target = torch.arange(2).expand(len(planes), 2).split(1, dim=1)
    with torch.random.fork_rng(devices=()):
        torch.default_generator.manual_seed(0)  # every model meets the same lesions
        painted = painter(planes[:, None], source, healthy, target, context_mm(network))
    wanted: Tensor = painted.targets - healthy
    shown = runner(painted.inputs[:, 0])[:, :1].cpu() - healthy
    return (
        {"lesion": ((shown * wanted).sum() / wanted.square().sum()).item()} if wanted.any() else {}
    )


class Selection:
    """Keeps, in `state`, the starting scores and each direction's best weights so far.

    The best has the highest psnr on the people held out, among those that show a gain and do no
    harm. That may be the start, unless a contrast is added. With nobody held out, it is the latest.
    """

    def __init__(self, state: dict[str, Any]) -> None:
        self.state = state

    def offer(self, model: Model, scores: Scores, step: int) -> None:
        """Step 0 is the model that the training started from."""
        start = self.state.setdefault("start", dict(scores) if step == 0 else {})
        best = self.state.setdefault("best", {})
        added = model.training.get("added", ())
        for name, own in scores.items():
            sources, target = Direction.parse(name)
            if step == 0 and {*sources, target} & {*added}:
                start.pop(name, None)
            elif (
                name not in best
                or "psnr" not in own
                or (
                    own["psnr"] >= best[name]["scores"]["psnr"]
                    and not _objection(own, start.get(name, {}))
                )
            ):
                best[name] = {"step": step, "scores": own, "weights": model.whole_weights(name)}

    @property
    def weights(self) -> dict[str, Any]:
        return {name: record["weights"] for name, record in self.state.get("best", {}).items()}

    @property
    def keeps_start(self) -> bool:
        return {record["step"] for record in self.state.get("best", {}).values()} == {0}

    def verdict(self, latest: Scores, people: int, caveat: str = "") -> dict[str, Any]:
        """Say how each direction compares, and give the same for the model's file."""
        record = {}
        if people:
            logger.info("Against the starting model, on the %d held out of the training:", people)
        else:
            logger.info("Nobody is held out, so the accuracy is unknown: that takes 3 pairs.")
        for name, best in self.state["best"].items():
            before, after = self.state["start"].get(name, {}), best["scores"]
            record[name] = {"before": before, "after": after, "step": best["step"]}
            if best["step"] == 0:
                cause = _objection(latest[name], before)
                logger.warning("%s: %s, so the starting weights are kept.", name, cause)
                continue
            if changes := [_change(key, before, after) for key in after if key in TOLD]:
                told = ", ".join(changes) + "." + _gain(before, after)
                logger.info("%s, at step %d: %s", name, best["step"], told)
            if harm := _harm(after, before):
                logger.warning("%s: %s. Check it before you use it on disease.", name, harm)
        if caveat:
            logger.warning(caveat)
        return record


def _gain(before: Mapping[str, float], after: Mapping[str, float]) -> str:
    """With its confidence interval, by Student's t."""
    gains = [after[key] - before[key] for key in before if key.startswith(OF_PERSON)]
    if len(gains) < 2:
        return f" {gains[0]:+.2f} dB on one person, who may be an exception." if gains else ""
    mean, reach = fmean(gains), stats.sem(gains) * stats.t.ppf(0.975, len(gains) - 1)
    ends = f"{mean - reach:+.2f} to {mean + reach:+.2f}"
    return f" {mean:+.2f} dB on {len(gains)} people (95 % interval: {ends})."


def _objection(scores: Mapping[str, float], start: Mapping[str, float]) -> str | None:
    if harm := _harm(scores, start):
        return harm
    if scores["psnr"] < start.get("psnr", -math.inf) + LEAST_GAIN:
        return f"adapting shows no gain ({_change('psnr', start, scores)})"
    return None


def _harm(scores: Mapping[str, float], start: Mapping[str, float]) -> str | None:
    least = {"psnr": start["psnr"] - LEAST_GAIN} if "psnr" in start else {}
    if start.get("lesion", 0) > NOTICEABLE_LESION:
        least["lesion"] = LEAST_LESION * min(start["lesion"], 1)  # no exaggeration need be kept
    if "real_lesion" in start:
        least["real_lesion"] = LEAST_REAL_LESION * start["real_lesion"]
    worse = [_change(key, start, scores) for key in least if scores[key] < least[key]]
    return f"adapting made it worse ({', '.join(worse)})" if worse else None


def _change(name: str, before: Mapping[str, float], after: Mapping[str, float]) -> str:
    return f"{TOLD[name]} " + " → ".join(
        f"{own[name]:.2f}" for own in (before, after) if name in own
    )
