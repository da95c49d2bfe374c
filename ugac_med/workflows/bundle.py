"""A MONAI bundle's config, checked, and with errors that fit on one line."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from monai.bundle import ConfigParser
from pydantic import BaseModel, ValidationError

from ugac_med import shipped
from ugac_med.errors import UserError
from ugac_med.store.blueprint import Blueprint, record
from ugac_med.store.model_file import Model, locate
from ugac_med.validation import describe, suggestion

PICTURES = "pictures"  # the value of a config's item `medium`. That of scans has none
MONAI_IDS = {"_meta_", "bundle_root", "imports", "initialize", "run", "finalize"}

Options = TypeVar("Options", bound=BaseModel)


class Bundle:
    """A config, and `literals`: options as the user typed them, which MONAI must not interpret."""

    def __init__(self, parser: ConfigParser, name: str, literals: Mapping[str, Any]) -> None:
        self.parser, self.literals = parser, literals
        self.for_pictures = "medium" in parser.get()
        if self.for_pictures and (medium := parser["medium"]) != PICTURES:
            raise UserError(
                f"--medium cannot be {medium}. Use pictures, or leave it out for scans."
            )
        self._known = ConfigParser.load_config_file(_config_file(name, self.for_pictures))
        self._refuse_unknown_ids("translate" if name == "inference" else name)

    @classmethod
    def shipped(
        cls,
        name: str,
        literals: Mapping[str, Any],
        overlays: Sequence[Path] = (),
        overrides: Mapping[str, Any] | None = None,
    ) -> "Bundle":
        """The config "train" or "inference", changed by overlay files and then by overrides.

        It is that of pictures if one of these says so, or if the model was trained on them.
        """
        overrides = overrides or {}
        parser = _read([_config_file(name, for_pictures=False), *overlays])
        chosen = {**parser.get(), **overrides, **literals}
        model = chosen.get("model") if name == "inference" else None
        if "medium" in chosen or (model and Model.load(locate(model)).for_pictures):
            parser = _read([_config_file(name, for_pictures=True), *overlays])
        for key, value in overrides.items():
            try:
                parser[key] = value
            except (KeyError, IndexError, ValueError) as error:
                raise UserError(f"Unknown option --{key}: the bundle has no such item.") from error
        return cls(parser, name, literals)

    def __getitem__(self, key: str) -> Any:
        """An item, resolved and instantiated."""
        return self.literals[key] if key in self.literals else self._resolve(key)

    def get(self, key: str) -> Any:
        """None for an item that this kind of bundle has no use for."""
        return self[key] if key in self._known else None

    def options(self, model: type[Options], section: str = "") -> Options:
        """The top-level items that are the model's fields, or all the items of a section."""
        values = self[section] if section else {key: self[key] for key in model.model_fields}
        try:
            return model.model_validate(values)
        except ValidationError as error:
            problems = describe(error, model.model_fields)
            raise UserError(f"Wrong {section or 'option'}: {problems}.") from error

    def blueprint(self, key: str) -> Blueprint:
        """An item's class and resolved arguments, for the model file to record."""
        item = self.parser[key]
        if not isinstance(item, dict) or "_target_" not in item:
            raise UserError(f"The setting {key} needs a _target_.")
        arguments = {name: self[f"{key}::{name}"] for name in item if not name.startswith("_")}
        return record(item["_target_"], arguments)

    def settings(self, without: set[str]) -> dict[str, Any]:
        """The config as written, flattened to ids such as generator.widths."""
        config = {k: v for k, v in self.parser.get().items() if k not in without | MONAI_IDS}
        return flatten(json.loads(json.dumps(config, default=repr)))

    def _resolve(self, key: str) -> Any:
        try:
            value = self.parser.get_parsed_content(key)
        except Exception as error:  # MONAI wraps whatever an item raises
            raise UserError(f"The setting {key} is wrong: {_first_cause(error)}") from error
        return _unwrapped(value)

    def _refuse_unknown_ids(self, command: str) -> None:
        """MONAI takes a mistyped option for a new item, and ignores it."""
        config = self.parser.get()
        referenced = set(re.findall(r"[@%](\w+)", json.dumps(config, default=repr)))
        for key in [*config, *self.literals]:
            if key not in self._known.keys() | MONAI_IDS | referenced:
                hint = suggestion(key, self._known, prefix="--")
                raise UserError(f"Unknown option --{key}{hint}. See ugac-med {command} --help.")


def flatten(value: Any, key: str = "") -> dict[str, Any]:
    if isinstance(value, list) and any(isinstance(item, dict) for item in value):
        value = dict(enumerate(value))
    if not isinstance(value, dict):
        return {key: value}
    parts = (flatten(v, f"{key}.{k}".lstrip(".")) for k, v in value.items() if k != "_desc_")
    return {name: leaf for part in parts for name, leaf in part.items()}


def _config_file(name: str, for_pictures: bool) -> Path:
    return shipped.bundle(for_pictures=for_pictures) / f"{name}.json"


def _read(paths: Sequence[Path]) -> ConfigParser:
    parser = ConfigParser()
    try:
        parser.read_config(paths)
    except Exception as error:  # JSON, YAML and MONAI each have their own
        raise UserError(f"A --config_file cannot be used: {_first_cause(error)}") from error
    return parser


def _unwrapped(value: Any) -> Any:
    # From the command line, MONAI passes on JSON's words as text.
    if isinstance(value, str):
        return {"null": None, "true": True, "false": False}.get(value, value)
    return value


def _first_cause(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    return " ".join(str(error).split())
