"""The JSON file beside a scan's outputs. Written last, it is also the proof that they are whole."""

import hashlib
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ugac_med import __version__
from ugac_med.errors import ScanError
from ugac_med.io.json_file import read_json, write_json
from ugac_med.io.scan import OUTPUT_MARK, Scan

SIDECAR_FORMAT = 1
NOTICE = "Synthetic images, for research only."


@dataclass(frozen=True)
class Identity:
    """Which input it is.

    Attributes:
        input: as in the manifest.
        content: a hash of its files' bytes.
        location: a hash of where it lies, which tells a changed input from another of its name.
    """

    input: str
    content: str
    location: str

    @classmethod
    def of(cls, scan: Scan, shown_as: str, *, pseudonymised: bool) -> "Identity":
        # A hash of a path could be matched against guessed names.
        location = shown_as if pseudonymised else scan.path.parent.resolve() / scan.name
        return cls(shown_as, _hash_files(scan), hashlib.sha256(os.fsencode(location)).hexdigest())

    def is_same_input(self, other: "Identity") -> bool:
        """True if it changed where it lies, or moved unchanged with its input folder."""
        moved = (self.input, self.content) == (other.input, other.content)
        return moved or self.location == other.location


@dataclass(frozen=True)
class Sidecar:
    """`settings` is all that decides the outputs, apart from the input; `sizes` is in bytes."""

    identity: Identity
    settings: dict[str, Any]
    files: dict[str, str]
    sizes: dict[str, int]
    warnings: tuple[str, ...]
    trust: str
    expected_error: float | None = None


def write_sidecar(sidecar: Sidecar, path: Path) -> None:
    content = {
        "format": SIDECAR_FORMAT,
        "written_by": {"name": OUTPUT_MARK, "version": __version__},
        "notice": NOTICE,
        "input": sidecar.identity.input,
        "input_sha256": sidecar.identity.content,
        "input_location_sha256": sidecar.identity.location,
        "outputs": sidecar.files,
        "output_bytes": sidecar.sizes,
        "warnings": sidecar.warnings,
        "trust": sidecar.trust,
        "expected_error": sidecar.expected_error,
    }
    if clash := content.keys() & sidecar.settings.keys():
        raise ValueError(f"the model's provenance uses the sidecar's own keys: {sorted(clash)}")
    write_json(content | sidecar.settings, path)


def read_sidecar(path: Path) -> Sidecar | None:
    """None unless the file is a whole sidecar of ours, in this format."""
    content = read_json(path)
    try:
        if (
            content.pop("written_by")["name"] != OUTPUT_MARK
            or content.pop("format") != SIDECAR_FORMAT
        ):
            return None
        del content["notice"]
        identity = Identity(
            content.pop("input"), content.pop("input_sha256"), content.pop("input_location_sha256")
        )
        files, sizes = dict(content.pop("outputs")), dict(content.pop("output_bytes"))
        warnings, trust = tuple(content.pop("warnings")), content.pop("trust")
    except (KeyError, TypeError, ValueError):
        return None
    # Kinds become parts of paths that are deleted.
    if not all(re.fullmatch(r"\w+", kind) for kind in sizes):
        return None
    expected_error = content.pop("expected_error", None)
    return Sidecar(identity, content, files, sizes, warnings, trust, expected_error)


def _hash_files(scan: Scan) -> str:
    """The file's own SHA-256; for several files, the SHA-256 of theirs, whatever their names."""
    digests = []
    for path in scan.files:
        try:
            with path.open("rb") as file:
                digests.append(hashlib.file_digest(file, "sha256").hexdigest())
        except OSError as error:
            raise ScanError(f"It cannot be read: {error.strerror}.") from error
    if len(digests) == 1:
        return digests[0]
    return hashlib.sha256("".join(sorted(digests)).encode()).hexdigest()
