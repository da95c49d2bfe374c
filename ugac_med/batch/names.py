"""The names of a scan's outputs. A name belongs to one scan for good, and to no user's file."""

import functools
import itertools
import json
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ugac_med.batch.brats import MAPS_FOLDER
from ugac_med.batch.folder import KEY_FILE, RESERVED_NAMES
from ugac_med.batch.medium import Medium
from ugac_med.batch.orders import Order
from ugac_med.batch.sidecar import Identity, Sidecar, hash_series, hash_text, read_sidecar
from ugac_med.errors import UserError
from ugac_med.findings import Kind
from ugac_med.io import bids, derivative
from ugac_med.io.atomic import atomic_path
from ugac_med.io.json_file import read_json
from ugac_med.io.scan import Scan, Unusable

DICOM_KIND_SUFFIX = "_dicom"
MAX_NAME_BYTES = 200  # leaves room for the kind within the usual limit of 255
BIDS_STEM = re.compile(r"(.*_desc-[a-zA-Z0-9]*)([Tt]ranslation)(\d*)(_[a-zA-Z0-9]*)")
KEY_FORMAT = 2
NEW_AT_THIS_PATH = Kind(
    "new_at_this_path",
    "warning",
    "A scan on another grid had this path before, and keeps its outputs. So these have a number.",
)()


@dataclass(frozen=True)
class Place:
    """The paths of one scan's outputs, which all follow from that of its sidecar.

    With an `image_folder`, the translation lies there, and has the sidecar's own name.
    """

    medium: Medium
    sidecar: Path
    is_bids: bool = False
    image_folder: Path | None = None
    image_extension: str = ".nii.gz"

    def output(self, kind: str) -> Path:
        """A file, or a folder for a kind such as translation_dicom."""
        if kind == "translation" and self.image_folder:
            return self.image_folder / (self.sidecar.stem + self.image_extension)
        volume = kind.removesuffix(DICOM_KIND_SUFFIX)
        ending = self.medium.extension(kind) if volume == kind else DICOM_KIND_SUFFIX
        return self.sidecar.with_name(self.stem(volume) + ending)

    def stem(self, kind: str) -> str:
        if not self.is_bids:
            return f"{self.sidecar.stem}_{kind}"
        start, word, number, suffix = self._bids_parts()
        return start + (kind if word.islower() else kind.capitalize()) + number + suffix

    def numbered(self) -> Iterator["Place"]:
        """Itself, and then the same with 2, 3 and so on."""
        yield self
        start, end = f"{self.sidecar.stem}_", ""
        if self.is_bids:
            before, word, _, end = self._bids_parts()
            start = before + word
        for number in itertools.count(2):
            yield self.renamed(f"{start}{number}{end}")

    def renamed(self, stem: str) -> "Place":
        return replace(self, sidecar=self.sidecar.with_name(f"{stem}.json"))

    def _bids_parts(self) -> tuple[str, ...]:
        parts = BIDS_STEM.fullmatch(self.sidecar.stem)
        assert parts
        return parts.groups()


