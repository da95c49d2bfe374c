"""What a batch is given: its options, a model, and the processes that share the work."""

import re
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, Protocol, Self, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, field_validator

from ugac_med.errors import UserError
from ugac_med.validation import describe, suggestion
from ugac_med.volume import Volume

SELECTIONS = ("contrast", "all")
KINDS = ("translation", "scale", "shape", "uncertainty", "epistemic", "total", "source")

Value = TypeVar("Value")


class CommonOptions(BaseModel):
    """Of `translate` and `complete`. docs/commands.md says what each means."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    participant_label: tuple[str, ...] | None = None
    table: Path | None = None
    spacing: float | None = None
    maps: tuple[str, ...] | None = None
    int16: bool = False
    dicom: bool = False
    pseudonymise: bool = False
    report: bool = True

    @classmethod
    def of(cls, **values: Any) -> Self:
        try:
            return cls(**values)
        except ValidationError as error:
            raise UserError(f"Wrong option: {describe(error, cls.model_fields)}.") from error

    @property
    def subject_folders(self) -> list[str]:
        return [f"sub-{label}" for label in self.participant_label or ()]

    @field_validator("participant_label", mode="before")
    @classmethod
    def _labels(cls, given: object) -> tuple[str, ...] | None:
        if given is None:
            return None
        return tuple(sorted({word.removeprefix("sub-") for word in words_of(given)}))

    @field_validator("maps", mode="before")
    @classmethod
    def _known_maps(cls, given: object) -> tuple[str, ...] | None:
        if given is None:
            return None
        words = words_of(given)
        for word in words:
            if word not in KINDS:
                hint = suggestion(word, KINDS)
                raise ValueError(f"there is no map {word}{hint}. Choose among {', '.join(KINDS)}")
        return tuple(kind for kind in KINDS if kind in words)


class Options(CommonOptions):
    select: str = "contrast"
    only_missing: bool = False
    side_by_side: bool = False

    @field_validator("select")
    @classmethod
    def _known_selection(cls, select: str) -> str:
        if select not in SELECTIONS:
            raise ValueError(f"it cannot be '{select}'. Use {' or '.join(SELECTIONS)}")
        return select


def words_of(given: object) -> list[str]:
    """Of a list, or of one typed as text. MONAI's command makes digits a number."""
    text = " ".join(map(str, given)) if isinstance(given, list | tuple) else str(given)
    if isinstance(given, bool) or not (words := re.findall(r"""[^\s,'"[\]]+""", text)):
        raise ValueError("it needs at least one value")
    return words


class BatchResult(Protocol):
    @property
    def volumes(self) -> Mapping[str, Volume]:
        """By kind, all on one grid, which may be no input's."""

    @property
    def warnings(self) -> tuple[str, ...]: ...

    @property
    def trust(self) -> str:
        """Either "ok" or "review"."""

    @property
    def expected_error(self) -> float | None:
        """Higher is worse. None if the model cannot tell."""


class BatchModel(Protocol):
    @property
    def sources(self) -> tuple[str, ...]:
        """The names of the domains that it reads, such as ("t1",) or ("t1", "t2")."""

    @property
    def source(self) -> str:
        """The first of them."""

    @property
    def target(self) -> str: ...

    @property
    def provenance(self) -> Mapping[str, Any]:
        """JSON for the sidecar. When its "model" or "settings" change, a scan is done again."""

    def translate_volume(self, volume: Volume, *others: Volume) -> BatchResult:
        """One volume for each source, as read, each on its own grid. May raise ScanError."""


class Team(Protocol):
    """All members see the same files under the same paths, and make the same calls in order."""

    @property
    def first(self) -> bool: ...

    def share(self, items: Sequence[Value]) -> Sequence[Value]:
        """This member's part."""

    def gather(self, value: Value) -> list[Value]:
        """Every member's value."""

    def failing_together(self) -> AbstractContextManager[None]:
        """A block in which one member's UserError is raised in all."""


class Alone:
    first = True

    def share(self, items: Sequence[Value]) -> Sequence[Value]:
        return items

    def gather(self, value: Value) -> list[Value]:
        return [value]

    def failing_together(self) -> AbstractContextManager[None]:
        return nullcontext()
