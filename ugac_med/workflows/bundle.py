"""A MONAI bundle's config, checked, and with errors that fit on one line."""

import gc
import json
import re
from collections.abc import Mapping, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

from monai.bundle import ConfigComponent, ConfigParser
from pydantic import ValidationError

from ugac_med import shipped
from ugac_med.errors import UserError
from ugac_med.store.former_names import current_name
from ugac_med.store.blueprint import Blueprint, record
from ugac_med.store.model_file import Model, locate
from ugac_med.validation import describe, flatten, suggestion

PICTURES = "pictures"  # the value of a config's item `medium`. That of scans has none
MONAI_IDS = {"_meta_", "bundle_root", "imports", "initialize", "run", "finalize", "network_def"}
ENTRIES = {"train": "training", "inference": "inference"}
ENGINES = {"train": "train", "inference": "evaluator"}  # which the first release's configs lack
JSON_WORDS = {"null": None, "true": True, "false": False}  # MONAI's command passes them as text
# What a training records in another form, or does not depend on.
NOT_SETTINGS = {
    *("config", "train", "training", "recipe", "recipes", "generator", "preprocessing", "model"),
    *("dataset_dir", "pairs_dir", "data_spec", "label_maps", "domains", "output_dir", "seed"),
    *("max_steps", "max_minutes", "default_steps", "adapting_minutes", "averaging", "reviews"),
    *("device", "precision", "memory_gb", "checkpoint_seconds", "trust_classes"),
    *("tracking_uri", "experiment", "licences", "side_by_side"),
}