class Layout:
    """Hands out the places of one batch. With `as_bids`, a BIDS name gives a BIDS name."""

    def __init__(self, medium: Medium, root: Path, output_dir: Path, as_bids: bool) -> None:
        self._medium, self._as_bids = medium, as_bids
        self._root, self._output_dir = root, output_dir
        self._taken = {_folded(output_dir / name) for name in RESERVED_NAMES}
        self._given: set[Path] = set()
        self._listing = functools.cache(_Listing)
        self._untried: dict[Path, Iterator[Place]] = {}

    def usual(self, order: Order, pseudonym: str | None) -> Place:
        scan, target, out = order.scans[0], str(order.target), self._output_dir
        if case := order.case:
            sidecar = out / MAPS_FOLDER / case.below / f"{case.stem(target)}.json"
            return Place(self._medium, sidecar, False, out / case.below, case.extension)
        folder, name = self._mirrored(scan), _shortened(scan.name) or "scan"
        if self._as_bids and (parsed := bids.split_name(name)):
            stem = derivative.stem_of(parsed[0], bids.suffix_of(target))
            folder = folder if folder == out else derivative.folder_of(folder)
            return Place(self._medium, folder / f"{stem}.json", is_bids=True)
        if order.named:
            person, visit = (
                re.sub(r"[/\0]|^\.", "_", name) for name in (order.person, order.visit)
            )
            folder = self._below([_shortened(person)])
            name = _shortened("_".join(filter(None, (person, visit))))
            return Place(self._medium, folder / f"{name}_{target}.json", image_folder=folder)
        return Place(self._medium, (out if pseudonym else folder) / f"{pseudonym or name}.json")

    def claim(self, order: Order, identity: Identity, usual: Place) -> tuple[Place, list[str]]:
        """Its place from an earlier call, or the first free one; and findings."""
        if order.case:
            return usual, []
        scan, earlier = order.scans[0], self._earlier(order, identity, usual)
        if not usual.is_bids and any(was.target != order.target for _, was in earlier):
            usual = usual.renamed(f"{usual.sidecar.stem}_to_{order.target}")
            earlier += self._earlier(order, identity, usual)
        earlier = [(place, was) for place, was in earlier if was.target == order.target]
        # An edited file keeps its grid, and a new person has another. BIDS names say who it is.
        by_grid = not scan.acquisition.origin and not usual.is_bids
        own = (
            place
            for place, was in earlier
            if not by_grid or _share_a_scan(was.identity, identity) or _has_grid(scan, place, was)
        )
        untried = self._untried.setdefault(usual.sidecar, usual.numbered())
        findings: list[str] = []
        if not (place := next(own, None)):
            place = next(filter(self._is_free, untried))
            findings = [NEW_AT_THIS_PATH] if earlier else []
        self._given.add(place.sidecar)
        # Its folders too, since they may not exist yet, and one may be named like a sidecar.
        self._taken.update(map(_folded, (place.sidecar, *place.sidecar.parents)))
        return place, findings

    def _mirrored(self, scan: Scan) -> Path:
        return self._below(list(scan.path.parent.relative_to(self._root).parts))

    def _below(self, parts: list[str]) -> Path:
        if parts and parts[0].casefold() in RESERVED_NAMES:
            parts[0] += "_"
        return self._output_dir.joinpath(*parts)

    def _earlier(
        self, order: Order, identity: Identity, usual: Place
    ) -> list[tuple[Place, Sidecar]]:
        # The first release gave some BIDS names that are not valid, in the input's own folder.
        folders = [usual.sidecar.parent, *[self._mirrored(order.scans[0])] * usual.is_bids]
        family = f"/{bids.suffix_of(str(order.target))}" if usual.is_bids else usual.sidecar.stem
        return [
            (replace(usual, sidecar=path), was)
            for folder in folders
            for path, was in self._listing(folder).sidecars_like(identity, family)
            if path not in self._given
            # What is named for an exam stays that exam's when it gains or loses a scan.
            if identity.may_be_same_scan(was.identity)
            or (usual.image_folder and _share_a_scan(identity, was.identity))
        ]

    def _is_free(self, place: Place) -> bool:
        if _folded(place.sidecar) in self._taken:
            return False
        if _folded(place.sidecar) not in self._listing(place.sidecar.parent).folded:
            return True
        # Another program's JSON stays. A damaged one of ours is known by the translation beside it.
        translation = place.output("translation")
        is_damaged = place.sidecar.is_file() and not read_json(place.sidecar)
        return is_damaged and self._medium.is_earlier_output(translation)


class _Listing:
    """The JSON files that a folder had before this call. Each is read at most once a family.

    A family is a name with its numbered forms, or, as /T2w, all the BIDS names of a suffix.
    """

    def __init__(self, folder: Path) -> None:
        paths = sorted(folder.glob("*.json"), key=lambda path: (len(path.name), path.name))
        self.folded = set(map(_folded, paths))
        self._unread: dict[str, list[Path]] = defaultdict(list)
        self._known: dict[Hashable, list[tuple[Path, Sidecar]]] = defaultdict(list)
        for path in paths:
            families = {path.stem, re.sub(r"_\d+\Z", "", path.stem)}
            if parts := BIDS_STEM.fullmatch(path.stem):
                families.add(parts[4].replace("_", "/"))
            for family in families:
                self._unread[family].append(path)

    def sidecars_like(self, identity: Identity, family: str) -> list[tuple[Path, Sidecar]]:
        for path in self._unread.pop(family, ()):
            if sidecar := read_sidecar(path):
                for sign in (*sidecar.identity.contents, sidecar.identity.whereabouts):
                    self._known[family, sign].append((path, sidecar))
        signs = (*identity.contents, identity.whereabouts)
        return [known for sign in signs for known in self._known[family, sign]]


