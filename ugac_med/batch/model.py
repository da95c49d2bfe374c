"""What a batch needs of a model."""

from collections.abc import Mapping
from typing import Any, Protocol

from ugac_med.volume import Volume


class BatchResult(Protocol):
    @property
    def volumes(self) -> Mapping[str, Volume]:
        """By kind, each on the input's grid: translation, and maybe scale, shape and others."""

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
    def source(self) -> str:
        """The name of the domain that it reads, such as "t1"."""

    @property
    def target(self) -> str: ...

    @property
    def provenance(self) -> Mapping[str, Any]:
        """JSON for the sidecar. When it changes, a finished scan is done again."""

    def translate_volume(self, volume: Volume) -> BatchResult:
        """May raise ScanError."""
