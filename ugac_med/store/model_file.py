"""The model file: its generators, and all that is needed to use them."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from torch import Tensor, nn

from ugac_med import shipped
from ugac_med.direction import Direction
from ugac_med.errors import UserError
from ugac_med.networks.grey import keep_grey
from ugac_med.store import exported, tensor_file
from ugac_med.store.blueprint import Blueprint, build, build_preprocessing, foreign_classes
from ugac_med.store.former_names import current_name
from ugac_med.synthesis.network import weights_for
from ugac_med.transforms.intensity import ScaleIntensity

FORMAT = 3
FILE_NAME = "model.pt"
SHIPPED = shipped.WEIGHTS / FILE_NAME
SHIPPED_NAME = "shipped"
SHIPPED_FILES = {
    "shipped-1": SHIPPED.with_name("shipped-1.pt"),
    "shipped-2": SHIPPED.with_name("shipped-2.pt"),
    SHIPPED_NAME: SHIPPED,
}
SHIPPED_LICENCE = "CC-BY-SA-3.0"
SHIPPED_1_WEIGHTS = "65de7f526e51eb6f6c03e5a09fcd4becbfbd701e9570659e86256e4e7fd3c51f"

EXAM = "exam"  # the name of the weights of one generator for all directions

Weights = dict[str, Tensor]


@dataclass(frozen=True)
class Model:
    """It has one generator that reads whole exams, or one for each direction.

    Attributes:
        generator: for one input. A direction with more gets their number as `inputs`.
        preprocessing: by domain.
        weights: by direction. Those under EXAM serve each that has none. Tensors are stored once.
        uncertainty: whether α and β were trained.
        simulated: whether it has seen simulated heads alone.
        training: the recipe, steps, seed, data fingerprint and versions.
        seen: by domain or direction, what the verdict holds a scan against. Empty until finished.
        lineage: the `sha256` and `training` of each model that it descends from, oldest first.
        licences: those that came with its data and its ancestors, as SPDX names.
        fingerprints: of the scans that it and its ancestors learnt from.
        default: the direction to use where none is given, if not the first.
    """

    medium: Literal["scans", "pictures"]
    generator: Blueprint
    preprocessing: dict[str, list[Blueprint]]
    weights: dict[str, Weights]
    uncertainty: bool
    simulated: bool
    training: dict[str, Any]
    seen: dict[str, dict[str, float]] = field(default_factory=dict)
    lineage: list[dict[str, Any]] = field(default_factory=list)
    licences: list[str] = field(default_factory=list)
    fingerprints: list[str] = field(default_factory=list)
    default: str | None = None

    @property
    def domains(self) -> list[str]:
        return list(self.preprocessing)

    @property
    def directions(self) -> list[str]:
        """The default comes first. A model that reads exams also takes the target's own stacks."""
        every = Direction.among(self.domains, len(self.domains))
        names = list(map(str, every) if self.reads_exams else self.weights)
        return sorted(names, key=lambda name: name != self.default)

    @property
    def reads_exams(self) -> bool:
        return self.generator["_target_"].endswith(".ExamGenerator")

    @property
    def for_pictures(self) -> bool:
        return self.medium == "pictures"

    @property
    def by_white_matter(self) -> list[str]:
        """The domains in which white matter is 1."""
        return [domain for domain in self.domains if self.intensity(domain).by_white_matter]

    def stored_as(self, direction: str) -> str:
        """The name of its weights. Several inputs may be asked for in any order."""
        sources, target = Direction.parse(direction)
        if self.reads_exams and {*sources, target} <= {*self.domains}:
            return str(Direction(tuple(name for name in self.domains if name in sources), target))
        for name in self.directions:
            own = Direction.parse(name)
            if (sorted(own.sources), own.target) == (sorted(sources), target):
                return name
        *others, last = self.directions
        raise UserError(
            f"The model has no direction {direction}. Use {', '.join(others)} or {last}."
        )

    def direction_for(self, available: Sequence[str], target: str) -> Direction | None:
        """What it would read of an exam whose scans have these contrasts, the best scan first."""
        if self.reads_exams:
            known = tuple(name for name in available if name in self.domains)
            return Direction(known, target) if known and target in self.domains else None
        usable = [
            sorted(map(available.index, sources))
            for sources, made in map(Direction.parse, self.directions)
            if made == target and set(sources) <= set(available)
        ]
        best = min(usable, key=lambda places: (-len(places), places), default=None)
        return Direction(tuple(available[place] for place in best), target) if best else None

    def with_default(self, direction: str) -> "Model":
        return replace(self, default=direction)

    def intensity(self, domain: str) -> ScaleIntensity:
        return build_preprocessing(self.preprocessing[domain]).intensity

    def gives_grey(self, direction: str) -> bool:
        """Whether the target is a domain of grey pictures."""
        return any(s.get("grey") for s in self.preprocessing[Direction.parse(direction).target])

    def blueprint(self, direction: str) -> Blueprint:
        sources, target = Direction.parse(direction)
        if self.reads_exams:
            return self.generator | {"sources": list(sources), "targets": [target]}
        return self.generator | ({"inputs": len(sources)} if len(sources) > 1 else {})

    def whole_weights(self, name: str) -> Weights:
        """As they are stored: those of a generator that reads exams are for all its contrasts."""
        return self.weights.get(name) or self.weights[EXAM]

    def weights_of(self, direction: str) -> Weights:
        if not self.reads_exams:
            return self.weights[direction]
        sources, target = Direction.parse(direction)
        others = Direction(tuple(name for name in sources if name != target), target)
        weights = self.whole_weights(str(others))
        own = self.whole_weights(str(Direction((target,), target)))
        if target in sources:
            weights = weights | {k: v for k, v in own.items() if k.startswith("sharpener.")}
        return weights_for(weights, self.generator["sources"], sources, [target])

    def with_weights(self, weights: Mapping[str, Weights]) -> "Model":
        """For these directions. The weights that then serve most come under EXAM."""
        if not self.reads_exams:
            return replace(self, weights={**self.weights, **weights})
        names = [*self.directions, *(str(Direction((name,), name)) for name in self.domains)]
        every = {name: weights.get(name) or self.whole_weights(name) for name in names}
        most = max(every.values(), key=lambda one: sum(one is each for each in every.values()))
        return replace(
            self, weights={EXAM: most} | {k: v for k, v in every.items() if v is not most}
        )

    def untrained(self, direction: str) -> nn.Module:
        generator = build(self.blueprint(direction), nn.Module)
        if self.gives_grey(direction):
            keep_grey(generator)
        return generator

    def network(self, direction: str) -> nn.Module:
        return self.fill(self.untrained(direction), direction)

    def fill(self, network: nn.Module, direction: str) -> nn.Module:
        try:
            network.load_state_dict(self.weights_of(direction))
            # Two directions' weights have the same shapes, and a config may name either.
            wanted = self.blueprint(direction) if self.reads_exams else {}
            for key in wanted.keys() & {"sources", "targets"}:
                if getattr(network, key, wanted[key]) != wanted[key]:
                    raise RuntimeError(f"other {key}")
        except RuntimeError as error:
            raise UserError(
                f"The model's weights do not fit {type(network).__name__} as it is here. "
                f"They are those of {self.generator['_target_']}, with its own settings."
            ) from error
        return network.eval()

    def check_classes(self) -> None:
        blueprints = [self.generator, *(s for own in self.preprocessing.values() for s in own)]
        if foreign := sorted({name for each in blueprints for name in foreign_classes(each)}):
            raise UserError(
                f"The model would run {', '.join(foreign)}, from outside ugac-med and MONAI. "
                "If you trust its file, add --trust_classes."
            )

    def save(self, path: Path) -> None:
        tensor_file.save(vars(self), path, "model", FORMAT)

    @classmethod
    def load(cls, path: Path) -> "Model":
        """This imports none of the classes that the file names."""
        try:
            return cls(**upgrade(tensor_file.load(path, "model", FORMAT)))
        except (TypeError, KeyError, ValueError, AttributeError) as error:
            raise UserError(f"{path} does not hold the parts of a ugac-med model.") from error


