"""Named arrays on disk, which are mapped for each use."""

import json
import zlib
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from ugac_med.errors import UserError
from ugac_med.io.atomic import atomic_folder, remove

FORMAT = 2
ABOUT = "about.json"

Item = TypeVar("Item")


@dataclass(frozen=True)
class Entry:
    """A map that stayed open would keep a file handle, and every page that it ever touched."""

    folder: Path
    about: dict[str, Any]

    def __getitem__(self, name: str) -> np.ndarray:
        return np.asarray(np.load(self.folder / f"{name}.npy", mmap_mode="c"))


@dataclass(frozen=True)
class Cache:
    folder: Path

    def put(self, key: str, arrays: Mapping[str, np.ndarray], **about: Any) -> None:
        remove(self.folder / key)
        arrays = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
        about |= {"format": FORMAT, "arrays": {k: zlib.crc32(v.data) for k, v in arrays.items()}}
        with atomic_folder(self.folder / key) as folder:
            for name, array in arrays.items():
                with (folder / f"{name}.npy").open("wb") as file:
                    # np.save would lose the cause of a failed write, such as a full disk.
                    header = np.lib.format.header_data_from_array_1_0(array)
                    np.lib.format.write_array_header_1_0(file, header)
                    file.write(array.data)
            (folder / ABOUT).write_text(json.dumps(about), encoding="ascii")

    def get(self, key: str) -> Entry | None:
        """None if it is missing, damaged or of a later format."""
        folder = self.folder / key
        try:
            entry = Entry(folder, upgrade(json.loads((folder / ABOUT).read_bytes())))
            sums = entry.about["arrays"]
            whole = all(sums[name] in (None, zlib.crc32(entry[name].data)) for name in sums)
        except (OSError, ValueError, EOFError, KeyError):
            return None
        return entry if whole and entry.about["format"] == FORMAT else None

    def require(self, key: str) -> Entry:
        if (entry := self.get(key)) is None:
            raise UserError(
                f"{self.folder / key} is missing or damaged. All ranks must share the run's "
                "folder, and nothing in it may be removed before the training ends."
            )
        return entry

    def keep_only(self, keys: Collection[str]) -> None:
        for path in list(self.folder.glob("*")):
            if path.name not in keys:
                remove(path)


def upgrade(about: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had no checksums. Its anchors are kept, and its scans are prepared again."""
    if about["format"] == 1 and "heads" in about:
        return about | {"format": 2, "arrays": dict.fromkeys(about["arrays"])}
    return about if about["format"] > 1 else about | {"arrays": {}}


class OnDemand(Sequence[Item]):
    """`make(key)` for each key, made at every look-up, so that its maps are soon closed again."""

    def __init__(self, make: Callable[[Any], Item], keys: Sequence[Any]) -> None:
        self.make, self.keys = make, keys

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return OnDemand(self.make, self.keys[index])
        return self.make(self.keys[index])

    def __len__(self) -> int:
        return len(self.keys)
