"""Where a training starts: its directions, its model without weights, and its first generators."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import nn

from ugac_med.direction import Direction
from ugac_med.engines.dataset import TrainingData
from ugac_med.errors import UserError
from ugac_med.networks.generator import Generator
from ugac_med.networks.generators import Generators
from ugac_med.store.blueprint import build
from ugac_med.store.model_file import Model, Weights, digest_of
from ugac_med.validation import suggestion


def directions_to_learn(data: TrainingData, generator: nn.Module) -> list[Direction]:
    """All those with one input. One with several needs true pairs or a simulation."""
    settings, people = data.settings, [set(person) for person in data.sources.paired.values()]
    if simulation := settings.simulated:
        people.append(set(simulation.contrasts) & set(data.domains))
        if len(people[-1]) < 2:
            known = ", ".join(simulation.contrasts)
            raise UserError(f"The simulation knows {known}. Two of the domains must be among them.")
    has_targets = any("target" in term.inputs for term in settings.terms)
    most = settings.most_inputs if isinstance(generator, Generator) and has_targets else 1
    directions = [
        direction
        for direction in Direction.among(data.domains, most)
        if len(direction.sources) == 1
        or any({*direction.sources, direction.target} <= scans for scans in people)
    ]
    trained = list(map(str, directions))
    for name in settings.patches.emphasis.keys() - trained:
        hint = suggestion(name, trained)
        raise UserError(f"patches::emphasis names {name}, which is not trained{hint}.")
    return directions


def first_model(data: TrainingData) -> tuple[Model, list[Direction]]:
    """It has the weights of the model that it starts from, and none for a new direction."""
    settings, start = data.settings, data.start and data.start.model
    blueprint = start.generator if start else settings.generator
    directions = directions_to_learn(data, build(blueprint, nn.Module))
    model = Model(
        settings.medium,
        blueprint,
        data.blueprints,
        {},
        settings.chosen.uncertainty,
        data.sources.simulated,
        {"recipe": settings.recipe},
        licences=settings.licences,
    )
    if not (data.start and start):
        return model, directions
    kept = start.weights.keys() - set(map(str, directions))
    if kept and start.uncertainty != model.uncertainty:
        raise UserError(
            f"The model has {'' if start.uncertainty else 'no '}uncertainty in {min(kept)}, which "
            "stays as it is. Use a recipe that agrees with it."
        )
    ancestor = {"sha256": data.start.identity["sha256"], "training": start.training}
    licences = sorted({*start.licences, *model.licences})
    model = replace(model, lineage=[*start.lineage, ancestor], licences=licences)
    return replace(
        model, weights=start.weights, seen=start.seen, fingerprints=start.fingerprints
    ), directions


def first_generators(model: Model, directions: Sequence[Direction], shared: bool) -> Generators:
    """Those that start with the same backbone go on sharing it."""
    generators, backbones = {}, dict[str, nn.Module]()
    for direction in directions:
        generator = generators[direction] = model.untrained(str(direction))
        if str(direction) in model.weights:
            model.fill(generator, str(direction))
        elif model.weights:
            generator.load_state_dict(_borrowed(model, direction, generator.state_dict()))
        if isinstance(generator, Generator) and (shared or model.weights):
            key = digest_of(generator.backbone.state_dict()) if model.weights else ""
            generator.backbone = backbones.setdefault(key, generator.backbone)
    return Generators(generators)


def _borrowed(model: Model, direction: Direction, shapes: Weights) -> Weights:
    """A new direction starts as the nearest with one input. Several inputs count equally."""

    def likeness(name: str) -> tuple[bool, ...]:
        sources, target = Direction.parse(name)
        return len(sources) == 1, sources[0] == direction.sources[0], target == direction.target

    count, donor = len(direction.sources), model.weights[max(model.weights, key=likeness)]
    return {
        name: value if value.shape == shapes[name].shape else torch.cat([value / count] * count, 1)
        for name, value in donor.items()
    }
