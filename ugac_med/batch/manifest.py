"""What became of each input: while a call runs, and as a file."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from ugac_med import __version__
from ugac_med.batch.sidecar import Sidecar
from ugac_med.errors import ScanError, UserError
from ugac_med.io.dicom.scan import DicomScan
from ugac_med.io.json_file import read_json, write_json
from ugac_med.io.people import Found
from ugac_med.io.scan import OUTPUT_MARK, Scan, Unusable

MANIFEST_FILE = "manifest.json"
MANIFEST_FORMAT = 1
DISK_FULL = "The disk is full: no space is left for its outputs. Make room, and run this again."
NAMED_DICOM = "Its DICOM outputs name the patient, as they must in order to join the study."


@dataclass(frozen=True)
class Item:
    """One scan or unusable input. Paths are relative: `input` to IN, and the others to OUT."""

    input: str
    status: Literal["done", "skipped", "failed"]
    reason: str | None = None
    outputs: dict[str, str] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    trust: str | None = None
    sidecar: str | None = None
    expected_error: float | None = None
    series: str | None = None
    file_count: int | None = None


@dataclass(frozen=True)
class Manifest:
    """`job` is in the record of one job of an array alone: see `folder.py`."""

    items: list[Item]
    complete: bool
    pseudonymised: bool
    job: dict[str, Any] | None = None

    def write(self, path: Path) -> None:
        content = {
            "format": MANIFEST_FORMAT,
            "written_by": {"name": OUTPUT_MARK, "version": __version__},
            "complete": self.complete,
            "pseudonymised": self.pseudonymised,
            **({"job": self.job} if self.job else {}),
            "items": list(map(vars, self.items)),
        }
        write_json(content, path)

    @classmethod
    def read(cls, path: Path) -> "Manifest":
        """Raises UserError."""
        if not path.exists():
            raise UserError(f"There is no {path}. Give the output folder of `ugac-med translate`.")
        try:
            found = upgrade(read_json(path))
            items = [Item(**i | {"warnings": tuple(i["warnings"])}) for i in found["items"]]
            if all(map(_is_sound, items)):
                flags = bool(found["complete"]), bool(found["pseudonymised"])
                return cls(items, *flags, found.get("job"))
        except (KeyError, TypeError, AttributeError, ValueError):
            pass
        raise UserError(
            f"{path} is not from {OUTPUT_MARK}, or damaged, or not from this version. Move it and "
            "run `ugac-med translate` again, or choose another output folder."
        )


def upgrade(content: dict[str, Any]) -> dict[str, Any]:
    """Any released manifest, as it would be written today. Raises ValueError for another format.

    Keys have only been added, so the number is still 1, and programs that read it keep working.
    """
    if content["format"] != MANIFEST_FORMAT:
        raise ValueError("an unknown format")
    # The first release trusted what it had not translated.
    items = [i if i["status"] == "done" else i | {"trust": None} for i in content["items"]]
    return content | {"items": items}


def _is_sound(item: Item) -> bool:
    if item.status != "done":
        return item.status in ("skipped", "failed") and item.sidecar is None
    return all(isinstance(path, str) for path in (item.sidecar, *item.outputs.values()))


@dataclass
class Ledger:
    """The items of a running call. An input is known by its position, as in the manifest."""

    root: Path
    output_dir: Path
    pseudonymise: bool
    expected: list[Item] = field(default_factory=list)
    items: dict[int, Item] = field(default_factory=dict)
    resumed: set[int] = field(default_factory=set)
    disk_is_full: bool = False

    def expect(self, found: Found, name: str) -> None:
        count = found.file_count if isinstance(found, Unusable) else None
        if isinstance(found, DicomScan):
            count = len({frame.path for frame in found.stack.frames})
        series = found.name if count and not self.pseudonymise else None
        self.expected.append(Item(name, "failed", series=series, file_count=count))

    def done(self, position: int, path: Path, sidecar: Sidecar, warnings: tuple[str, ...]) -> Item:
        """`path` is the sidecar's."""
        if self.pseudonymise and any(kind.endswith("_dicom") for kind in sidecar.files):
            warnings += (NAMED_DICOM,)
        relative = path.relative_to(self.output_dir)
        item = self.items[position] = replace(
            self.expected[position],
            status="done",
            outputs={k: relative.with_name(name).as_posix() for k, name in sidecar.files.items()},
            warnings=tuple(dict.fromkeys(sidecar.warnings + warnings)),
            trust=sidecar.trust,
            expected_error=sidecar.expected_error,
            sidecar=relative.as_posix(),
        )
        return item

    def fail(self, position: int, reason: str) -> None:
        self.items[position] = replace(self.expected[position], reason=reason)

    def refuse(self, position: int, unusable: Unusable) -> None:
        reason = unusable.reason
        if unusable.related and not self.pseudonymise:
            reason += f" See {unusable.related.relative_to(self.root).as_posix()}."
        expected = self.expected[position]
        self.items[position] = replace(expected, status=unusable.status, reason=reason)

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

    @property
    def manifest(self) -> Manifest:
        items = [self.items[position] for position in sorted(self.items)]
        return Manifest(items, len(items) == len(self.expected), self.pseudonymise)
