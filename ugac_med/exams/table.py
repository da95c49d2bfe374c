"""The CSV file of path, person and contrast, in which a user overrules the guesses."""

import csv
import io
import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from unicodedata import normalize

from charset_normalizer import from_bytes

from ugac_med.errors import UserError, writing_to
from ugac_med.exams import terms
from ugac_med.exams.entry import Entry
from ugac_med.exams.names import MASK, Vocabulary
from ugac_med.io.atomic import atomic_path
from ugac_med.io.scan import Unusable
from ugac_med.text import csv_cell, printable

COLUMNS = ("path", "person", "visit", "contrast", "series")
SKIP = "skip"
MAX_BYTES = 50 * 10**6


class Row(NamedTuple):
    """An empty cell keeps the guess. `visit` is None where there is no such column."""

    line: int
    path: str
    person: str
    visit: str | None
    contrast: str
    series: str


def write_table(entries: Iterable[Entry], path: Path) -> None:
    """The guesses, to be edited. The mark at its start makes Excel read it as UTF-8."""
    if path.exists():
        raise UserError(f"{path} exists, and may hold your corrections. Give another name.")
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow([*COLUMNS, "note"])
    for entry in entries:
        series = entry.found.name if entry.found.acquisition.origin else ""
        cells = entry.name, entry.person, entry.visit, _word_for(entry), series, entry.reason
        writer.writerow(map(csv_cell, cells))
    with writing_to(path.parent), atomic_path(path) as temporary:
        temporary.write_bytes(text.getvalue().encode("utf-8-sig", "backslashreplace"))


def overrule(
    entries: list[Entry], table: Path, root: Path, contrasts: Sequence[str]
) -> list[Entry]:
    """A row names a file, or a folder for all that it holds. The nearest row counts."""
    vocabulary, rows, unused = Vocabulary(contrasts), dict[tuple[str, str], Row](), {}
    for row in _read(table):
        place = posixpath.normpath(row.path.replace("\\", "/")).removeprefix(f"{root.as_posix()}/")
        earlier = rows.setdefault((place, row.series), row)
        if earlier[2:] != row[2:]:
            raise _fault(table, row, f"line {earlier.line} says something else of {row.path}")
        unused[earlier.line] = earlier
    changed = []
    for entry in entries:
        name = PurePosixPath(normalize("NFC", entry.name))
        keys = ((str(at), s) for at in (name, *name.parents) for s in (entry.found.name, ""))
        own = [rows[key] for key in keys if key in rows]
        for row in own:
            unused.pop(row.line, None)
        changed.append(_overruled(entry, own[0], vocabulary, table) if own else entry)
    for row in unused.values():
        raise _fault(table, row, f"no scan is at {row.path} {row.series}".strip() + f" in {root}")
    return changed


def _word_for(entry: Entry) -> str:
    """Nothing for a scan that is not to be used, since to name its contrast would vouch for it."""
    return MASK if entry.flaw == "mask" else "" if entry.flaw else entry.contrast or ""


def _overruled(entry: Entry, row: Row, vocabulary: Vocabulary, table: Path) -> Entry:
    name = f"{row.person or 'x'}/x{row.visit}"
    if not name.isprintable() or not all(part.strip(". ") for part in re.split(r"[/\\]", name)):
        raise _fault(table, row, f"{row.person} {row.visit or ''} cannot name a person's files")
    if row.visit is None and row.person not in ("", entry.person) and entry.layout != "bids":
        entry = replace(entry, visit="")
    visit = entry.visit if row.visit is None else row.visit
    entry = replace(entry, person=row.person or entry.person, visit=visit)
    word = terms.usual_spelling(row.contrast)
    known = {name: name for name in terms.KIND_OF_CONTRAST} | vocabulary.spelling
    if word not in ("", SKIP, MASK, *known):
        words = ", ".join([*known.values(), MASK, SKIP])
        raise _fault(table, row, f"there is no contrast {row.contrast}. Choose among {words}")
    if word == SKIP:
        return replace(entry, contrast=None, flaw="overruled", reason="The table says to skip it.")
    if not word or (isinstance(entry.found, Unusable) and entry.found.is_synthetic):
        return entry
    entry = replace(entry, is_vouched_for=True)
    if word == terms.usual_spelling(_word_for(entry)):
        return entry
    kind = terms.LABELS if word == MASK else terms.KIND_OF_CONTRAST.get(word, known[word])
    entry = replace(entry, contrast=known.get(word), kind=kind, evidence="the table", findings=())
    if isinstance(entry.found, Unusable):
        return entry
    reason = f"It is {known.get(word, kind)}, going by the table."
    return replace(entry, flaw="mask" if word == MASK else None, reason=reason)


def _read(table: Path) -> Iterator[Row]:
    try:
        if table.stat().st_size > MAX_BYTES:
            raise UserError(f"The table {table} is over the limit of 50 MB.")
        text = normalize("NFC", str(from_bytes(table.read_bytes()).best() or ""))
        for delimiter in ",;\t|":
            lines = csv.reader(
                io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True
            )
            headings = next((row for row in map(_headings, lines) if "path" in row), [])
            if {"person", "contrast"} & set(headings):
                break
        else:
            raise UserError(
                f"The table {table} is no CSV file with the headings path, person and contrast. "
                "ugac-med inspect --write_table writes one."
            )
        if twice := [name for name in COLUMNS if headings.count(name) > 1]:
            raise UserError(f"The table {table} has two columns called {twice[0]}.")
        for line in lines:
            cells = dict(zip(headings, map(_text, line), strict=False))
            path, person, visit, contrast, series = (cells.get(name, "") for name in COLUMNS)
            row = Row(
                lines.line_num,
                path,
                person,
                visit if "visit" in headings else None,
                contrast,
                series,
            )
            if not path and (person or contrast):
                raise _fault(table, row, "the path is missing")
            if path and _headings(line) != headings:
                yield row
    except OSError as error:
        raise UserError(f"The table {table} cannot be read: {error.strerror}.") from error
    except csv.Error as error:
        raise UserError(f"The table {table} is no valid CSV file: {error}.") from error


def _headings(line: list[str]) -> list[str]:
    return [cell.strip().lower() for cell in line]


def _text(cell: str) -> str:
    """As it was before `csv_cell`."""
    return re.sub(r"^'(?=[=+@-])", "", cell.strip())


def _fault(table: Path, row: Row, what: str) -> UserError:
    return UserError(f"In line {row.line} of the table {table}: {printable(what)}.")
