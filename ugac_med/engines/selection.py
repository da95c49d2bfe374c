"""Did it help? A training's weights against those that it started from, and the best of them."""

import logging
from collections.abc import Collection, Mapping
from typing import Any

import torch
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
LEAST_LESION = 0.8  # of what the starting model keeps
NOTICEABLE_LESION = 0.05
TOLD = {"psnr": "psnr", "ssim": "ssim", "cover90": "cover90", "lesion": "planted lesion kept"}
WORSE = "%s: adapting made it worse (%s). %s"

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

    The best has the highest psnr on the people held out, among those that keep a planted lesion.
    With nobody held out, it is the latest.
    """

    def __init__(self, state: dict[str, Any]) -> None:
        self.state = state

    def offer(self, model: Model, scores: Scores, step: int) -> None:
        """Step 0 is the model that the training started from."""
        start = self.state.setdefault("start", scores if step == 0 else {})
        best = self.state.setdefault("best", {})
        for direction, own in scores.items():
            record = {"step": step, "scores": own, "weights": model.weights[direction]}
            if (
                direction not in best
                or "psnr" not in own
                or (
                    own["psnr"] >= best[direction]["scores"]["psnr"]
                    and not _loses_lesion(own, start.get(direction, {}))
                )
            ):
                best[direction] = record

    @property
    def weights(self) -> dict[str, Any]:
        return {name: record["weights"] for name, record in self.state.get("best", {}).items()}

    def verdict(self, latest: Scores, people: int) -> dict[str, Any]:
        """Say how each direction compares, and give the same for the model's file."""
        record = {}
        if people:
            logger.info("Against the starting model, on the %d held out of the training:", people)
        else:
            logger.info("Nobody is held out, so the accuracy is unknown: that takes 3 pairs.")
        for direction, best in self.state["best"].items():
            before, after = self.state["start"].get(direction, {}), best["scores"]
            record[direction] = {"before": before, "after": after, "step": best["step"]}
            if changes := [_change(name, before, after) for name in TOLD if name in after]:
                logger.info("%s, at step %d: %s.", direction, best["step"], ", ".join(changes))
            if best["step"] == 0:
                last = latest[direction]
                cause = _change("psnr" if last["psnr"] < before["psnr"] else "lesion", before, last)
                logger.warning(WORSE, direction, cause, "The starting weights are kept.")
            elif _loses_lesion(after, before):
                cause = _change("lesion", before, after)
                logger.warning(WORSE, direction, cause, "Do not use it on disease.")
        return record


def _loses_lesion(scores: Mapping[str, float], start: Mapping[str, float]) -> bool:
    before = min(start.get("lesion", 0), 1)  # an exaggeration need not be kept
    return before > NOTICEABLE_LESION and scores["lesion"] < LEAST_LESION * before


def _change(name: str, before: Mapping[str, float], after: Mapping[str, float]) -> str:
    return f"{TOLD[name]} " + " → ".join(
        f"{own[name]:.2f}" for own in (before, after) if name in own
    )
