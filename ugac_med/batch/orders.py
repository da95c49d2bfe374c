"""What a batch is to do. `translate` and `complete` differ only in how they come to it."""

from dataclasses import dataclass, field

from ugac_med.batch.brats import Case
from ugac_med.io.scan import Scan, Unusable


@dataclass(frozen=True)
class Order:
    """A synthetic scan to make from `scans`, or else a `refusal`: one item of the manifest.

    Attributes:
        found: the input that it is listed under, which is the first of `scans`.
        spacing: of the outputs' cubic voxels. None leaves that to the model.
        named: whether the output is named for its person and contrast, and not for its input.
        has_real: whether it is refused as there is nothing to do.
        real, beside: for the report, scans that the model does not read: of the target, and others.
        case: the BraTS case whose folder the output joins.
    """

    found: Scan | Unusable
    refusal: Unusable | None = None
    scans: tuple[Scan, ...] = ()
    sources: tuple[str, ...] = ()
    target: str | None = None
    spacing: float | None = None
    findings: tuple[str, ...] = ()
    person: str = ""
    visit: str = ""
    named: bool = False
    has_real: bool = False
    real: Scan | None = None
    beside: tuple[tuple[str, Scan], ...] = ()
    case: Case | None = None

    @property
    def direction(self) -> str | None:
        return f"{'+'.join(self.sources)}_to_{self.target}" if self.scans else None


@dataclass(frozen=True)
class Row:
    """An exam before anything is made.

    Attributes:
        contrasts: for each, why it is real or missing, and the real scan.
        scans: each with its contrast, whether it is used, and why.
    """

    person: str
    visit: str
    contrasts: dict[str, tuple[str, Scan | None]]
    scans: list[tuple[Scan | Unusable, str | None, bool, str]]


@dataclass(frozen=True)
class Plan:
    orders: list[Order]
    rows: list[Row] = field(default_factory=list)
