"""A site's correction of the intervals, in a file beside the weights."""

from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ugac_med.errors import UserError
from ugac_med.io.json_file import write_json
from ugac_med.validation import describe

FORMAT = 1
FILE_NAME = "calibration.json"


class Correction(BaseModel):
    """α is multiplied by `factor`, which was fitted on this many subjects."""

    model_config = ConfigDict(allow_inf_nan=False)

    factor: Annotated[float, Field(gt=0)]
    subjects: int


class Calibration(BaseModel):
    format: Annotated[int, Field(le=FORMAT)] = FORMAT
    model_sha256: str
    directions: dict[str, Correction] = {}

    def save(self, model_file: Path) -> None:
        write_json(self.model_dump(), model_file.with_name(FILE_NAME))

    @classmethod
    def load(cls, model_file: Path, sha256: str) -> "Calibration":
        """Empty if the model has none."""
        path = model_file.with_name(FILE_NAME)
        if not path.exists():
            return cls(model_sha256=sha256)
        try:
            calibration = cls.model_validate_json(path.read_text("utf-8-sig", "replace"))
        except OSError as error:
            raise UserError(f"{path} cannot be read: {error.strerror}.") from error
        except ValidationError as error:
            raise UserError(f"{path} cannot be used: {describe(error)}.") from error
        if calibration.model_sha256 != sha256:
            raise UserError(f"{path} belongs to other weights. Remove it, and calibrate again.")
        return calibration