def assign_pseudonyms(
    found: Sequence[Scan | Unusable], contents: Mapping[Scan, str], output_dir: Path
) -> list[str]:
    """A neutral name for each input. The key only grows, so a name never passes to another scan.

    `contents` has the hash of each scan that is to be read.
    """
    key_file = output_dir / KEY_FILE
    entries = _read_key(key_file) if key_file.exists() else {}
    names = {sign: name for name, entry in entries.items() for sign in _signs(entry)}
    assigned = []
    for item in found:
        entry = unread = {"input": str(item.path), "name": item.name, "sha256": "", "series": ""}
        if isinstance(item, Scan) and (content := contents.get(item)):
            entry = unread | {"sha256": content, "series": hash_series(item, content)}
        # A name that was given to a skipped or broken input has no outputs, and passes on.
        known = (names.pop(sign) for sign in (*_signs(entry), *_signs(unread)) if sign in names)
        name = next(known, f"scan-{len(entries) + 1:04d}")
        entries[name] = entry
        names |= dict.fromkeys(_signs(entry), name)
        assigned.append(name)
    with atomic_path(key_file) as temporary:
        temporary.touch(mode=0o600)
        temporary.write_text(json.dumps({"format": KEY_FORMAT, "key": entries}, indent=2) + "\n")
    return assigned


def upgrade(key: dict[str, Any], output_dir: Path) -> dict[str, Any]:
    """Any released key, in today's format. Raises ValueError for an unknown format.

    Format 1 knew a scan by its path alone. Its sidecar says which scan lay there.
    """
    if key["format"] == 1:
        for name, entry in key["key"].items():
            sidecar = read_sidecar(output_dir / f"{name}.json")
            entry |= {"sha256": sidecar.identity.content if sidecar else "", "series": ""}
        key["format"] = 2
    if key["format"] != KEY_FORMAT:
        raise ValueError("an unknown format")
    return key


def real_inputs(output_dir: Path) -> dict[str, Path]:
    """The input behind each pseudonym."""
    return {name: Path(entry["input"]) for name, entry in _read_key(output_dir / KEY_FILE).items()}


def _read_key(key_file: Path) -> dict[str, dict[str, str]]:
    try:
        entries = upgrade(read_json(key_file), key_file.parent)["key"]
        if list(entries) != [f"scan-{n + 1:04d}" for n in range(len(entries))]:
            raise ValueError("entries were removed or renamed")
        for entry in entries.values():
            set(_signs(entry))
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        raise UserError(
            f"{key_file} was changed or damaged, or is from a later version. "
            "Restore it, or choose a new output folder."
        ) from error
    return entries


def _signs(entry: Mapping[str, str]) -> list[Hashable]:
    """A series is known by its UIDs in its folder, and any scan by its bytes at its path."""
    path, name, series = Path(entry["input"]), entry["name"], entry["series"]
    by_bytes = (path, name, entry["sha256"])
    return [(path.parent, name, "series", series), by_bytes] if series else [by_bytes]


def _share_a_scan(one: Identity, other: Identity) -> bool:
    return not set(one.contents).isdisjoint(other.contents)


def _has_grid(scan: Scan, place: Place, sidecar: Sidecar) -> bool:
    """True also where the outputs cannot say: they are gone, or have a grid of their own."""
    if sidecar.settings.get("settings", {}).get("spacing"):
        return True
    return place.medium.shares_grid(scan, map(place.output, sidecar.files))


def _folded(path: Path) -> str:
    """Equal for names that macOS or Windows would take for one."""
    return unicodedata.normalize("NFC", str(path)).casefold()


def _shortened(name: str) -> str:
    encoded = os.fsencode(name)
    if len(encoded) <= MAX_NAME_BYTES:
        return name
    return f"{encoded[: MAX_NAME_BYTES - 9].decode(errors='ignore')}-{hash_text(name)[:8]}"
