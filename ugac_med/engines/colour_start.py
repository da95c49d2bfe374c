"""Where a training on pictures starts: generators that imitate a linear map of colours.

From random weights, the cycle loss soon holds on to whichever colours they happened to swap, and
the discriminators cannot undo that. Where no map fits, one domain may be labels to paint.
"""

import logging
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ugac_med.compute.ranks import Ranks
from ugac_med.data.colour_matching import ColourMap, match_colours, neighbourhoods
from ugac_med.data.label_colours import label_colours
from ugac_med.data.patches import Patches
from ugac_med.engines.cycle import CycleStep
from ugac_med.engines.cycle_examples import CycleExamples

logger = logging.getLogger(__name__)

BATCHES_TO_MATCH = 64
LEARNING_RATE = 2e-3


def start_from_colours(step: CycleStep, examples: CycleExamples, ranks: Ranks) -> dict[str, Tensor]:
    """Gives the colours of the labels to paint, by domain. All ranks end like the first."""
    networks = nn.ModuleList([step.generators, step.discriminators])
    recipe, labels = step.recipe, {}
    imitates = recipe.colour_start and not examples.start.weights
    if ranks.first and (imitates or recipe.painting):
        logger.info("Matching the colours of the two domains.")
        torch.manual_seed(step.settings.seed)
        batches = list(zip(*(examples.draw() for _ in range(BATCHES_TO_MATCH)), strict=True))
        clouds = [torch.cat([neighbourhoods(p.source.cpu()) for p in own]) for own in batches]
        if not (maps := match_colours(*clouds)):
            logger.info("No map of colours fits them.")
            labels = _labels_among(batches) if recipe.painting else {}
        elif imitates:
            _imitate(maps, networks, step, examples)
    weights = {name: value.cpu() for name, value in networks.state_dict().items()}
    weights, labels = ranks.gather((weights, labels))[0]
    networks.load_state_dict(weights)
    return labels


def _labels_among(batches: Sequence[Sequence[Patches]]) -> dict[str, Tensor]:
    """None if both domains are labels, since neither then shows what to paint."""
    found = {
        own[0].direction.sources[0]: colours
        for own in batches
        if (colours := label_colours(torch.cat([p.source.cpu() for p in own]))) is not None
    }
    if len(found) != 1:
        return {}
    ((domain, colours),) = found.items()
    logger.info("Domain %s is labels of %d colours, so painted ones teach.", domain, len(colours))
    return found


def _imitate(
    maps: Sequence[ColourMap], networks: nn.Module, step: CycleStep, examples: CycleExamples
) -> None:
    steps = step.recipe.colour_start
    optimizer = torch.optim.Adam(networks.parameters(), LEARNING_RATE, betas=(0.5, 0.99))
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    for _ in range(steps):
        _loss(step, examples.draw(), maps).backward()
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()


def _loss(step: CycleStep, batch: Sequence[Patches], maps: Sequence[ColourMap]) -> Tensor:
    """The discriminators learn along: untrained, they would at once undo what was imitated."""
    hardware = step.hardware
    directions, sources = [each.direction for each in batch], [each.source for each in batch]
    goals = [hardware.send(change(own.cpu())) for change, own in zip(maps, sources, strict=True)]
    with hardware.autocast():
        images = [made[:, :-2] for made in step.generators(directions, sources)]
    judging = step.discriminator_losses(directions, sources, [image.detach() for image in images])
    return (torch.cat(images) - torch.cat(goals)).square().mean() + judging.sum()
