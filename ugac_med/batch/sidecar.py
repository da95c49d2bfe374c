"""The JSON file beside a scan's outputs: what they were made from, how, and that they are whole."""

import hashlib
import json
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, PlainSerializer, PlainValidator, computed_field

from ugac_med import __version__
from ugac_med.findings import Finding, Severity
from ugac_med.io import derivative, packed
from ugac_med.io.json_file import read_json, write_json
from ugac_med.io.scan import OUTPUT_MARK, Scan

WRITTEN_BY = {"name": OUTPUT_MARK, "version": __version__}
# How the sentences of earlier releases begin that say nothing against a scan.
OLD_NOTES = (
    *("Not checked: ", "Its contrast went unchecked", "No DICOM was written"),
    *("Its DICOM outputs name", "The model was trained without"),
)

StoredFinding = Annotated[Finding, PlainValidator(Finding.of), PlainSerializer(Finding.stored)]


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

    def stored(self) -> dict[str, Any]:
        return {
            "input": self.input,
            "input_sha256": self.content,
            "input_location_sha256": self.location,
            "input_series_sha256": self.series,
            "other_inputs": [{"input": name, "sha256": digest} for name, digest in self.others],
        }


class Sidecar(BaseModel, frozen=True, extra="allow"):
    """`files`, `sizes` and `hashes` are by kind. Further keys are BIDS's, or else settings."""

    format: Literal[3] = 3
    written_by: dict[str, str] = WRITTEN_BY
    notice: str = "Synthetic images, for research only."
    input: str
    input_sha256: str
    input_location_sha256: str
    input_series_sha256: str
    other_inputs: list[dict[Literal["input", "sha256"], str]]
    files: dict[str, str] = Field({}, alias="outputs")
    sizes: dict[str, int] = Field({}, alias="output_bytes")
    hashes: dict[str, str] = Field({}, alias="output_sha256")
    findings: tuple[StoredFinding, ...] = ()
    trust: str = "ok"
    expected_error: float | None = None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def warnings(self) -> tuple[str, ...]:
        return self.findings

    @property
    def identity(self) -> Identity:
        others = tuple((other["input"], other["sha256"]) for other in self.other_inputs)
        hashes = self.input_sha256, self.input_location_sha256, self.input_series_sha256
        return Identity(self.input, *hashes, others)

    @property
    def settings(self) -> dict[str, Any]:
        return {k: v for k, v in (self.model_extra or {}).items() if k not in derivative.FIELDS}

    @property
    def bids(self) -> dict[str, Any]:
        return {k: v for k, v in (self.model_extra or {}).items() if k in derivative.FIELDS}

    @property
    def target(self) -> str:
        return str(self.settings.get("direction")).rpartition("_to_")[2]

    def changed(self, **stored: Any) -> "Sidecar":
        """A checked copy. The keys are the file's."""
        kept = self.model_dump(by_alias=True, exclude={"warnings", "findings"})
        return Sidecar.model_validate(kept | {"findings": self.findings} | stored)

    def gives(self, wanted: "Sidecar") -> bool:
        """Whether it comes from the same inputs, model and settings.

        Versions, the name that a model goes by, and what the hardware chose do not count.
        """
        asked = wanted.settings.get("settings", {}).get("precision") or ""
        return (
            self.identity.contents == wanted.identity.contents
            and _decisive(self.settings) == _decisive(wanted.settings)
            and asked in self.settings.get("settings", {}).get("hardware", asked)
        )

    def write(self, path: Path) -> None:
        write_json(self.changed(written_by=WRITTEN_BY).model_dump(by_alias=True), path)


def read_sidecar(path: Path, stem: str = "") -> Sidecar | None:
    """None unless the file is a whole sidecar of ours, of any release. `stem`: if renamed."""
    content = read_json(path)
    try:
        if content["written_by"]["name"] != OUTPUT_MARK:
            return None
        if content["format"] == 1:  # the first call that resumes it adds the hashes
            content |= {"input_series_sha256": "", "other_inputs": [], "format": 2}
        if content["format"] == 2:
            content |= {"findings": old_findings(content), "format": 3}
        del content["warnings"]
        sidecar = Sidecar(**content)
    except (KeyError, TypeError, AttributeError, ValueError):
        return None
    # These become paths that are moved and deleted. Only a BraTS case's scan lies elsewhere.
    in_case = rf"(\.\./)+([^/]+/)+{re.escape(stem or path.stem)}\.nii(\.gz)?"
    is_sound = sidecar.files.keys() == sidecar.sizes.keys() and all(
        re.fullmatch(r"\w+", kind) and re.fullmatch(rf"[^/]*[^./][^/]*|{in_case}", name)
        for kind, name in sidecar.files.items()
    )
    return sidecar if sidecar.files and is_sound else None


def old_findings(stored: dict[str, Any]) -> list[Finding]:
    """Of a sidecar or an item from before findings had codes."""
    usual: Severity = "review" if stored["trust"] == "review" else "warning"
    return [
        Finding.of(text, "unchecked" if text.startswith(OLD_NOTES) else usual)
        for text in stored["warnings"]
    ]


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


def _decisive(settings: dict[str, Any]) -> Any:
    model = settings.get("model")
    decisive = {
        "model": model.get("sha256", model) if isinstance(model, dict) else model,
        "settings": settings.get("settings", {}) | {"hardware": None, "precision": None},
        **{key: settings.get(key) for key in ("direction", "side_by_side")},
    }
    # Through JSON, which changes tuples. A setting that is off equals one that did not yet exist.
    return json.loads(
        json.dumps(decisive), object_hook=lambda found: {k: v for k, v in found.items() if v}
    )
