"""Where a training starts: its model, its directions, and its first generators."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import nn

from ugac_med.direction import Direction
from ugac_med.engines.dataset import TrainingData
from ugac_med.engines.settings import EXAMS
from ugac_med.errors import UserError
from ugac_med.networks.generator import Generator, context_mm
from ugac_med.networks.generators import Generators
from ugac_med.store.blueprint import build, record
from ugac_med.store.model_file import EXAM, Model, Weights, digest_of
from ugac_med.synthesis.inheritance import inherit
from ugac_med.synthesis.network import ExamGenerator, weights_for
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


def first_model(data: TrainingData) -> Model:
    """It has the weights of the model that it starts from, and none for a new direction."""
    settings, start = data.settings, data.start and data.start.model
    blueprint = start.generator if start else settings.generator
    if settings.recipe == EXAMS:
        sizes = {"widths": list(settings.exams.widths), "dropout": settings.exams.dropout}
        own = record(f"{ExamGenerator.__module__}.{ExamGenerator.__name__}", sizes)
        blueprint = (blueprint if data.adapts_exams else own) | {"sources": list(data.blueprints)}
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
        return model
    ancestor = {"sha256": data.start.identity["sha256"], "training": start.training}
    licences = sorted({*start.licences, *model.licences})
    lineage = [*start.lineage, ancestor]
    model = replace(model, lineage=lineage, licences=licences, fingerprints=start.fingerprints)
    if settings.recipe != EXAMS:
        return replace(model, weights=start.weights, seen=start.seen)
    if not start.reads_exams:  # its generator inherits, which leaves nothing to compare with
        return model
    like = [_most_like(name, start.domains) for name in model.domains]
    added = [name for name in model.domains if name not in start.domains]
    weights = {
        name: weights_for(own, start.domains, like, like) if added else own
        for name, own in start.weights.items()
    }
    training = model.training | ({"added": added} if added else {})
    return replace(model, weights=weights, seen=start.seen, training=training)


def first_exam_generator(model: Model, data: TrainingData) -> ExamGenerator:
    generator = build(model.generator, ExamGenerator)
    if model.weights:
        generator.load_state_dict(model.weights[EXAM])
    elif start := data.start and data.start.model:
        try:
            inherit(generator, start.weights, context_mm(start.network(start.directions[0])))
        except (KeyError, RuntimeError, StopIteration) as error:
            raise UserError(
                f"The recipe {EXAMS} can start only from a model like shipped-2, which knows all "
                "the contrasts and has the same levels. Leave out --recipe."
            ) from error
    return generator


def first_generators(model: Model, data: TrainingData) -> Generators:
    """Those that start with the same backbone go on sharing it."""
    directions = directions_to_learn(data, build(model.generator, nn.Module))
    kept, shared = model.weights.keys() - set(map(str, directions)), data.settings.chosen.shared
    if kept and data.start and data.start.model.uncertainty != model.uncertainty:
        raise UserError(
            f"The model has {'no ' * model.uncertainty}uncertainty in {min(kept)}, which "
            "stays as it is. Use a recipe that agrees with it."
        )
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


def _most_like(contrast: str, known: Sequence[str]) -> str:
    """A new contrast starts as a copy of a known one: t1c as t1."""
    return max(known, key=lambda name: len(name) * contrast.startswith(name))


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
