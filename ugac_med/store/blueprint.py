"""How a model file records a network or a transform: a class name and plain arguments."""

import inspect
import json
import pydoc
from collections.abc import Mapping
from typing import Any, TypeVar

from monai.transforms import Transform

from ugac_med.errors import UserError
from ugac_med.transforms.preprocessing import Preprocessing

Blueprint = dict[str, Any]
Part = TypeVar("Part")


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
    arguments = dict(blueprint)
    target = arguments.pop("_target_")
    try:
        return _locate(target, base)(**arguments)
    except (TypeError, ValueError) as error:
        raise UserError(f"The settings of {target} are wrong: {error}.") from error


def build_preprocessing(blueprints: list[Blueprint]) -> Preprocessing:
    return Preprocessing([build(step, Transform) for step in blueprints])  # type: ignore[type-abstract]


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
    return found


def _is_plain(value: object) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return value is None or type(value) in (bool, int, float, str)
