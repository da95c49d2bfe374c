"""The checkpoint: all that a stopped training needs to go on."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ugac_med.errors import UserError
from ugac_med.store import tensor_file

FORMAT = 3
FILE_NAME = "checkpoint.pt"
NAMES_SHOWN = 5


@dataclass
class Checkpoint:
    """Random numbers need no state: each step derives its own from the seed.

    Attributes:
        settings: all that decides the weights, apart from the data.
        digests: of each scan, by name.
        elapsed: seconds spent on steps so far.
        next_round: the index of the next registration in the recipe.
        round_step: the step at which the last one was made.
        anchors: for each pair, the round whose file it uses.
        learner: the state of each network and optimiser.
        selection: with a model to start from, its scores and the best weights since.
        label_colours: of a domain of pictures whose labels are painted.
        first_format: in which the run was begun.
    """

    settings: dict[str, Any]
    digests: dict[str, str]
    step: int = 0
    elapsed: float = 0.0
    finished: bool = False
    run_id: str | None = None
    next_round: int = 0
    round_step: int = 0
    anchors: dict[int, int] = field(default_factory=dict)
    learner: dict[str, Any] = field(default_factory=dict)
    selection: dict[str, Any] = field(default_factory=dict)
    label_colours: dict[str, Any] = field(default_factory=dict)
    first_format: int = FORMAT

    def save(self, run: Path) -> None:
        tensor_file.save(vars(self), run / FILE_NAME, "checkpoint", FORMAT)

    @classmethod
    def load(cls, run: Path) -> "Checkpoint | None":
        path = run / FILE_NAME
        if not path.exists():
            return None
        return cls(**upgrade(tensor_file.load(path, "checkpoint", FORMAT)))

    def check_settings(self, settings: Mapping[str, Any], run: Path) -> None:
        keys = self.settings.keys() | settings.keys()
        if self.first_format < FORMAT:  # it recorded other things, so it has a say in fewer
            keys = self.settings.keys() & settings.keys()
        changes = [
            f"{key} was {self.settings.get(key)} and is now {settings.get(key)}"
            for key in sorted(keys)
            if _gist(key, self.settings.get(key)) != _gist(key, settings.get(key))
        ]
        _refuse("settings", changes, run)

    def check_data(self, digests: Mapping[str, str], run: Path) -> None:
        changes = [f"{name} is gone" for name in self.digests if name not in digests]
        for name, digest in digests.items():
            if digest != self.digests.get(name):
                changes.append(f"{name} {'has changed' if name in self.digests else 'is new'}")
        _refuse("data", changes, run)


def upgrade(content: dict[str, Any]) -> dict[str, Any]:
    found, old = content.pop("format"), content["settings"]
    if found == 1:
        old.pop("optimizer.lr", None)  # it was recorded, but never used
        # As was done before these were settings.
        for key in ("colour_start", "shared", "similarity"):
            old.setdefault(f"recipes.{old['recipe']}.{key}", 0)
    if found < 3:  # the config as it was written, with its expressions and its losses by number

        def by_name(key: str) -> str:
            key = re.sub(r"^losses\.\d+", lambda at: f"losses.{old.get(f'{at[0]}.name')}", key)
            return re.sub(r"^(\w+)_loss\.", r"losses.\1.loss.", key)

        content["settings"] = {by_name(k): v for k, v in old.items() if str(v)[:1] not in "$@%"}
        content.setdefault("first_format", found)
    return content


def _gist(key: str, value: object) -> object:
    """A class may be named with or without its module, which may also have moved."""
    return str(value).rpartition(".")[2] if key.endswith("_target_") else value


def _refuse(what: str, changes: list[str], run: Path) -> None:
    if changes:
        more = f"; and {len(changes) - NAMES_SHOWN} more" if len(changes) > NAMES_SHOWN else ""
        raise UserError(
            f"The run in {run} was started with other {what}: {'; '.join(changes[:NAMES_SHOWN])}"
            f"{more}. Put that back to resume it, or choose another --output_dir."
        )
