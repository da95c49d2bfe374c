"""The list of what became of each input, as a file."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

from ugac_med import __version__
from ugac_med.errors import UserError
from ugac_med.io.json_file import read_json, write_json
from ugac_med.io.scan import OUTPUT_MARK

MANIFEST_FILE = "manifest.json"
MANIFEST_FORMAT = 1


@dataclass(frozen=True)
class Item:
    """One scan or unusable input. Paths are relative: `input` to IN, and the others to OUT."""

    input: str
    status: Literal["done", "skipped", "failed"]
    reason: str | None = None
    outputs: dict[str, str] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    trust: str | None = None
    sidecar: str | None = None
    expected_error: float | None = None


def write_manifest(
    items: list[Item], output_dir: Path, *, complete: bool, pseudonymised: bool
) -> None:
    content = {
        "format": MANIFEST_FORMAT,
        "written_by": {"name": OUTPUT_MARK, "version": __version__},
        "complete": complete,
        "pseudonymised": pseudonymised,
        "items": [asdict(item) for item in items],
    }
    write_json(content, output_dir / MANIFEST_FILE)


def read_manifest(output_dir: Path) -> tuple[list[Item], bool]:
    """The items, and whether their call ran to its end. Raises UserError."""
    path = output_dir / MANIFEST_FILE
    if not path.is_file():
        raise UserError(f"There is no {path}. Give the output folder of `ugac-med translate`.")
    content = read_json(path)
    try:
        items = [Item(**item | {"warnings": tuple(item["warnings"])}) for item in content["items"]]
        if content["format"] == MANIFEST_FORMAT and all(map(_is_sound, items)):
            return items, bool(content["complete"])
    except (KeyError, TypeError, AttributeError):
        pass
    raise UserError(
        f"{path} is damaged, or not from this version of {OUTPUT_MARK}. "
        "Move it, and run `ugac-med translate` again."
    )


def _is_sound(item: Item) -> bool:
    if item.status != "done":
        return item.status in ("skipped", "failed") and item.sidecar is None
    return all(isinstance(path, str) for path in (item.sidecar, *item.outputs.values()))
