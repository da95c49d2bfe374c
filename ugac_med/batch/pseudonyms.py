"""Neutral names for inputs, and the one file that ties them to the real ones."""

import json
from pathlib import Path

from ugac_med.errors import UserError
from ugac_med.io.atomic import atomic_path
from ugac_med.io.json_file import read_json
from ugac_med.io.scan import Scan, Unusable

KEY_FILE = "pseudonym_key.json"
KEY_FORMAT = 1


def assign_pseudonyms(found: list[Scan | Unusable], output_dir: Path) -> list[str]:
    """A name for each input. The key only grows, so a name never passes to another input."""
    key_file = output_dir / KEY_FILE
    names = _read_key(key_file) if key_file.exists() else {}
    assigned = [
        names.setdefault((str(item.path), item.name), f"scan-{len(names) + 1:04d}")
        for item in found
    ]
    entries = {name: {"input": path, "name": real} for (path, real), name in names.items()}
    with atomic_path(key_file) as temporary:
        temporary.touch(mode=0o600)
        temporary.write_text(json.dumps({"format": KEY_FORMAT, "key": entries}, indent=2) + "\n")
    return assigned


def _read_key(key_file: Path) -> dict[tuple[str, str], str]:
    try:
        entries = read_json(key_file)["key"]
        names = {(entry["input"], entry["name"]): name for name, entry in entries.items()}
        if list(names.values()) != [f"scan-{n + 1:04d}" for n in range(len(names))]:
            raise ValueError("entries were removed or renamed")
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        raise UserError(
            f"{key_file} was changed or damaged. Restore it, or choose a new output folder."
        ) from error
    return names
