"""Where a training on pictures starts: generators that imitate a linear map of colours.

From random weights, the cycle loss soon holds on to whichever colours they happened to swap, and
the discriminators cannot undo that.
"""

import logging
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ugac_med.compute.ranks import Ranks
from ugac_med.data.colour_matching import ColourMap, match_colours, neighbourhoods
from ugac_med.data.patches import Example, RandomPatches
from ugac_med.engines.learner import Learner

logger = logging.getLogger(__name__)

BATCHES_TO_MATCH = 64
LEARNING_RATE = 2e-3


def start_from_colours(
    learner: Learner,
    examples: Sequence[Sequence[Example]],
    patches: RandomPatches,
    seed: int,
    ranks: Ranks,
) -> None:
    """`examples` are those of each domain. All ranks end with the weights of the first."""
    networks = nn.ModuleList([learner.generators, learner.discriminators])
    if ranks.first:
        logger.info("Matching the colours of the two domains, to start from.")
        torch.manual_seed(seed)
        patches.set_random_state(seed)
        clouds = (
            torch.cat([neighbourhoods(patches(own).source) for _ in range(BATCHES_TO_MATCH)])
            for own in examples
        )
        maps = match_colours(*clouds)
        steps = learner.objective.recipe.colour_start
        optimizer = torch.optim.Adam(networks.parameters(), LEARNING_RATE, betas=(0.5, 0.99))
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
        for _ in range(steps):
            _loss(learner, [patches(own).source for own in examples], maps).backward()
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()
    weights = {name: value.cpu() for name, value in networks.state_dict().items()}
    networks.load_state_dict(ranks.gather(weights)[0])


def _loss(learner: Learner, batch: Sequence[Tensor], maps: Sequence[ColourMap]) -> Tensor:
    """The discriminators learn along: untrained, they would at once undo what was imitated."""
    hardware = learner.objective.hardware
    sources = [hardware.send(source) for source in batch]
    goals = [hardware.send(change(source)) for change, source in zip(maps, batch, strict=True)]
    with hardware.autocast():
        images = [
            generator(source)[:, :-2].float()
            for generator, source in zip(learner.generators, sources, strict=True)
        ]
    judging = learner.discriminator_losses(sources, [image.detach() for image in images])
    return (torch.cat(images) - torch.cat(goals)).square().mean() + judging.sum()