class Bundle:
    """The item `config`: the config as it was written, which MONAI hides from its components.

    `literals` are options as the user typed them, which MONAI must not interpret.
    """

    def __init__(self, parser: ConfigParser, name: str, literals: Mapping[str, Any]) -> None:
        config = parser.get()
        self.for_pictures = "medium" in config
        if self.for_pictures and config["medium"] != PICTURES:
            raise UserError(
                f"--medium cannot be {config['medium']}. Use pictures, or leave it out for scans."
            )
        self.name, self.parser, self.literals = name, parser, dict(literals)
        self._shipped = _read([_config_file(name, self.for_pictures)])
        if ENGINES[name] not in config:
            # Its network_def never ran, and its entry is running now.
            dropped = (ENTRIES[name], "run", "network_def")
            own = {key: value for key, value in config.items() if key not in dropped}
            self.parser = ConfigParser(deepcopy(self._shipped.get()) | own)
            if "targets" in self.parser and not own.keys() & {"targets", "label_maps"}:
                self.parser["targets::simulation::share"] = 0  # it knew no simulation
        self._refuse_unknown_ids()
        self._put_literals()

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
        model = chosen.get("model")
        is_plain = (model and not str(model).startswith(("$", "@"))) or "model" in literals
        if "medium" in chosen or (is_plain and Model.load(locate(str(model))).for_pictures):
            parser = _read([_config_file(name, for_pictures=True), *overlays])
        for key, value in overrides.items():
            try:
                parser.update({key: value})
            except (KeyError, IndexError, ValueError, TypeError) as error:
                raise UserError(f"Unknown option --{key}: the bundle has no such item.") from error
        return cls(parser, name, literals)

    @classmethod
    def running(
        cls, name: str, marker: object = None, literals: Mapping[str, Any] | None = None
    ) -> "Bundle":
        """The config that has just made `marker`, or with none, the first release's config.

        MONAI gives a component no way to its parser, so that is found among the live objects.
        """

        def fits(parser: ConfigParser) -> bool:
            if marker is not None:
                return any(made is marker for made in parser.ref_resolver.resolved_content.values())
            config = parser.get()
            return (
                isinstance(config, dict) and ENTRIES[name] in config and ENGINES[name] not in config
            )

        if marker is None:
            gc.collect()  # the parsers of earlier calls
        found = [each for each in gc.get_objects() if type(each) is ConfigParser and fits(each)]
        if not found or any(each.get() != found[0].get() for each in found[1:]):
            raise UserError(
                f"Cannot tell which config is running. Start from bundles/t1t2/{name}.json."
            )
        return cls(found[0], name, literals or {})

    def __getitem__(self, key: str) -> Any:
        return self._resolve(key, ())

    def _resolve(self, key: str, waiting: tuple[str, ...]) -> Any:
        """What it refers to comes first, so that an error names the innermost item at fault."""
        if key not in waiting and key not in self.parser.ref_resolver.resolved_content:
            for inner in re.findall(r'"@([\w:]+)"', _text(self.parser.get(key))):
                self._resolve(inner, (*waiting, key))
        try:
            return self.parser.get_parsed_content(key)
        except Exception as error:  # MONAI wraps whatever an item raises
            cause = _first_cause(error)
            if isinstance(cause, UserError):
                raise cause from None
            if isinstance(cause, ValidationError):
                known = {word for path in flatten(self._shipped.get()) for word in path.split(".")}
                raise UserError(f"Wrong option: {describe(cause, known)}.") from error
            raise UserError(
                f"The setting {key} is wrong: {' '.join(str(cause).split())}"
            ) from error

    def set(self, key: str, value: object) -> None:
        self.parser[key] = value
        self._put_literals()

    def blueprint(self, key: str) -> Any:
        """An item's class and resolved arguments, for the model file. Of a list, each one's."""
        item = self.parser[key]
        if isinstance(item, list):
            return [self.blueprint(f"{key}::{index}") for index in range(len(item))]
        if isinstance(item, str) and item.startswith(("@", "%")):
            return self.blueprint(item[1:])
        if not ConfigComponent.is_instantiable(item):
            raise UserError(f"The setting {key} needs a _target_.")
        arguments: Blueprint = {}
        for name in (name for name in item if not name.startswith("_")):
            value = self[inner := f"{key}::{name}"]
            if callable(value) and "_target_" in _text(self._followed(inner)):
                value = self.blueprint(inner)
            arguments[name] = JSON_WORDS.get(value, value) if isinstance(value, str) else value
        return record(
            ConfigComponent(item, locator=self.parser.locator).resolve_module_name(), arguments
        )

    def settings(self) -> dict[str, Any]:
        """What decides a training's weights, as written, flattened to ids such as patches.size."""
        ids = self.parser.get().keys() - NOT_SETTINGS - MONAI_IDS
        written = self._written(self.parser, sorted(ids)) | self.changes("train::method")
        return {k: current_name(v) if k.endswith("_target_") else v for k, v in written.items()}

    def changes(self, key: str) -> dict[str, Any]:
        """The parts of an item that are not as they were shipped."""
        ours, theirs = (self._written(each, [key]) for each in (self._shipped, self.parser))
        ours, theirs = (
            {k: current_name(v) if k.endswith("_target_") else v for k, v in each.items()}
            for each in (ours, theirs)
        )
        return {name: value for name, value in theirs.items() if value != ours.get(name)}

    def changed(self) -> frozenset[str]:
        """The ids that are not as they were shipped."""
        ids = self.parser.get().keys() - MONAI_IDS
        return frozenset(name.replace(".", "::") for key in ids for name in self.changes(key))

    def _followed(self, key: str) -> Any:
        item = self.parser[key]
        return self._followed(item[1:]) if isinstance(item, str) and item.startswith("@") else item

    @staticmethod
    def _written(parser: ConfigParser, keys: Sequence[str]) -> dict[str, Any]:
        return flatten(json.loads(_text({key.replace("::", "."): parser.get(key) for key in keys})))

    def _put_literals(self) -> None:
        """As items that are resolved already, which references then get as they are."""
        resolver, config = self.parser.ref_resolver, self.parser.get()
        if not resolver.items:
            self.parser.parse()
        words = {
            k: JSON_WORDS[v] for k, v in config.items() if isinstance(v, str) and v in JSON_WORDS
        }
        resolver.resolved_content.update(words | self.literals | {"config": self})

    def _refuse_unknown_ids(self) -> None:
        """MONAI takes a mistyped option for a new item, and ignores it."""
        config, known = self.parser.get(), self._shipped.get()
        referenced = set(re.findall(r"[@%](\w+)", _text(config)))
        command = "translate" if self.name == "inference" else self.name
        for key in [*config, *self.literals]:
            if key not in known.keys() | MONAI_IDS | referenced:
                if key == "side_by_side":
                    raise UserError("--side_by_side needs --medium pictures, or a model of them.")
                hint = suggestion(key, known, prefix="--")
                raise UserError(f"Unknown option --{key}{hint}. See ugac-med {command} --help.")
        for key in config["train"].keys() - known["train"].keys() if self.name == "train" else ():
            if not re.search(rf"@train(::|#){re.escape(key)}\b", _text(config)):
                raise UserError(f"Nothing uses train::{key}{suggestion(key, known['train'])}.")


def _config_file(name: str, for_pictures: bool) -> Path:
    return shipped.bundle(for_pictures=for_pictures) / f"{name}.json"


def _read(paths: Sequence[Path]) -> ConfigParser:
    parser = ConfigParser()
    try:
        parser.read_config(paths)
    except Exception as error:  # JSON, YAML and MONAI each have their own
        cause = " ".join(str(_first_cause(error)).split())
        raise UserError(f"A --config_file cannot be used: {cause}") from error
    return parser


def _text(config: object) -> str:
    """An application may have put objects in it."""
    return json.dumps(config, default=lambda value: type(value).__qualname__)


def _first_cause(error: BaseException) -> BaseException:
    while error.__cause__ and not isinstance(error, UserError):
        error = error.__cause__
    return error
