"""The file that says what an output folder holds, and what became of each input."""

from dataclasses import field
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, computed_field
from pydantic.dataclasses import dataclass

from ugac_med.batch.sidecar import WRITTEN_BY, StoredFinding, old_findings
from ugac_med.errors import UserError
from ugac_med.io.json_file import read_json, write_json
from ugac_med.io.scan import OUTPUT_MARK

MANIFEST_FILE = "manifest.json"


@dataclass(frozen=True)
class Item:
    """A synthetic scan, or why there is none. Inputs are relative to IN, and the others to OUT."""

    input: str
    status: Literal["done", "skipped", "failed"]
    reason: str | None = None
    outputs: dict[str, str] = field(default_factory=dict)
    findings: tuple[StoredFinding, ...] = ()
    trust: str | None = None
    sidecar: str | None = None
    expected_error: float | None = None
    series: str | None = None
    file_count: int | None = None
    person: str | None = None
    visit: str = ""
    target: str | None = None
    direction: str | None = None
    inputs: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if (self.status == "done") != bool(self.sidecar):
            raise ValueError("what is done has a sidecar, and nothing else has")

    @computed_field  # type: ignore[prop-decorator]
    @property
    def warnings(self) -> tuple[str, ...]:
        return self.findings


@dataclass(frozen=True)
class Cell:
    """One contrast of an exam. `path` is a real scan's below IN, or a made one's sidecar."""

    state: Literal["real", "made", "missing"]
    why: str
    path: str | None = None


@dataclass(frozen=True)
class ScanRecord:
    input: str
    contrast: str | None
    used: bool
    why: str


@dataclass(frozen=True)
class ExamRecord:
    """A row of the table of people against contrasts."""

    person: str
    visit: str
    contrasts: dict[str, Cell]
    scans: tuple[ScanRecord, ...] = ()


@dataclass(frozen=True)
class Job:
    """What one call answers for: subjects' folders, inputs, and the places of their outputs."""

    started: float
    folders: list[str]
    inputs: list[str]
    sidecars: list[str] = field(default_factory=list)


class Manifest(BaseModel, frozen=True):
    """`job` is in the record of one job of an array alone: see `folder.py`."""

    format: Literal[2] = 2
    written_by: dict[str, str] = WRITTEN_BY
    complete: bool
    pseudonymised: bool
    job: Job | None = None
    exams: list[ExamRecord] = []
    items: list[Item]

    def write(self, path: Path) -> None:
        write_json(self.model_dump(exclude=None if self.job else {"job"}), path)

    @classmethod
    def read(cls, path: Path) -> "Manifest":
        """Of any release. Raises UserError."""
        if not path.exists():
            raise UserError(f"There is no {path}. Give the output folder of `ugac-med translate`.")
        content = read_json(path)
        try:
            if content["format"] == 1:
                for item in content["items"]:
                    if item["status"] != "done":  # the first release trusted what it had skipped
                        item["trust"] = None
                    item["findings"] = old_findings(item)
                content["format"] = 2
            return cls.model_validate(content | {"written_by": WRITTEN_BY})
        except (KeyError, TypeError, AttributeError, ValueError) as error:
            raise UserError(
                f"{path} is not from {OUTPUT_MARK}, or damaged, or not from this version. Move it "
                "and run `ugac-med translate` again, or choose another output folder."
            ) from error
