"""BIDS names, and the JSON files beside NIfTI scans."""

import json
import math
import os
import re
from pathlib import Path
from typing import Any

from ugac_med.io.contrast_terms import NO_AGENT_VALUES
from ugac_med.io.json_file import read_json
from ugac_med.io.scan import Acquisition

DESCRIPTION_FILE = "dataset_description.json"
SUFFIX_OF_DOMAIN = {"t1": "T1w", "t2": "T2w", "pd": "PDw", "flair": "FLAIR", "t2star": "T2starw"}
DATATYPES = ("anat", "dwi", "fmap", "func", "perf", "pet", "swi")
LONGEST_SECONDS = {"EchoTime": 1.2, "RepetitionTime": 60, "InversionTime": 15}
COMPONENT_OF_PART = {"phase": "phase", "real": "real", "imag": "imaginary"}


def is_dataset(folder: Path) -> bool:
    return (folder / DESCRIPTION_FILE).is_file()


def is_side_folder(folder: Path, root: Path) -> bool:
    """Whether it holds the same scans in another form, for a dataset at or under `root`."""
    side = folder.parent if folder.parent.name == "derivatives" else folder
    is_named_so = side != folder or folder.name in ("sourcedata", "code")
    return is_named_so and side.parent.is_relative_to(root) and is_dataset(side.parent)


def split_name(stem: str) -> tuple[dict[str, str], str] | None:
    """The entities and the suffix of a BIDS name; None for any other name.

    >>> split_name("sub-01_run-2_T1w")
    ({'sub': '01', 'run': '2'}, 'T1w')
    """
    *pairs, suffix = stem.split("_")
    matches = [re.fullmatch(r"([a-z]+)-([a-zA-Z0-9+]+)", pair) for pair in pairs]
    entities = {match[1]: match[2] for match in matches if match}
    if len(entities) < len(pairs) or "sub" not in entities or not suffix.isalnum():
        return None
    return entities, suffix


def suffix_of(domain: str) -> str:
    return SUFFIX_OF_DOMAIN.get(domain.lower()) or label(domain)


def label(text: str) -> str:
    """The text as the value of an entity: letters and digits alone."""
    return re.sub(r"[^a-zA-Z0-9]", "", text)


def read_acquisition(folder: Path, stem: str) -> Acquisition:
    """What a file's name and its JSON file (from BIDS or dcm2niix) say about it."""
    sidecars = (folder / f"{stem}.{suffix}" for suffix in ("json", "JSON"))
    sidecar = next(filter(os.path.isfile, sidecars), None)
    fields = read_json(sidecar) if sidecar else {}
    entities, _ = split_name(stem) or ({}, "")

    def text(key: str) -> str:
        return str(fields.get(key) or "").strip()

    # dcm2niix splits Dixon's IN_PHASE into two terms, which would read as a phase image.
    terms = re.sub(r"\b(IN|OUT|OPP|OF)\W+PHASE", r"\1_PHASE", text("ImageType").upper())
    image_type = tuple(re.findall(r"\w+", terms))
    stated = [part for part in COMPONENT_OF_PART.values() if part.upper() in image_type]
    agents = (entities.get("ce", ""), text("ContrastBolusIngredient"), text("ContrastBolusAgent"))
    echo, repetition, inversion = _milliseconds(fields)
    return Acquisition(
        modality=text("Modality").upper(),
        echo_time=echo,
        repetition_time=repetition,
        inversion_time=inversion,
        flip_angle=_number(fields.get("FlipAngle")),
        is_one_of_several_echoes="EchoNumber" in fields,
        sequence=frozenset(re.findall("[A-Z]+", text("ScanningSequence").upper())),
        sequence_name=text("SequenceName") or text("PulseSequenceName"),
        image_type=image_type,
        component=COMPONENT_OF_PART.get(entities.get("part", ""), (*stated, "magnitude")[0]),
        contrast_agent=any(agent.upper() not in NO_AGENT_VALUES for agent in agents),
        description=text("SeriesDescription") or text("ProtocolName"),
        protocol=text("ProtocolName"),
        file_name=stem,
        in_bids_folder=bool(entities) and folder.name in DATATYPES,
        has_damaged_sidecar=bool(sidecar and not fields and not _holds_no_fields(sidecar)),
    )


def _holds_no_fields(sidecar: Path) -> bool:
    try:
        return json.loads(sidecar.read_bytes()) == {}
    except (OSError, ValueError, RecursionError):
        return False


def _milliseconds(fields: dict[str, Any]) -> list[float | None]:
    """None for all if one cannot be in seconds, as BIDS wants them: their units are a guess."""
    times = {key: _number(fields.get(key)) for key in LONGEST_SECONDS}
    in_seconds = all((time or 0) <= LONGEST_SECONDS[key] for key, time in times.items())
    return [1000 * time if time and in_seconds else None for time in times.values()]


def _number(value: Any) -> float | None:
    """Sidecars that were typed or exported often have their numbers in quotes."""
    try:
        return float(value) if 0 < float(value) < math.inf else None
    except (TypeError, ValueError, OverflowError):
        return None
