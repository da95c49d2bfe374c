"""A site's correction of the intervals, in a file beside the weights."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from ugac_med.errors import UserError
from ugac_med.io.json_file import write_json
from ugac_med.validation import describe

FORMAT = 1
FILE_NAME = "calibration.json"


class Correction(BaseModel):
    """α is multiplied by `factor`, which was fitted on this many subjects."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    factor: Annotated[float, Field(gt=0)]
    subjects: int


class Calibration(BaseModel):
    model_config = ConfigDict(extra="forbid")

    format: int = FORMAT
    model_sha256: str
    directions: dict[str, Correction]

    @model_validator(mode="before")
    @classmethod
    def upgrade(cls, content: Any) -> Any:
        """There has been one format so far."""
        found = content.get("format") if isinstance(content, dict) else None
        if isinstance(found, int) and found > FORMAT:
            raise ValueError(f"it has format {found}, which needs a newer ugac-med")
        return content

    def save(self, model_file: Path) -> None:
        write_json(self.model_dump(), model_file.with_name(FILE_NAME))

    @classmethod
    def load(cls, model_file: Path, sha256: str) -> "Calibration":
        """Empty if the model has none."""
        path = model_file.with_name(FILE_NAME)
        if not path.exists():
            return cls(model_sha256=sha256, directions={})
        try:
            calibration = cls.model_validate_json(path.read_text("utf-8-sig", "replace"))
        except OSError as error:
            raise UserError(f"{path} cannot be read: {error.strerror}.") from error
        except ValidationError as error:
            problems = describe(error, [*cls.model_fields, *Correction.model_fields])
            raise UserError(f"{path} cannot be used: {problems}.") from error
        if calibration.model_sha256 != sha256:
            raise UserError(f"{path} belongs to other weights. Remove it, and calibrate again.")
        return calibration
