"""BIDS names, and the JSON files beside NIfTI scans."""

import json
import math
import os
import re
from functools import lru_cache
from pathlib import Path
from typing import Any

from ugac_med.io.json_file import read_json
from ugac_med.io.scan import Acquisition, names_a_dose, records_an_agent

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
    if not (is_named_so and side.parent.is_relative_to(root)):
        return False
    return is_dataset(side.parent) or any(side.parent.glob("sub-*/"))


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
    """What a file's name and its JSON files (from BIDS or dcm2niix) say about it."""
    sidecars = {path: read_json(path) for path in _sidecars(folder, stem)}
    fields = {key: value for own in sidecars.values() for key, value in own.items()}
    entities, _ = split_name(stem) or ({}, "")

    def text(key: str) -> str:
        return "" if fields.get(key) is None else str(fields[key]).strip()

    # dcm2niix splits Dixon's IN_PHASE into two terms, which would read as a phase image.
    terms = re.sub(r"\b(IN|OUT|OPP|OF)\W+PHASE", r"\1_PHASE", text("ImageType").upper())
    image_type = tuple(re.findall(r"\w+", terms))
    stated = [part for part in COMPONENT_OF_PART.values() if part.upper() in image_type]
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
        scan_options=tuple(re.findall("[A-Z]+", text("ScanOptions").upper())),
        component=COMPONENT_OF_PART.get(entities.get("part", ""), (*stated, "magnitude")[0]),
        contrast_agent=names_a_dose(entities.get("ce", "")) or records_an_agent(text),
        description=text("SeriesDescription") or text("ProtocolName"),
        protocol=text("ProtocolName"),
        series_number=text("SeriesNumber"),
        file_name=stem,
        in_bids_folder=bool(entities) and folder.name in DATATYPES,
        has_damaged_sidecar=not all(own or _holds_no_fields(at) for at, own in sidecars.items()),
    )


def _sidecars(folder: Path, stem: str) -> list[Path]:
    """Its own JSON file last, after those that it inherits from, by the principle of BIDS."""
    own = list(filter(os.path.isfile, (folder / f"{stem}.{end}" for end in ("json", "JSON"))))
    if not split_name(stem):
        return own[:1]
    *entities, suffix = stem.split("_")
    levels = [folder, *folder.parents][:4]  # the datatype, the session, the subject, the dataset
    top = next((n + 1 for n, level in enumerate(levels) if level.name == entities[0]), 0)
    inherited = [
        level / f"{'_'.join(words)}.json"
        for level in levels[top::-1]
        for words in json_names(level)
        if words[-1] == suffix and set(words[:-1]) < set(entities)
    ]
    return inherited + own[:1]


@lru_cache(maxsize=8)  # else the top of a dataset would be listed once for each scan
def json_names(folder: Path) -> list[list[str]]:
    """The words of each JSON file's name, the fewest first. A new search clears the cache."""
    return sorted((path.stem.split("_") for path in folder.glob("*.json")), key=len)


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
