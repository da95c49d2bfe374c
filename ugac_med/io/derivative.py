"""What makes a folder of translations a valid BIDS derivative: its names and its descriptions."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from ugac_med import __version__
from ugac_med.errors import UserError
from ugac_med.io import bids
from ugac_med.io.atomic import atomic_path
from ugac_med.io.json_file import read_json, write_json
from ugac_med.io.scan import OUTPUT_MARK, Scan

BIDS_VERSION = "1.10.0"
# Those that a derived anatomical image may have, in the standard's order. desc comes last.
ENTITIES = (
    *("sub", "ses", "task", "acq", "ce", "rec", "run"),
    *("echo", "part", "space", "chunk", "res"),
)
OTHER_DATATYPES = ("func", "dwi", "fmap", "perf", "pet")
FIELDS = ("Description", "SkullStripped", "Sources", "SpatialReference", "Resolution")
SOURCE_DATASET = "raw"  # the input's name in BIDS URIs
DESCRIPTIONS = {
    "translation": "A synthetic image, translated from another contrast. For research only.",
    "scale": "The scale (alpha) of a synthetic image's error distribution.",
    "shape": "The shape (beta) of a synthetic image's error distribution.",
    "uncertainty": "The standard deviation (sigma) of a synthetic image's error.",
    "epistemic": "The standard deviation of a synthetic image over passes with dropout.",
    "total": "The uncertainty and the epistemic map of a synthetic image, added in quadrature.",
}


def stem_of(entities: Mapping[str, str], suffix: str) -> str:
    """A translation's name. An entity that it may not have joins acq, so that names stay apart.

    >>> stem_of({"sub": "01", "inv": "2", "desc": "preproc"}, "T2w")
    'sub-01_acq-inv2_desc-preprocTranslation_T2w'
    """
    kept = dict(entities)
    description = kept.pop("desc", "")
    for key, value in list(kept.items()):
        if key not in ENTITIES or (key == "part" and value != "mag"):
            kept["acq"] = kept.get("acq", "") + key + kept.pop(key)
    kept = {key: kept[key] for key in ENTITIES if key in kept}
    kept["desc"] = bids.label(f"{description}Translation") if description else "translation"
    return "_".join([*(f"{key}-{value}" for key, value in kept.items()), suffix])


def folder_of(mirrored: Path) -> Path:
    return mirrored.with_name("anat") if mirrored.name in OTHER_DATATYPES else mirrored


def fields_of(scans: Sequence[Scan], root: Path) -> dict[str, Any]:
    """What BIDS wants in the sidecar of a translation of `scans`, which lie under `root`."""
    first = scans[0]
    entities, _ = bids.split_name(first.name) or ({}, "")
    stated = read_json(first.path.with_name(f"{first.name}.json")).get("SkullStripped")
    sources = [f"bids:{SOURCE_DATASET}:{scan.path.relative_to(root).as_posix()}" for scan in scans]
    fields = {
        "Description": DESCRIPTIONS["translation"],
        "SkullStripped": stated if isinstance(stated, bool) else entities.get("desc") == "brain",
        "Sources": sources,
    }
    if "space" in entities:
        fields["SpatialReference"] = sources[0]
    if "res" in entities:
        fields["Resolution"] = " x ".join(f"{mm:.3g}" for mm in first.spacing) + " mm"
    return fields


def describe_map(path: Path, kind: str, fields: Mapping[str, Any] | None) -> None:
    """Write a further volume's JSON file, or with no `fields` remove it. A user's own stays."""
    found = read_json(path)
    if os.path.lexists(path) and found.get("Description") != DESCRIPTIONS[kind]:
        return
    if fields is None:
        path.unlink(missing_ok=True)
    elif (content := {**found, **fields, "Description": DESCRIPTIONS[kind]}) != found:
        write_json(content, path)


def describe_dataset(
    output_dir: Path, root: Path, targets: Sequence[str], ignored: Iterable[str]
) -> None:
    """Keeps what a user has added to the files. `ignored` has patterns for .bidsignore."""
    path = output_dir / bids.DESCRIPTION_FILE
    found = read_json(path)
    if path.exists() and f"'Name': '{OUTPUT_MARK}'" not in str(found.get("GeneratedBy")):
        raise UserError(f"{output_dir} is another BIDS dataset. Choose a folder of its own.")
    links = dict(found["DatasetLinks"]) if isinstance(found.get("DatasetLinks"), dict) else {}
    if not urlsplit(str(links.get(SOURCE_DATASET, ""))).scheme:  # a user's DOI or URL stays
        relative = Path(os.path.relpath(root.resolve(), output_dir.resolve()))
        links[SOURCE_DATASET] = quote(os.fsencode(relative.as_posix()))
    purpose = "Synthetic images, translated from other contrasts. For research only."
    description = {"Name": f"{OUTPUT_MARK} translations", **found} | {
        "BIDSVersion": BIDS_VERSION,
        "DatasetType": "derivative",
        "GeneratedBy": [{"Name": OUTPUT_MARK, "Version": __version__, "Description": purpose}],
        "DatasetLinks": links,
    }
    if description != found:
        write_json(description, path)
    own = sorted(set(map(bids.suffix_of, targets)) - set(bids.SUFFIX_OF_DOMAIN.values()))
    _ignore(output_dir / ".bidsignore", [*ignored, *(f"*_{suffix}.*" for suffix in own)])


def _ignore(path: Path, patterns: list[str]) -> None:
    lines = path.read_bytes().splitlines() if path.exists() else []
    if missing := [line for line in map(str.encode, patterns) if line not in lines]:
        with atomic_path(path) as temporary:
            temporary.write_bytes(b"\n".join([*lines, *missing, b""]))
