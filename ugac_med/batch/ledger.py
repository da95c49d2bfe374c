"""What has become of each order, while a call runs."""

import errno
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from posixpath import normpath

from ugac_med.batch.manifest import Cell, ExamRecord, Item, Manifest
from ugac_med.batch.orders import Order
from ugac_med.batch.sidecar import Sidecar
from ugac_med.errors import OUT_OF_MEMORY, ScanError, UserError, is_out_of_memory
from ugac_med.findings import Finding, Kind, reasons_first
from ugac_med.io.dicom.scan import DicomScan
from ugac_med.io.scan import Acquisition, Scan, Unusable

DISK_FULL = "The disk is full: no space is left for its outputs. Make room, and run this again."
NAMED_DICOM = Kind(
    "named_dicom",
    "unchecked",
    "Its DICOM outputs name the patient, as they must in order to join the study.",
)()
REAL_COPY = Kind(
    "real_copy", "warning", "Its source output is the real scan, face included. Do not share that."
)()


@dataclass
class Ledger:
    """An order is known by its position."""

    root: Path
    output_dir: Path
    pseudonymise: bool
    exams: list[ExamRecord] = field(default_factory=list)
    expected: list[Item] = field(default_factory=list)
    items: dict[int, Item] = field(default_factory=dict)
    resumed: set[int] = field(default_factory=set)
    lacks_nothing: bool = False  # whether somebody already has what is wanted
    disk_is_full: bool = False

    def expect(self, order: Order, names: Mapping[Scan | Unusable, str]) -> None:
        found = order.found
        count = found.file_count if isinstance(found, Unusable) else None
        if isinstance(found, DicomScan):
            count = len({frame.path for frame in found.stack.frames})
        item = Item(
            names[found],
            "failed",
            series=found.name if count and not self.pseudonymise else None,
            file_count=count,
            person=order.person or None,
            visit=order.visit,
            target=order.target,
            direction=order.direction,
            inputs=tuple(names[scan] for scan in order.scans),
        )
        self.expected.append(item)
        self.lacks_nothing |= order.has_real

    def done(self, position: int, path: Path, sidecar: Sidecar, findings: Sequence[str]) -> Item:
        """`path` is the sidecar's."""
        findings = [*sidecar.findings, *findings, *self.expected[position].findings]
        if self.pseudonymise:
            findings += [NAMED_DICOM for kind in sidecar.files if kind.endswith("_dicom")]
            findings += [REAL_COPY] if "source" in sidecar.files else []
        relative = path.relative_to(self.output_dir).as_posix()
        item = self.items[position] = replace(
            self.expected[position],
            status="done",
            outputs={k: normpath(f"{relative}/../{name}") for k, name in sidecar.files.items()},
            findings=reasons_first(findings),
            trust=sidecar.trust,
            expected_error=sidecar.expected_error,
            sidecar=relative,
        )
        return item

    def add_findings(self, position: int, findings: Sequence[str]) -> None:
        found = tuple(map(Finding.of, findings))
        self.expected[position] = replace(self.expected[position], findings=found)
        if item := self.items.get(position):
            self.items[position] = replace(item, findings=found)

    def fail(self, position: int, reason: str) -> None:
        self.items[position] = replace(self.expected[position], reason=reason)

    def refuse(self, position: int, unusable: Unusable) -> None:
        reason = unusable.reason
        if unusable.related and not self.pseudonymise:
            reason += f" See {unusable.related.relative_to(self.root).as_posix()}."
        expected = self.expected[position]
        self.items[position] = replace(expected, status=unusable.status, reason=reason)

    @contextmanager
    def failing_alone(self, position: int) -> Iterator[None]:
        """Record whatever one order sets off, so that the rest go on."""
        try:
            yield
        except ScanError as error:
            self.refuse(position, Unusable.because(error, self.root, "", Acquisition()))
        except UserError:
            raise
        except OSError as error:
            self.disk_is_full |= error.errno in (errno.ENOSPC, errno.EDQUOT)
            unwritten = f"Its outputs cannot be written: {error.strerror or type(error).__name__}."
            self.fail(position, DISK_FULL if self.disk_is_full else unwritten)
        except Exception as error:
            detail = "" if self.pseudonymise else f": {error}"  # it may quote a path
            unexpected = f"It caused an unexpected {type(error).__name__}{detail}."
            self.fail(position, OUT_OF_MEMORY if is_out_of_memory(error) else unexpected)

    def absorb(self, other: "Ledger") -> None:
        self.items |= other.items
        self.resumed |= other.resumed

    @property
    def manifest(self) -> Manifest:
        items = [self.items[position] for position in sorted(self.items)]
        outcomes = {(item.person, item.visit, item.target): item for item in items}
        exams = []
        for exam in self.exams:
            cells = {
                contrast: _after(cell, outcomes.get((exam.person, exam.visit, contrast)))
                for contrast, cell in exam.contrasts.items()
            }
            exams.append(replace(exam, contrasts=cells))
        complete = len(items) == len(self.expected)
        return Manifest(
            complete=complete, pseudonymised=self.pseudonymise, exams=exams, items=items
        )


def _after(cell: Cell, item: Item | None) -> Cell:
    if item and item.status == "done":
        sources = str(item.direction).removesuffix(f"_to_{item.target}")
        return Cell("made", f"{cell.why} One was made from {sources}.", item.sidecar)
    return Cell("missing", f"{cell.why} {item.reason}") if item else cell
