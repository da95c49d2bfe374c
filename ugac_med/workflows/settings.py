"""The settings of `translate` and `complete`. Each is an option, and an item of their configs."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, NonNegativeInt, PositiveFloat, StrictBool

from ugac_med.batch.request import CommonOptions, Options, words_of

Place = Annotated[Path, AfterValidator(Path.expanduser)]


class ModelSettings(CommonOptions):
    """docs/commands.md says what each means."""

    model: str | Path | None = None
    trust_classes: StrictBool = False
    spacing: PositiveFloat | None = None
    epistemic: NonNegativeInt = 0
    device: Annotated[str, BeforeValidator(str)] = "auto"
    precision: str = "auto"
    inferer: Callable | dict[str, Any] | None = None  # or the arguments of the usual one

    @property
    def options(self) -> Options:
        """Those that a batch knows."""
        return Options(**self.model_dump(include=set(Options.model_fields)))


class TranslateSettings(ModelSettings, Options):
    dataset_dir: Place | None = None
    output_dir: Place | None = None
    direction: str | None = None
    medium: Literal["scans", "pictures"] | None = None


class CompleteSettings(ModelSettings):
    dataset_dir: Place
    output_dir: Place
    contrasts: Annotated[tuple[str, ...], BeforeValidator(words_of)] | None = None
