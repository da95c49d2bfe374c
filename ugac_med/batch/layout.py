"""Where a scan's outputs go: under a name that no other input, and no user's file, has."""

import hashlib
import itertools
import os
import unicodedata
from dataclasses import dataclass, replace
from pathlib import Path

from ugac_med.batch.medium import Medium
from ugac_med.batch.output_dir import RESERVED_NAMES
from ugac_med.batch.sidecar import Identity, read_sidecar
from ugac_med.io import bids
from ugac_med.io.json_file import read_json
from ugac_med.io.scan import Scan

DICOM_KIND_SUFFIX = "_dicom"
MAX_NAME_BYTES = 200  # leaves room for the kind within the usual limit of 255


@dataclass(frozen=True)
class Place:
    """The paths of one scan's outputs. With `bids_suffix`, `name` holds the BIDS entities."""

    medium: Medium
    folder: Path
    name: str
    bids_suffix: str | None = None
    bids_description: str = ""
    number: int = 1

    @property
    def sidecar(self) -> Path:
        stem = self._stem("translation") if self.bids_suffix else self._numbered_name
        return self.folder / f"{stem}.json"

    def output(self, kind: str) -> Path:
        """A file, or a folder for a kind such as translation_dicom."""
        if kind.endswith(DICOM_KIND_SUFFIX):
            return self.folder / (
                self._stem(kind.removesuffix(DICOM_KIND_SUFFIX)) + DICOM_KIND_SUFFIX
            )
        return self.folder / (self._stem(kind) + self.medium.extension(kind))

    @property
    def _numbered_name(self) -> str:
        return self.name if self.number == 1 else f"{self.name}_{self.number}"

    def _stem(self, kind: str) -> str:
        if not self.bids_suffix:
            return f"{self._numbered_name}_{kind}"
        label = self.bids_description + kind.capitalize() if self.bids_description else kind
        number = self.number if self.number > 1 else ""
        return f"{self.name}_desc-{bids.label(label)}{number}_{self.bids_suffix}"


class Layout:
    """Hands out the places of one batch."""

    def __init__(
        self, medium: Medium, root: Path, output_dir: Path, bids_suffix: str | None
    ) -> None:
        self._medium = medium
        self._root, self._output_dir, self._bids_suffix = root, output_dir, bids_suffix
        self._taken = {_folded(output_dir / name) for name in RESERVED_NAMES}

    def claim(self, scan: Scan, identity: Identity, pseudonym: str | None) -> Place:
        """The scan's usual place if that is free or its own, else the next with a number."""
        usual = (
            Place(self._medium, self._output_dir, pseudonym) if pseudonym else self._mirror(scan)
        )
        numbered = (replace(usual, number=number) for number in itertools.count(1))
        place = next(place for place in numbered if self._is_free(place, identity))
        # Its folders too, since they may not exist yet, and one may be named like a sidecar.
        self._taken.update(map(_folded, (place.sidecar, *place.sidecar.parents)))
        return place

    def _mirror(self, scan: Scan) -> Place:
        parts = list(scan.path.parent.relative_to(self._root).parts)
        if parts and parts[0].casefold() in RESERVED_NAMES:
            parts[0] += "_"
        folder = self._output_dir.joinpath(*parts)
        name = _shortened(scan.name) or "scan"
        if not self._bids_suffix or not (parsed := bids.split_name(name)):
            return Place(self._medium, folder, name)
        entities, _ = parsed
        description = entities.pop("desc", "")
        kept = "_".join(f"{key}-{value}" for key, value in entities.items())
        return Place(self._medium, folder, kept, self._bids_suffix, description)

    def _is_free(self, place: Place, identity: Identity) -> bool:
        if _folded(place.sidecar) in self._taken:
            return False
        if not os.path.lexists(place.sidecar):
            return True
        if earlier := read_sidecar(place.sidecar):
            return identity.is_same_input(earlier.identity)
        # Another program's JSON stays. A damaged one of ours is known by the translation beside it.
        translation = place.output("translation")
        return not read_json(place.sidecar) and self._medium.is_earlier_output(translation)


def _folded(path: Path) -> str:
    """Equal for names that macOS or Windows would take for one."""
    return unicodedata.normalize("NFC", str(path)).casefold()


def _shortened(name: str) -> str:
    encoded = os.fsencode(name)
    if len(encoded) <= MAX_NAME_BYTES:
        return name
    digest = hashlib.sha256(encoded).hexdigest()[:8]
    return f"{encoded[: MAX_NAME_BYTES - 9].decode(errors='ignore')}-{digest}"
