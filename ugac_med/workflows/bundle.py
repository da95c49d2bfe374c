"""A MONAI config as the user wrote it: checked, and with errors that fit on one line."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from monai.bundle import ConfigComponent, ConfigParser
from monai.bundle.utils import merge_kv
from pydantic import ValidationError

from ugac_med import shipped
from ugac_med.errors import UserError
from ugac_med.store.blueprint import Blueprint, record
from ugac_med.store.model_file import Model, locate
from ugac_med.validation import describe, flatten, suggestion

MONAI_IDS = {"_meta_", "bundle_root", "imports", "initialize", "run", "finalize", "network_def"}
COMMANDS = {"inference": "translate", "complete": "complete", "train": "train"}
RECORDED = ("preprocessing", "generator", "discriminator")  # by class and arguments, in the model
JSON_WORDS = {"null": None, "true": True, "false": False}


class Bundle:
    """The config `name`, read from `files` and changed by `overrides`.

    Args:
        literals: options as the user typed them, which MONAI must not interpret.
        is_former: whether the first file is that of a bundle exported in format 2.
    """

    def __init__(
        self,
        name: str,
        files: Sequence[Path],
        overrides: Mapping[str, Any],
        literals: Mapping[str, Any],
        is_former: bool = False,
    ) -> None:
        self.name, self.literals = name, dict(literals)
        first, *overlays = map(_read, files)
        own = _config_file(name, for_pictures=first.get("medium") == "pictures")
        self._shipped = ConfigParser(_read(own))
        self.parser = ConfigParser(_upgraded(first, _read(own)) if is_former else first)
        self._origins: dict[str, Path] = {}
        for file, overlay in zip(files[1:], overlays, strict=True):
            self._merge(overlay, f"{file} sets {{}}")
            self._origins |= {re.split("::|#", key.lstrip("+"))[0]: file for key in overlay}
        self._merge(overrides, "Unknown option --{}")
        self._refuse_unknown_ids()
        self.parser.parse()
        # References get an item that is resolved already as it is.
        words = {k: plain(v) for k, v in self.parser.get().items() if plain(v) is not v}
        self._resolved = self.parser.ref_resolver.resolved_content
        self._resolved.update(words | self.literals, typed={})  # MONAI would replace an empty one
        self._resolved["typed"] = self.typed

    @classmethod
    def shipped(
        cls,
        name: str,
        literals: Mapping[str, Any],
        overlays: Sequence[Path] = (),
        overrides: Mapping[str, Any] | None = None,
    ) -> Self:
        """That of pictures if an overlay or an option says so, or if the model is for them."""
        overrides = overrides or {}
        chosen = {k: v for given in (*map(_read, overlays), overrides) for k, v in given.items()}
        model = literals.get("model", chosen.get("model"))
        is_path = "model" in literals or (model and not str(model).startswith(("$", "@")))
        for_pictures = name != "complete" and (
            (chosen | dict(literals)).get("medium") == "pictures"
            or bool(is_path and Model.load(locate(str(model))).for_pictures)
        )
        return cls(name, [_config_file(name, for_pictures), *overlays], overrides, literals)

    @cached_property
    def typed(self) -> dict[str, Any]:
        """The item `typed`: what a component cannot tell from the items that MONAI hands it."""
        if self.name == "train":
            ids = (key for key in self.parser.get() if key not in MONAI_IDS)
            changed = {path.replace(".", "::") for key in ids for path in self.changes(key)}
            recorded = {key: self.blueprint(key) for key in RECORDED}
            return self.literals | recorded | {"changed": changed}
        return self.literals | {"changes": self.changes("postprocessing")}

    def run(self) -> Any:
        return self["command"]()

    def __getitem__(self, key: str) -> Any:
        return self._resolve(key, ())

    def blueprint(self, key: str) -> Any:
        """An item's class and resolved arguments, for the model file. Of a list, each one's."""
        item = self.parser[key]
        if isinstance(item, list):
            return [self.blueprint(f"{key}::{index}") for index in range(len(item))]
        if isinstance(item, str) and item.startswith("@"):
            return self.blueprint(item[1:])
        if not ConfigComponent.is_instantiable(item):
            raise UserError(f"The setting {key} needs a _target_.")
        arguments: Blueprint = {}
        for name in (name for name in item if not name.startswith("_")):
            value = self[inner := f"{key}::{name}"]
            arguments[name] = self.blueprint(inner) if callable(value) else plain(value)
        target = ConfigComponent(item, locator=self.parser.locator).resolve_module_name()
        return record(target, arguments)

    def changes(self, key: str) -> dict[str, Any]:
        """The parts of an item that are not as they were shipped, by paths such as patches.size."""
        ours, theirs = (flatten(each.get(key), key) for each in (self._shipped, self.parser))
        return {path: value for path, value in theirs.items() if value != ours.get(path)}

    def _resolve(self, key: str, waiting: tuple[str, ...]) -> Any:
        """What it refers to comes first, so that an error names the innermost item at fault."""
        if key not in waiting and key not in self._resolved:
            for inner in re.findall(r"@(\w+(?:::\w+)*)", _text(self.parser.get(key))):
                if inner in self.parser:
                    self._resolve(inner, (*waiting, key))
        try:
            return self.parser.get_parsed_content(key)
        except Exception as error:  # MONAI wraps whatever an item raises
            origin = self._origins.get(key.partition("::")[0])
            words = {word for path in flatten(self._shipped.get()) for word in path.split(".")}
            raise explained(error, f"{key} of {origin}" if origin else key, words) from error

    def _merge(self, items: Mapping[str, Any], culprit: str) -> None:
        for key, value in items.items():
            try:
                if key.startswith("+") and key[1:] not in self.parser:
                    raise KeyError(key)
                merge_kv(self.parser, key, value)
            except (KeyError, IndexError, ValueError, TypeError) as error:
                raise UserError(f"{culprit.format(key)}: the bundle has no such item.") from error

    def _refuse_unknown_ids(self) -> None:
        """MONAI takes a mistyped option for a new item, and ignores it."""
        config, known = self.parser.get(), self._shipped.get()
        if (medium := config.get("medium", "pictures")) != "pictures":
            raise UserError(f"--medium cannot be {medium}. Use pictures, or leave it out.")
        referenced = set(re.findall(r"[@%](\w+)", _text(config)))
        for key in [*config, *self.literals]:
            if key in known.keys() | MONAI_IDS | referenced:
                continue
            if key == "side_by_side":
                raise UserError("--side_by_side needs --medium pictures, or a model of them.")
            if file := self._origins.get(key):
                raise UserError(f"{file} sets {key}{suggestion(key, known)}, which nothing uses.")
            hint, command = suggestion(key, known, prefix="--"), COMMANDS[self.name]
            raise UserError(f"Unknown option --{key}{hint}. See ugac-med {command} --help.")
        for key in config["train"].keys() - known["train"].keys() if "train" in known else ():
            if not re.search(rf"@train(::|#){re.escape(key)}\b", _text(config)):
                raise UserError(f"Nothing uses train::{key}{suggestion(key, known['train'])}.")


def plain(value: Any) -> Any:
    """MONAI's command passes null, true and false as text."""
    return JSON_WORDS.get(value, value) if isinstance(value, str) else value


