"""The JSON file beside a scan's outputs: what they were made from, how, and that they are whole."""

import hashlib
import json
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from ugac_med import __version__
from ugac_med.io import derivative, packed
from ugac_med.io.json_file import read_json, write_json
from ugac_med.io.scan import OUTPUT_MARK, Scan

SIDECAR_FORMAT = 2
NOTICE = "Synthetic images, for research only."
DECISIVE = ("direction", "dicom", "maps", "int16", "side_by_side", "settings")  # and the model


@dataclass(frozen=True)
class Identity:
    """Which input it is.

    Attributes:
        input: as in the manifest.
        content: a hash of its files' bytes.
        location: a hash of its folder and its name without the extension.
        series: for DICOM, a hash of its UIDs.
        others: the name and the hash of each further input.
    """

    input: str
    content: str
    location: str
    series: str = ""
    others: tuple[tuple[str, str], ...] = ()

    def may_be_same_scan(self, other: "Identity") -> bool:
        """True if it moved unchanged with its input folder, or changed where it lies."""
        if self.series and other.series and self.series != other.series:
            return False
        if self.content == other.content:
            return self.input == other.input or self.location == other.location
        return self.whereabouts == other.whereabouts

    @property
    def whereabouts(self) -> tuple[str, str]:
        """What stays when its bytes change: a series' UIDs, or any other scan's path."""
        return self.location, self.series or PurePosixPath(self.input).name

    @property
    def contents(self) -> list[str]:
        return [self.content, *(content for _, content in self.others)]


@dataclass(frozen=True)
class Sidecar:
    """`files`, `sizes` (in bytes) and `hashes` are by kind. `bids` is empty outside a BIDS tree."""

    identity: Identity
    settings: dict[str, Any]
    files: dict[str, str] = field(default_factory=dict)
    sizes: dict[str, int] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    trust: str = "ok"
    expected_error: float | None = None
    hashes: dict[str, str] = field(default_factory=dict)
    bids: dict[str, Any] = field(default_factory=dict)

    def same_settings(self, other: "Sidecar") -> bool:
        """In what decides the outputs. Versions, and the name that a model goes by, do not."""
        return _decisive(self.settings) == _decisive(other.settings)


def hash_files(files: Iterable[Path]) -> str:
    """A file's own SHA-256; for several, the SHA-256 of theirs, whatever their names."""
    digests = []
    for path in files:
        with packed.as_stored(path) as file:
            digests.append(hashlib.file_digest(file, "sha256").hexdigest())
    return digests[0] if len(digests) == 1 else hash_text("".join(sorted(digests)))


def hash_text(text: str | Path) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()


def hash_series(scan: Scan, content: str) -> str:
    """Empty unless it is DICOM. A series that has lost its UID is known by its bytes alone."""
    if not (origin := scan.acquisition.origin):
        return ""
    return hash_text(json.dumps(origin)) if origin.series_uid else content


def write_sidecar(sidecar: Sidecar, path: Path) -> None:
    identity = sidecar.identity
    content = {
        "format": SIDECAR_FORMAT,
        "written_by": {"name": OUTPUT_MARK, "version": __version__},
        "notice": NOTICE,
        **sidecar.bids,
        "input": identity.input,
        "input_sha256": identity.content,
        "input_location_sha256": identity.location,
        "input_series_sha256": identity.series,
        "other_inputs": [{"input": name, "sha256": digest} for name, digest in identity.others],
        "outputs": sidecar.files,
        "output_bytes": sidecar.sizes,
        "output_sha256": sidecar.hashes,
        "warnings": sidecar.warnings,
        "trust": sidecar.trust,
        "expected_error": sidecar.expected_error,
    }
    if clash := content.keys() & sidecar.settings.keys():
        raise ValueError(f"the model's provenance uses the sidecar's own keys: {sorted(clash)}")
    write_json(content | sidecar.settings, path)


def upgrade(content: dict[str, Any]) -> dict[str, Any]:
    """Any released sidecar, in today's format. Raises ValueError for an unknown format.

    Format 1 has no hash of the outputs or the UIDs. The first call that resumes it adds them.
    """
    if content["format"] == 1:
        added = {"input_series_sha256": "", "other_inputs": [], "output_sha256": {}}
        content = {"expected_error": None, **content, **added, "format": 2}
    if content["format"] != SIDECAR_FORMAT:
        raise ValueError("an unknown format")
    return content


def read_sidecar(path: Path) -> Sidecar | None:
    """None unless the file is a whole sidecar of ours."""
    try:
        content = upgrade(read_json(path))
        take = content.pop
        if take("written_by")["name"] != OUTPUT_MARK:
            return None
        del content["format"], content["notice"]
        digest, location, series = (
            str(take(f"input{part}_sha256")) for part in ("", "_location", "_series")
        )
        others = tuple((other["input"], other["sha256"]) for other in take("other_inputs"))
        sidecar = Sidecar(
            Identity(str(take("input")), digest, location, series, others),
            settings=content,  # what is left of it
            files=dict(take("outputs")),
            sizes={kind: int(size) for kind, size in dict(take("output_bytes")).items()},
            warnings=tuple(take("warnings")),
            trust=take("trust"),
            expected_error=take("expected_error"),
            hashes=dict(take("output_sha256")),
            bids={key: take(key) for key in derivative.FIELDS if key in content},
        )
        # These become paths that are moved and deleted.
        is_sound = sidecar.files.keys() == sidecar.sizes.keys() and all(
            re.fullmatch(r"\w+", kind) and Path(name).name == name and name.strip(".")
            for kind, name in sidecar.files.items()
        )
    except (KeyError, TypeError, ValueError):
        return None
    return sidecar if is_sound else None


def _decisive(settings: dict[str, Any]) -> Any:
    model = settings.get("model")
    decisive = {key: settings.get(key) for key in DECISIVE}
    decisive["model"] = model.get("sha256", model) if isinstance(model, dict) else model
    # Through JSON, which changes tuples. A setting that is off equals one that did not yet exist.
    return json.loads(
        json.dumps(decisive), object_hook=lambda found: {k: v for k, v in found.items() if v}
    )
