"""What has become of each input so far."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from ugac_med.batch.job import Job
from ugac_med.batch.manifest import Item, write_manifest
from ugac_med.batch.sidecar import Sidecar
from ugac_med.batch.summary import Summary
from ugac_med.errors import ScanError, UserError
from ugac_med.io.scan import Scan, Unusable

DISK_FULL = "The disk is full: no space is left for its outputs. Make room, and run this again."
NAMED_DICOM = "Its DICOM outputs name the patient, as they must in order to join the study."


@dataclass
class Ledger:
    """An input is known by its position in `names`, which is the order of the manifest."""

    root: Path
    output_dir: Path
    names: list[str]
    pseudonymise: bool
    items: dict[int, Item] = field(default_factory=dict)
    resumed: set[int] = field(default_factory=set)
    disk_is_full: bool = False

    def done(self, job: Job, sidecar: Sidecar) -> Item:
        warnings = sidecar.warnings + job.warnings
        if self.pseudonymise and "translation_dicom" in sidecar.files:
            warnings += (NAMED_DICOM,)
        item = self.items[job.position] = Item(
            self.names[job.position],
            "done",
            outputs={kind: self._in_output(job.place.output(kind)) for kind in sidecar.files},
            warnings=tuple(dict.fromkeys(warnings)),
            trust=sidecar.trust,
            expected_error=sidecar.expected_error,
            sidecar=self._in_output(job.place.sidecar),
        )
        return item

    def fail(self, position: int, reason: str) -> None:
        self.items[position] = Item(self.names[position], "failed", reason)

    def refuse(self, position: int, unusable: Unusable) -> None:
        reason = unusable.reason
        if unusable.related and not self.pseudonymise:
            reason += f" See {unusable.related.relative_to(self.root).as_posix()}."
        self.items[position] = Item(self.names[position], unusable.status, reason)

    @contextmanager
    def failing_alone(self, position: int, scan: Scan) -> Iterator[None]:
        """Record whatever one scan sets off, so that the rest go on."""
        try:
            yield
        except ScanError as error:
            self.refuse(position, Unusable.because(error, scan.path, "", scan.acquisition))
        except UserError:
            raise
        except MemoryError:
            self.fail(position, "There is not enough memory for it.")
        except OSError as error:
            self.disk_is_full |= error.errno in (errno.ENOSPC, errno.EDQUOT)
            unwritten = f"Its outputs cannot be written: {error.strerror or type(error).__name__}."
            self.fail(position, DISK_FULL if self.disk_is_full else unwritten)
        except Exception as error:
            detail = "" if self.pseudonymise else f": {error}"  # it may quote a path
            self.fail(position, f"It caused an unexpected {type(error).__name__}{detail}.")

    def absorb(self, other: "Ledger") -> None:
        self.items |= other.items
        self.resumed |= other.resumed

    def write_manifest(self) -> None:
        write_manifest(
            self._ordered_items(),
            self.output_dir,
            complete=len(self.items) == len(self.names),
            pseudonymised=self.pseudonymise,
        )

    def close(self) -> Summary:
        """Write the manifest, if that can be done."""
        problem = None
        try:
            self.write_manifest()
        except OSError as error:
            problem = f"The manifest cannot be written: {error.strerror}."
        return Summary(tuple(self._ordered_items()), self.output_dir, len(self.resumed), problem)

    def _ordered_items(self) -> list[Item]:
        return [self.items[position] for position in sorted(self.items)]

    def _in_output(self, path: Path) -> str:
        return path.relative_to(self.output_dir).as_posix()
