"""JSON files that hold one object."""

import json
from pathlib import Path
from typing import Any

from ugac_med.io.atomic import atomic_path


def read_json(path: Path) -> dict[str, Any]:
    """The object in a JSON file; empty if there is no such file, or it holds anything else."""
    try:
        content = json.loads(path.read_bytes()) if path.is_file() else {}
    except (OSError, ValueError, RecursionError):
        return {}
    return content if isinstance(content, dict) else {}


def write_json(content: object, path: Path) -> None:
    with atomic_path(path) as temporary:
        temporary.write_text(json.dumps(content, indent=2) + "\n", encoding="ascii")
