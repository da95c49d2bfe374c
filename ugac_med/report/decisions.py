"""Reviewers' decisions in an output folder, and the CSV files that bring them.

static/decisions.js reads such a file by the same rules, and one test holds both to them.
"""

import csv
import io
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from ugac_med.errors import UserError
from ugac_med.io.json_file import write_json
from ugac_med.report.rows import COLUMNS, Row
from ugac_med.text import printable

DECISIONS_FILE = "decisions.json"
# "undecided" takes a decision back, and an empty cell does not.
CHOICES = {"accept": "accepted", "doubt": "doubted", "reject": "rejected", "undecided": "undecided"}
HEADER = re.compile(
    r'^(?:.*([,;\t|]))?[^\S\t\n]*"? *decisions? *"?[^\S\t\n]*(?:$|([,;\t|]))', re.I | re.M
)
NAMES = {"decisions": "decision", **dict.fromkeys(("notes", "comment", "comments"), "note")}
GUARD = re.compile(r"^'(?='* *[=+\-@\t\r\n])")  # which keeps a spreadsheet from seeing a formula


class Entry(BaseModel, frozen=True):
    decision: Literal["", "accepted", "doubted", "rejected"] = ""
    note: str = ""


class Decisions(BaseModel, extra="forbid"):
    """By the id of a row. None is ever dropped, so it is back if its translation is."""

    format: Literal[1] = 1
    decisions: dict[str, Entry] = {}

    @classmethod
    def of(cls, output_dir: Path) -> "Decisions":
        path = output_dir / DECISIONS_FILE
        try:
            return cls.model_validate_json(path.read_bytes())
        except FileNotFoundError:
            return cls()
        except ValueError as error:
            raise UserError(f"{path} is damaged, or not from this version. Move it.") from error


def take_decisions(path: Path, output_dir: Path, rows: Sequence[Row]) -> str:
    """Add a CSV file's to the folder's, and say what that changed. Raises UserError."""
    kept = Decisions.of(output_dir)
    try:
        columns, records = _read(path)
        said, strangers = _by_row(records, [row for row in rows if row.id])
    except UserError as error:
        raise UserError(f"Nothing was taken from {path}: {error}.") from error
    lines = []
    for row, decision, note in said.values():
        old = kept.decisions.get(row.id, Entry())
        new = kept.decisions[row.id] = Entry.model_validate(
            {
                "decision": "" if decision == "undecided" else decision or old.decision,
                "note": note if "note" in columns else old.note,
            }
        )
        lines += [
            f'{row.title}: the {name} was "{was}", and is now "{getattr(new, name)}".'
            for name, was in old
            if was and was != getattr(new, name)
        ]
    write_json(kept.model_dump(), output_dir / DECISIONS_FILE)
    lines += [f"Left out {name}: not here, or of another translation." for name in strangers]
    if ignored := [name for name in columns if name not in ("", "decision", "note", *COLUMNS)]:
        lines.append(f"Ignored the columns {', '.join(ignored)}.")
    lines.append(f"Took the decisions on {len(said)} of {sum(bool(r.id) for r in rows)} scans.")
    return "\n".join(map(printable, lines))


def _read(path: Path) -> tuple[list[str], dict[int, dict[str, str]]]:
    """The columns, and the records by their row in a spreadsheet. A title above them is skipped."""
    try:
        text = path.read_text("utf-8-sig")
    except OSError as error:
        raise UserError(f"it cannot be read ({error.strerror})") from error
    except UnicodeError as error:
        raise UserError('it cannot be read as UTF-8. Save it as "CSV UTF-8"') from error
    header = HEADER.search(text)
    if not header:
        raise UserError('it needs a column "decision"')
    first = text.count("\n", 0, header.start()) + 1
    names, *lines = _cells(text[header.start() :], header[1] or header[2] or ",", first)
    columns = [NAMES.get(name.lower(), name.lower()) for name in names]
    if twice := [name for name in ("id", "input", "decision", "note") if columns.count(name) > 1]:
        raise UserError(f'it has two columns for "{twice[0]}"')
    if {"id", "input"}.isdisjoint(columns):
        raise UserError('it needs a column "id" or "input"')
    records: dict[int, dict[str, str]] = {}
    for number, cells in enumerate(lines, first + 1):
        if any(cell and not name for name, cell in zip_longest(columns, cells)):
            raise UserError(f"its row {number} has a cell under no heading")
        records[number] = defaultdict(str, zip(columns, cells, strict=False))
    return columns, records


def _cells(text: str, gap: str, first: int) -> list[list[str]]:
    lines: list[list[str]] = []
    try:
        for cells in csv.reader(
            io.StringIO(text), delimiter=gap, skipinitialspace=True, strict=True
        ):
            lines.append([GUARD.sub("", cell).strip() for cell in cells])
    except csv.Error as error:
        raise UserError(f"its row {first + len(lines)} has a stray quotation mark") from error
    return lines


def _by_row(
    records: dict[int, dict[str, str]], rows: list[Row]
) -> tuple[dict[str, tuple[Row, str, str]], list[str]]:
    """By id, each row with its decision and note; and the names of the scans that are not here."""
    by_id, by_name = {row.id: row for row in rows}, defaultdict(list)
    for row in rows:
        by_name[_plain(row.name)].append(row)
    said: dict[str, tuple[Row, str, str]] = {}
    strangers = []
    for number, record in records.items():
        word, name = record["decision"].lower(), _plain(record["input"])
        if not word and not record["note"]:
            continue
        decision = CHOICES.get(word, word)
        if decision and decision not in CHOICES.values():
            known = ", ".join(CHOICES.values())
            raise UserError(f'in its row {number}, "{record["decision"]}" is none of {known}')
        if record["id"]:
            found = [by_id[key]] if (key := record["id"].lower()) in by_id else []
        else:
            found = [
                row
                for row in by_name[name]
                if record["series"] in ("", row.series)
                and record["target"].lower() in ("", row.target)
            ]
        if len(found) > 1:
            raise UserError(f'its row {number} fits several scans. Give its "id" or "target"')
        if not found:
            strangers.append(record["input"] or record["id"] or f"row {number}")
            continue
        row = found[0]
        if name and name != _plain(row.name):
            raise UserError(
                f"its row {number} names {record['input']}, but has the id of {row.name}"
            )
        earlier, note = said.get(row.id, (row, "", ""))[1:]
        if earlier and decision and earlier != decision:
            raise UserError(f"its row {number} has a second decision on {row.title}")
        notes = dict.fromkeys(filter(None, (note, record["note"])))
        said[row.id] = row, decision or earlier, "\n".join(notes)
    return said, strangers


def _plain(name: str) -> str:
    """A spreadsheet drops the zeros before a name of digits."""
    return unicodedata.normalize("NFC", name).strip().lstrip("0")
