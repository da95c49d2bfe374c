"""How a model file records a network or a transform: a class name and plain arguments."""

import inspect
import json
import pydoc
import re
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

from ugac_med.errors import UserError
from ugac_med.transforms.preprocessing import Preprocessing
from ugac_med.transforms.step import Step

Blueprint = dict[str, Any]  # an argument may be a blueprint itself, as a backbone is
Part = TypeVar("Part")
# Looking a name up imports each module on the way, so it may not stray through their attributes.
OURS_OR_MONAI = re.compile(r"(ugac_med|monai)(\.[a-z][a-z0-9_]*)+\.[A-Z]\w*")


def record(target: str, arguments: Mapping[str, Any]) -> Blueprint:
    """Plain defaults are written out, so that a later change of one alters no stored model."""
    parameters = inspect.signature(_locate(target, object)).parameters
    defaults = {name: p.default for name, p in parameters.items() if _is_plain(p.default)}
    for name, value in arguments.items():
        if not _is_plain(value):
            raise UserError(f"A model file cannot record {name} of {target}: use plain values.")
    return json.loads(json.dumps({"_target_": target, **defaults, **arguments}))


def build(blueprint: Blueprint, base: type[Part]) -> Part:
    """Unlike a bundle, this evaluates no expression and makes nothing but a `base`."""
    arguments = {k: build(v, base) if _is_blueprint(v) else v for k, v in blueprint.items()}
    target = str(arguments.pop("_target_"))
    try:
        return _locate(target, base)(**arguments)
    except (TypeError, ValueError) as error:
        raise UserError(f"The settings of {target} are wrong: {error}.") from error


def build_preprocessing(blueprints: list[Blueprint]) -> Preprocessing:
    return Preprocessing(list(map(_step, blueprints)))


def foreign_classes(blueprint: Blueprint) -> Iterator[str]:
    """Those that are neither ours nor MONAI's, judged by their names, before any import."""
    if not OURS_OR_MONAI.fullmatch(target := str(blueprint.get("_target_"))):
        yield target
    for argument in filter(_is_blueprint, blueprint.values()):
        yield from foreign_classes(argument)


def _step(blueprint: Blueprint) -> Step:
    if issubclass(_locate(str(blueprint["_target_"]), object), Step):
        return build(blueprint, Step)
    from monai.transforms import Transform  # which takes seconds

    from ugac_med.transforms.monai_step import MonaiStep

    return MonaiStep(build(blueprint, Transform))  # type: ignore[type-abstract]


def _locate(target: str, base: type[Part]) -> type[Part]:
    try:
        found = pydoc.locate(target)
    except pydoc.ErrorDuringImport as error:
        raise UserError(f"{target} cannot be imported: {error.value}.") from error
    if not (isinstance(found, type) and issubclass(found, base)):
        raise UserError(
            f"{target} is not a class of the kind {base.__name__} that can be imported here. "
            "Give its full dotted name, and install the package that has it."
        )
    if OURS_OR_MONAI.fullmatch(target) and not found.__module__.startswith(("ugac_med.", "monai.")):
        raise UserError(f"{target} is a class of {found.__module__}. Name it as such.")
    return found


def _is_blueprint(value: object) -> bool:
    return isinstance(value, dict) and "_target_" in value


def _is_plain(value: object) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    if isinstance(value, dict):
        return all(type(key) is str and _is_plain(item) for key, item in value.items())
    return value is None or type(value) in (bool, int, float, str)
