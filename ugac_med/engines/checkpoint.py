"""The checkpoint: all that a stopped training needs to go on."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ugac_med.errors import UserError
from ugac_med.moved import current_name
from ugac_med.store import tensor_file

FORMAT = 2
FILE_NAME = "checkpoint.pt"
NAMES_SHOWN = 5


@dataclass
class Checkpoint:
    """Random numbers need no state: each step derives its own from the seed.

    Attributes:
        settings: all that decides the weights, apart from the data.
        digests: of each scan, by name.
        elapsed: seconds spent so far.
        next_round: the index of the next registration in the recipe.
        round_step: the step at which the last one was made.
        anchors: for each pair, the round whose file it uses.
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
        # An older run has no say in the settings that came after it.
        keys = self.settings.keys() | (settings.keys() if self.first_format == FORMAT else set())
        changes = [
            f"{key} was {self.settings.get(key)} and is now {settings.get(key)}"
            for key in sorted(keys)
            if self.settings.get(key) != settings.get(key)
        ]
        _refuse("settings", changes, run)

    def check_data(self, digests: Mapping[str, str], run: Path) -> None:
        changes = [f"{name} is gone" for name in self.digests if name not in digests]
        for name, digest in digests.items():
            if digest != self.digests.get(name):
                changes.append(f"{name} {'has changed' if name in self.digests else 'is new'}")
        _refuse("data", changes, run)


def upgrade(content: dict[str, Any]) -> dict[str, Any]:
    if content.pop("format") == 1:
        old = content["settings"]
        old.pop("optimizer.lr", None)  # it was recorded, but never used
        # As was done before these were settings.
        unset = {"colour_start": 0, "shared": False, "similarity": 0}
        later = {f"recipes.{old['recipe']}.{key}": value for key, value in unset.items()}
        renamed = {k: current_name(v) for k, v in old.items() if k.endswith("_target_")}
        content |= {"settings": later | old | renamed, "first_format": 1}
    return content


def _refuse(what: str, changes: list[str], run: Path) -> None:
    if changes:
        more = f"; and {len(changes) - NAMES_SHOWN} more" if len(changes) > NAMES_SHOWN else ""
        raise UserError(
            f"The run in {run} was started with other {what}: {'; '.join(changes[:NAMES_SHOWN])}"
            f"{more}. Put that back to resume it, or choose another --output_dir."
        )
