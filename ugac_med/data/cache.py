"""Named arrays on disk, which are either read once or mapped for each use."""

import json
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from ugac_med.errors import UserError
from ugac_med.io.atomic import atomic_folder, remove

FORMAT = 1
ABOUT = "about.json"

Item = TypeVar("Item")


class Entry(Mapping[str, np.ndarray]):
    """Each look-up maps an array anew, unless the entry is held in memory.

    A map that stayed open would keep a file handle, and every page that it ever touched.
    """

    def __init__(self, folder: Path) -> None:
        self.about: dict[str, Any] = json.loads((folder / ABOUT).read_bytes())
        self.nbytes = 0
        self._held: dict[str, np.ndarray] = {}
        self._maps: dict[str, Callable[[], np.ndarray]] = {}
        for name in self.about["arrays"]:
            array = np.load(folder / f"{name}.npy", mmap_mode="r")
            layout = (array.dtype, "c", array.offset, array.shape)
            self._maps[name] = partial(np.memmap, str(array.filename), *layout)
            self.nbytes += array.nbytes

    def hold(self) -> None:
        self._held = self._held or {name: array.copy() for name, array in self.items()}

    def __getitem__(self, name: str) -> np.ndarray:
        return self._held[name] if self._held else np.asarray(self._maps[name]())

    def __iter__(self) -> Iterator[str]:
        return iter(self._maps)

    def __len__(self) -> int:
        return len(self._maps)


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

    def require(self, key: str) -> Entry:
        if (entry := self.get(key)) is None:
            raise UserError(
                f"{self.folder / key} is missing or damaged. All ranks must share the run's "
                "folder, and nothing in it may be removed before the training ends."
            )
        return entry

    def hold_what_fits(self, entries: Iterable[Entry]) -> None:
        room = self.memory
        for entry in entries:
            room -= entry.nbytes
            if room >= 0:
                entry.hold()

    def keep_only(self, keys: Collection[str]) -> None:
        for path in list(self.folder.glob("*")):
            if path.name not in keys:
                remove(path)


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