def upgrade(content: dict[str, Any]) -> dict[str, Any]:
    """Format 2 lacks only the fingerprints and the default."""
    if content.pop("format") == 1:  # two domains, and lists in their order
        domains = content.pop("domains")
        directions = list(map(str, Direction.among(domains, 1)))
        steps = [list(map(_renamed, own)) for own in content["preprocessing"]]
        is_shipped = digest_of(*content["weights"]) == SHIPPED_1_WEIGHTS
        for_pictures = any(step["_target_"].endswith(".ScalePicture") for step in steps[0])
        content |= {
            "medium": "pictures" if for_pictures else "scans",
            "generator": _renamed(content["generator"]),
            "preprocessing": dict(zip(domains, steps, strict=True)),
            "weights": dict(zip(directions, content["weights"], strict=True)),
            "seen": dict(zip(directions, content.get("seen", ()), strict=False)),
            "licences": [SHIPPED_LICENCE] if is_shipped else [],
        }
    return content


def digest_of(*networks: Weights) -> str:
    """Of the values alone, whatever the order of the networks."""
    values = ((w.cpu().double().numpy().tobytes() for w in each.values()) for each in networks)
    return hashlib.sha256(b"".join(sorted(map(b"".join, values)))).hexdigest()


def _renamed(blueprint: Blueprint) -> Blueprint:
    return blueprint | {"_target_": current_name(blueprint["_target_"])}


def locate(model: str | Path | None) -> Path:
    """The file of a run or of an exported bundle, a file as it is, or the shipped model."""
    if model is None:
        return SHIPPED
    if str(model) in SHIPPED_FILES and not Path(model).exists():
        return SHIPPED_FILES[str(model)]
    path = Path(model).expanduser()
    try:
        if bundle := exported.bundle_of(path):
            return exported.model_file_of(bundle)
        file = path / FILE_NAME if path.is_dir() else path
        if not file.is_file():
            raise UserError(f"There is no model at {file}. {_way_out(path)}")
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}.") from error
    return file


def shipped_name(file: Path) -> str | None:
    names = {own.resolve(): name for name, own in SHIPPED_FILES.items()}
    return names.get(file.resolve())


def _way_out(path: Path) -> str:
    if path.name == exported.MODEL_FILE.name:  # an exported config, run from another folder
        return "Give the exported bundle's folder as --bundle_root."
    if inside := sorted(file.parents[1] for file in path.glob(f"*/{exported.MODEL_FILE}")):
        return f"Give one direction's bundle: {' or '.join(map(str, inside))}."
    return f"Give the folder of a training run or of an exported bundle, or {SHIPPED_NAME}."