def as_blueprint(item: Any) -> Any:
    """Of an item with `"_mode_": "callable"`, which MONAI gives as a class or a partial one."""
    if isinstance(item, list):
        return list(map(as_blueprint, item))
    if not isinstance(kind := getattr(item, "func", item), type):
        raise UserError(f'Add "_mode_": "callable" to the {type(item).__name__} in the config.')
    given = getattr(item, "keywords", {})
    arguments = {name: as_blueprint(v) if callable(v) else v for name, v in given.items()}
    return record(f"{kind.__module__}.{kind.__qualname__}", arguments)


def explained(error: BaseException, item: str = "", known: Iterable[str] = ()) -> UserError:
    """From what MONAI raised while it built an item."""
    while error.__cause__ and not isinstance(error, UserError | ValidationError):
        error = error.__cause__
    if isinstance(error, UserError):
        return error
    if isinstance(error, ValidationError):
        return UserError(f"Wrong option: {describe(error, known)}.")
    setting = f"The setting {item}" if item else "A setting"
    return UserError(f"{setting} is wrong: {' '.join(str(error).split())}")


def _config_file(name: str, for_pictures: bool) -> Path:
    return shipped.bundle(for_pictures=for_pictures) / f"{name}.json"


def _read(file: Path) -> dict[str, Any]:
    try:
        return dict(ConfigParser.load_config_file(file))
    except Exception as error:  # JSON, YAML and MONAI each have their own
        raise UserError(f"{file} cannot be used: {' '.join(str(error).split())}") from error


def _upgraded(former: dict[str, Any], current: dict[str, Any]) -> dict[str, Any]:
    """Its choices, in today's wiring."""
    wiring = re.compile(r"ugac_med\.(workflows|inference\.dataset)|@(config|train::)")
    return current | {key: item for key, item in former.items() if not wiring.search(_text(item))}


def _text(config: object) -> str:
    return json.dumps(config, default=str)
