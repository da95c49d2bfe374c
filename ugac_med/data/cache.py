"""Named arrays on disk, which are either read once or mapped for each use."""

import json
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ugac_med.io.atomic import atomic_folder, remove

FORMAT = 1
ABOUT = "about.json"


class Entry(Mapping[str, np.ndarray]):
    """Each look-up maps an array anew, and `read` copies them all into memory.

    A map that stayed open would keep a file handle, and every page that it ever touched.
    """

    def __init__(self, folder: Path) -> None:
        self.about: dict[str, Any] = json.loads((folder / ABOUT).read_bytes())
        self.nbytes = 0
        self._layouts = {}
        for name in self.about["arrays"]:
            array = np.load(folder / f"{name}.npy", mmap_mode="r")
            self._layouts[name] = (str(array.filename), array.dtype, "c", array.offset, array.shape)
            self.nbytes += array.nbytes

    def read(self) -> dict[str, np.ndarray]:
        return {name: array.copy() for name, array in self.items()}

    def __getitem__(self, name: str) -> np.ndarray:
        return np.asarray(np.memmap(*self._layouts[name]))

    def __iter__(self) -> Iterator[str]:
        return iter(self._layouts)

    def __len__(self) -> int:
        return len(self._layouts)


@dataclass(frozen=True)
class Cache:
    """A folder of entries. Of these, `memory` bytes may be held in memory."""

    folder: Path
    memory: float

    def put(self, key: str, arrays: Mapping[str, np.ndarray], **about: Any) -> Entry:
        remove(self.folder / key)
        with atomic_folder(self.folder / key) as folder:
            for name, array in arrays.items():
                np.save(folder / f"{name}.npy", np.ascontiguousarray(array))
            about |= {"format": FORMAT, "arrays": list(arrays)}
            (folder / ABOUT).write_text(json.dumps(about), encoding="ascii")
        return Entry(self.folder / key)

    def get(self, key: str) -> Entry | None:
        """None if it is missing, cut short or of another format."""
        try:
            entry = Entry(self.folder / key)
        except (OSError, ValueError, EOFError, KeyError):
            return None
        return entry if entry.about.get("format") == FORMAT else None

    def keep_only(self, keys: Collection[str]) -> None:
        for path in list(self.folder.glob("*")):
            if path.name not in keys:
                remove(path)
