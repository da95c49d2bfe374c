"""All that lies under a folder, sorted into exams."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePath

from ugac_med.errors import UserError
from ugac_med.exams.contrast import modality_of
from ugac_med.exams.entry import Entry
from ugac_med.exams.exam import Exam
from ugac_med.exams.labels import Labeller
from ugac_med.exams.studies import with_people
from ugac_med.exams.table import overrule
from ugac_med.io.discovery import find_scans_among
from ugac_med.io.scan import Found, Unusable
from ugac_med.io.walk import absolute


class Index:
    """
    Attributes:
        entries: all that was found, in the order of the paths.
        strays: those of no exam: archives, links, and masks or the like with no scan beside them.
    """

    def __init__(self, root: Path, entries: Sequence[Entry]) -> None:
        visits = defaultdict(list)
        for entry in entries:
            visits[entry.person, entry.visit].append(entry)
        self.root = root
        self._exams = {
            (person, visit): Exam(person, visit, tuple(own))
            for (person, visit), own in visits.items()
            if person and any(map(_may_be_a_scan, own))
        }
        self.exams = list(self._exams.values())
        judged = {id(entry.found): entry for exam in self.exams for entry in exam.entries}
        self.entries = [judged.get(id(entry.found), entry) for entry in entries]
        self.strays = [entry for entry in entries if not self.exam_of(entry)]

    def exam_of(self, entry: Entry) -> Exam | None:
        return self._exams.get((entry.person, entry.visit))


def find_exams(
    path: Path,
    *,
    contrasts: Sequence[str] = (),
    people: Sequence[str] | None = None,
    table: Path | None = None,
    leave_out: Path | None = None,
    allow_output: bool = False,
    trust_folders: bool = False,
) -> Index:
    """The index of a file or a folder, from the headers. Raises UserError.

    Args:
        contrasts: those of interest, among which a user's own.
        people: these alone. A label needs no sub-, and may be a folder of several people.
        table: a CSV file that overrules the guesses.
        leave_out: a folder inside `path` not to search.
        allow_output: take a file that is given by itself, even if it is an earlier output.
        trust_folders: a scan in a contrast's folder is of it, whatever its header says.
    """
    if not os.path.lexists(path):
        raise UserError(f"There is no file or folder {path}. Check the path.")
    root = input_root(path)
    folders = [_folder_of(label, root) for label in people or ()]
    # So a job's cost does not grow with the cohort.
    paths = list(filter(None, folders)) if folders and all(folders) and not table else [path]
    allow_output = allow_output and path.is_file()
    found = search(paths, contrasts, allow_output, leave_out)
    entries = label(root, found, contrasts, trust_folders, allow_output)
    if table:
        entries = overrule(entries, table, root, contrasts)
    if people and paths == [path]:
        own = {name: {e for e in entries if _is_called(e.person, name)} for name in people}
        if absent := [name for name in people if not own[name]]:
            raise UserError(
                f"{path} has no {', '.join(absent)}. Check --participant_label against the people "
                "that ugac-med inspect lists."
            )
        chosen = set().union(*own.values())
        entries = [entry for entry in entries if entry in chosen]
    return Index(root, entries)


def input_root(path: Path) -> Path:
    """The folder that inputs are named relative to."""
    return absolute(path) if path.is_dir() else absolute(path).parent


def search(
    paths: Sequence[Path],
    contrasts: Sequence[str],
    allow_output: bool = False,
    leave_out: Path | None = None,
) -> list[Found]:
    """One search for each modality of these contrasts."""
    found: dict[Path, list[Found]] = {}
    leave_out = leave_out and leave_out.resolve()
    for modality in sorted(set(map(modality_of, contrasts)) or {"MR"}):
        own = defaultdict(list)
        for item in find_scans_among(
            paths, modality=modality, allow_output=allow_output, leave_out=leave_out
        ):
            if item.path not in found or item.acquisition.origin:
                own[item.path].append(item)
        found |= own
    return [item for path in sorted(found, key=lambda path: path.parts) for item in found[path]]


def label(
    root: Path,
    found: Iterable[Found],
    contrasts: Sequence[str],
    trust_folders: bool = False,
    allow_output: bool = False,
) -> list[Entry]:
    """An entry for each, with its contrast and its person."""
    entries = [Entry(item, Path(os.path.relpath(item.path, root)).as_posix()) for item in found]
    labeller = Labeller(root, entries, contrasts, trust_folders, allow_output)
    entries = list(map(labeller, entries))
    series = [entry for entry in entries if entry.found.acquisition.origin]
    named = {id(entry.found): entry for entry in with_people(series, labeller.vocabulary)}
    return [named.get(id(entry.found), entry) for entry in entries]


def exam_names(paths: Sequence[PurePath]) -> list[str]:
    """The exam of each file, going by these relative paths alone."""
    top = Path(os.sep)
    return [e.exam_name for e in label(top, (Unusable(top / p, "skipped", "") for p in paths), ())]


def _may_be_a_scan(entry: Entry) -> bool:
    return entry.flaw not in ("mask", "other", "synthetic", "overruled")


def _folder_of(label: str, root: Path) -> Path | None:
    names = [f"sub-{label}", label] if label.strip("./") and ".." not in label.split("/") else []
    return next((at for name in names if (at := root / name.lstrip("/")).is_dir()), None)


def _is_called(person: str, label: str) -> bool:
    return any(f"/{name}/" in f"/{person}/" for name in (label, f"sub-{label}"))
