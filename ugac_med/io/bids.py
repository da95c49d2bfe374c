"""BIDS names, and the JSON files beside NIfTI scans."""

import math
import re
from pathlib import Path

from ugac_med.io.json_file import read_json
from ugac_med.io.scan import Acquisition

DESCRIPTION_FILE = "dataset_description.json"
SUFFIX_OF_DOMAIN = {"t1": "T1w", "t2": "T2w", "pd": "PDw", "flair": "FLAIR", "t2star": "T2starw"}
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
    """What a NIfTI file's name and its JSON file (from BIDS or dcm2niix) say about it."""
    fields = read_json(folder / f"{stem}.json")
    entities, _ = split_name(stem) or ({}, "")
    image_type = tuple(re.findall(r"\w+", str(fields.get("ImageType", "")).upper()))
    stated = [part for part in COMPONENT_OF_PART.values() if part.upper() in image_type]
    return Acquisition(
        echo_time=_number(fields.get("EchoTime"), 1000),
        repetition_time=_number(fields.get("RepetitionTime"), 1000),
        inversion_time=_number(fields.get("InversionTime"), 1000),
        flip_angle=_number(fields.get("FlipAngle"), 1),
        sequence=frozenset(re.findall("[A-Z]+", str(fields.get("ScanningSequence", "")))),
        sequence_name=str(fields.get("SequenceName", "")),
        image_type=image_type,
        component=COMPONENT_OF_PART.get(entities.get("part", ""), (*stated, "magnitude")[0]),
        contrast_agent="ce" in entities,
        description=str(fields.get("SeriesDescription", "")),
        file_name=stem,
    )


def _number(value: object, factor: float) -> float | None:
    return value * factor if isinstance(value, int | float) and 0 < value < math.inf else None
