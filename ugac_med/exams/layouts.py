"""Whose a file is, in BraTS, nnU-Net, BIDS, and in any other tree.

Each takes `path`: the file's path below the root, without its extension.
"""

import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ugac_med.exams.entry import Layout
from ugac_med.exams.names import OTHER_FOLDERS, Vocabulary
from ugac_med.io import bids
from ugac_med.io.json_file import read_json
from ugac_med.io.scan import Acquisition

BRATS_ENDING = re.compile(r"-(t1n|t1c|t2w|t2f|seg)|_(t1|t1ce|t2|flair|seg)")
TRAINING_FOLDERS = ("imagesTr", "labelsTr")


class Case(NamedTuple):
    """`contrast` is the layout's own word for it."""

    layout: Layout
    person: str
    contrast: str
    evidence: str


def brats(file: Path, path: str) -> Case | None:
    (folder, _, name), case = path.rpartition("/"), file.parent.name
    ending = case and name.startswith(case) and BRATS_ENDING.fullmatch(name, len(case))
    if not ending or re.match(r"(?i)sub-|(t\d|flair)$", case):
        return None
    return Case("brats", folder or case, ending[0][1:], "its BraTS name")


class NnUNet:
    """imagesTr/CASE_0000 is the first channel that dataset.json names."""

    def __init__(self) -> None:
        self._channels = cache(self._read_channels)

    def __call__(self, file: Path, path: str) -> Case | None:
        *folders, name = path.split("/")
        is_label = file.parent.name in ("labelsTr", "labelsTs")
        match = re.fullmatch(r"(.+)()" if is_label else r"(.+)_(\d{4})", name)
        if not match or not (channels := self._channels(file.parent)):
            return None
        # Test cases may repeat the names of the training cases.
        own = [f.replace("labelsTs", "imagesTs") for f in folders if f not in TRAINING_FOLDERS]
        word = "seg" if is_label else channels.get(str(int(match[2])), "")
        return Case("nnunet", "/".join([*own, match[1]]), word, "nnU-Net's dataset.json")

    @staticmethod
    def _read_channels(folder: Path) -> dict[str, str]:
        fields = read_json(folder / "dataset.json") or read_json(folder.parent / "dataset.json")
        channels = fields.get("channel_names") or fields.get("modality")
        return {n: str(word) for n, word in channels.items()} if isinstance(channels, dict) else {}


def bids_session(path: str, vocabulary: Vocabulary) -> tuple[str, str] | None:
    """The person and the visit. Scans in different spaces do not go together either."""
    *folders, name = path.split("/")
    if not (parsed := bids.split_name(name)):
        return None
    entities = parsed[0]
    subject = f"sub-{entities['sub']}"
    if subject in folders:
        above = folders[: folders.index(subject)]
    else:
        above = [f for f in folders if f not in bids.DATATYPES and not f.startswith("ses-")]
    dataset = [folder for folder in above if not vocabulary.is_contrast_alone(folder)]
    visit = "_".join(f"{key}-{entities[key]}" for key in ("ses", "space") if key in entities)
    return "/".join([*dataset, subject]), visit


def plain_name(path: str, acquisition: Acquisition, vocabulary: Vocabulary, keep: int = 0) -> str:
    """What is left of a path without its contrasts. Its first `keep` characters are a visit's.

    >>> for path in ("IXI-T1/IXI002-T1", "anna/t2_tse", "t1/site/bert", "P18/T1/P18_T1_FLAIR"):
    ...     print(plain_name(path, Acquisition(), Vocabulary([]), keep=13 * ("P18" in path)))
    IXI002
    anna
    site/bert
    P18/T1
    """
    *folders, name = path.split("/")
    parts = []
    for folder in folders:
        is_contrast = keep <= 0 and (vocabulary.of_folder(folder) or acquisition.origin)
        parts.append(vocabulary.plain(folder, acquisition) if is_contrast else folder)
        keep -= len(folder) + 1
    name = vocabulary.plain(name, acquisition, max(keep, 0))
    parts = [
        part
        for part, folder in zip(parts, folders, strict=True)
        if part and not (part != folder and name.startswith(part))
        if not re.fullmatch(OTHER_FOLDERS, part.lower())
    ]
    is_repeat = f"_{name}_".replace("-", "_") in _runs(parts)
    return "/".join(parts if is_repeat or not name else [*parts, name])


def _runs(parts: list[str]) -> set[str]:
    ends = range(len(parts) + 1)
    return {f"_{'_'.join(parts[a:b])}_".replace("-", "_") for a in ends for b in ends if a < b}
