"""What a search of a folder finds: scans, and inputs that cannot be used."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from ugac_med.errors import ScanError
from ugac_med.io.checks import NotAVolumeError
from ugac_med.volume import Volume

# Our outputs carry this in their headers, so that they are known wherever they are moved.
OUTPUT_MARK = "ugac-med"
EARLIER_OUTPUT = f"It is an earlier output of {OUTPUT_MARK}."

AGENT_FIELDS = (  # in DICOM and in JSON files alike
    *("ContrastBolusAgent", "ContrastBolusIngredient"),
    *("ContrastBolusVolume", "ContrastBolusTotalDose"),
)
AGENT_GIVEN_FIELD = "ContrastBolusAgentAdministered"
NO_AGENT_VALUES = ("", "NO", "NONE", "N/A", "NA", "N", "PRE", "NATIVE", "FALSE")


def records_an_agent(text_of: Callable[[str], str]) -> bool:
    """A scanner may name the exam's agent in every series, and say apart whether it was given."""
    given = text_of(AGENT_GIVEN_FIELD)
    return any(map(names_a_dose, [given] if given else map(text_of, AGENT_FIELDS)))


def names_a_dose(value: str) -> bool:
    """
    >>> names_a_dose("Gadovist"), names_a_dose("7.5"), names_a_dose("0.0"), names_a_dose("none")
    (True, True, False, False)
    """
    return value.strip("0.").upper() not in NO_AGENT_VALUES


class DamagedFileError(ScanError):
    """A fault in one file of a series. The message leaves its name out: it may be a patient's."""

    def __init__(self, message: str, path: Path) -> None:
        super().__init__(message)
        self.path = path


class Origin(NamedTuple):
    """Whose a DICOM series is. Anonymisers blank or reuse UIDs, so other tags go with them."""

    patient: tuple[str, ...]
    study_uid: str
    study_date: str
    series_uid: str


@dataclass(frozen=True, kw_only=True)
class Acquisition:
    """What a scan says about how it was made. Times are in milliseconds.

    The free text here may name a patient: match it, but never write it anywhere.
    """

    modality: str = ""  # DICOM's term, such as MR or CT
    echo_time: float | None = None
    repetition_time: float | None = None
    inversion_time: float | None = None
    flip_angle: float | None = None
    b_value: float | None = None
    echo_times_of_series: tuple[float, ...] = ()
    is_one_of_several_echoes: bool = False  # as a sidecar says, which lists no others
    sequence: frozenset[str] = frozenset()  # DICOM's terms: SE, IR, GR, EP
    sequence_name: str = ""
    image_type: tuple[str, ...] = ()
    scan_options: tuple[str, ...] = ()  # FS is fat saturation
    component: str = "magnitude"  # or phase, real, imaginary
    stated_contrast: str = ""  # enhanced DICOM's AcquisitionContrast
    contrast_agent: bool = False
    description: str = ""
    protocol: str = ""
    series_number: str = ""  # as a sidecar gives it
    file_name: str = ""  # without its extension; none for DICOM
    in_bids_folder: bool = False
    has_damaged_sidecar: bool = False
    origin: Origin | None = None  # of DICOM alone


@dataclass(frozen=True, kw_only=True, eq=False)
class Scan(ABC):
    """One volume, known so far from its headers alone.

    Its files may lie in a zip archive: open them, or find that archive, by way of `packed`.
    """

    files: tuple[Path, ...]
    name: str
    shape: tuple[int, ...]
    spacing: tuple[float, ...]
    acquisition: Acquisition
    warnings: tuple[str, ...] = ()  # those that are known before it is read

    @property
    def path(self) -> Path:
        return self.files[0]

    @abstractmethod
    def read(self) -> Volume:
        """Read and check the voxels. Raises ScanError."""


@dataclass(frozen=True)
class Unusable:
    """An input that is no scan for us (skipped), or a scan that is broken (failed).

    `reason` names no file. Where it speaks of one other than `path`, that is `related`.
    """

    path: Path
    status: Literal["skipped", "failed"]
    reason: str
    name: str = ""
    acquisition: Acquisition = Acquisition()
    related: Path | None = None
    file_count: int | None = None  # of a DICOM series

    @property
    def is_synthetic(self) -> bool:
        return self.reason == EARLIER_OUTPUT

    @classmethod
    def because(
        cls, error: ScanError, path: Path, name: str, acquisition: Acquisition
    ) -> "Unusable":
        harmless = isinstance(error, NotAVolumeError)
        related = error.path if isinstance(error, DamagedFileError) else None
        return cls(
            path, "skipped" if harmless else "failed", str(error), name, acquisition, related
        )

    @classmethod
    def unreadable(cls, path: Path, error: OSError) -> "Unusable":
        return cls(path, "failed", f"It cannot be read: {error.strerror}.")


Found = Scan | Unusable
