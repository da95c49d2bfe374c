"""Whose a DICOM series is. No name that is made here holds the text of a tag."""

import hashlib
import posixpath
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TypeVar

from ugac_med.exams.entry import Entry
from ugac_med.exams.layouts import plain_name
from ugac_med.exams.names import Vocabulary, split_visit
from ugac_med.io.scan import Origin, Scan

Item = TypeVar("Item")


@dataclass
class _Study:
    """`folder` is what its series' folders share, less their contrasts."""

    entries: list[Entry]
    folder: str

    @property
    def origin(self) -> Origin:
        return _origin(self.entries[0])


def with_people(series: list[Entry], vocabulary: Vocabulary) -> Iterator[Entry]:
    """A study is one visit. It is named for its folder if that is its own, or else by a hash."""
    folders = {
        entry: plain_name(f"{posixpath.dirname(entry.name)}/", entry.found.acquisition, vocabulary)
        for entry in series
    }
    studies = [
        _Study(part, posixpath.commonpath([folders[entry] for entry in part]))
        for study in _grouped(series, _study_key)
        for part in _apart(study, folders)
    ]
    studies = [
        each for named in _grouped(studies, _filed_key) for each in _joined(named, vocabulary)
    ]
    users = Counter(study.folder for study in studies)
    names: Counter[tuple[str, str]] = Counter()
    for visits in _grouped(studies, lambda study: (study.origin.patient, study.folder)):
        visits.sort(key=lambda study: study.origin.study_date)
        folder = visits[0].folder
        # A hash of the patient's details could be matched against guesses. A UID cannot.
        uid = visits[0].origin.study_uid or visits[0].origin.series_uid
        own = folder if users[folder] == len(visits) else ""
        person, visit = split_visit(own or f"person-{hashlib.sha256(uid.encode()).hexdigest()[:8]}")
        names[person, visit] += 1
        if names[person, visit] > 1:  # an anonymiser gave two patients one UID
            person += f"-{names[person, visit]}"
        for number, study in enumerate(visits, 1):
            numbered = f"{visit}_visit-{number}".lstrip("_") if len(visits) > 1 else visit
            yield from (
                replace(e, person=person, visit=numbered, layout="dicom") for e in study.entries
            )


def _origin(entry: Entry) -> Origin:
    assert entry.found.acquisition.origin
    return entry.found.acquisition.origin


def _study_key(entry: Entry) -> Hashable:
    origin = _origin(entry)
    alone = origin.series_uid or (entry.found.path.parent, entry.found.name)
    return origin.patient, origin.study_date, origin.study_uid or alone


def _apart(study: list[Entry], folders: dict[Entry, str]) -> list[list[Entry]]:
    """Anonymisers give many people one study. Then one series number lies in several folders."""
    scans = [entry for entry in study if isinstance(entry.found, Scan)]
    for twins in _grouped(scans, lambda entry: (entry.found.name, entry.kind)):
        if len(own := {folders[entry] for entry in twins}) > 1:
            shared = posixpath.commonpath(own)
            depth = shared.count("/") + 2 if shared else 1
            parts = _grouped(study, lambda e: tuple(folders[e].split("/")[:depth]))  # noqa: B023
            return [each for part in parts for each in _apart(part, folders)]
    return [study]


def _filed_key(study: _Study) -> Hashable:
    """t1/anna and t2/anna are a pair at any dates. anna/t1 and anna/t2 may be visits."""
    is_by_contrast = posixpath.dirname(study.entries[0].name).endswith(study.folder)
    date = "" if is_by_contrast else study.origin.study_date
    return (study.folder, study.origin.patient, date) if study.folder else id(study)


def _joined(studies: list[_Study], vocabulary: Vocabulary) -> list[_Study]:
    """Studies of one name are one exam where the user filed each under another contrast."""
    filed = [
        {name for e in study.entries for name in map(vocabulary.of_folder, e.name.split("/")[:-1])}
        - {None}
        for study in studies
    ]
    if not all(filed) or len(set().union(*filed)) < sum(map(len, filed)):
        return studies
    return [_Study([entry for study in studies for entry in study.entries], studies[0].folder)]


def _grouped(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())
