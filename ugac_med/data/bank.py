"""Everything that patches are cut from, as one flat tensor with tables that index it."""

import hashlib
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryFile
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ugac_med.data.sample import Sample
from ugac_med.direction import Direction

MOST_CENTRES = 20_000  # of an example


class Example(NamedTuple):
    """A sample, and what its translation should be. Arrays are (Z, Y, X), and NaN where unknown.

    Attributes:
        others: the further inputs, on its grid.
        weight: of its target in the losses.
        chance: of being drawn, against the other examples of its direction.
        teaches_errors: whether α and β learn from it.
    """

    sample: Sample
    others: tuple[np.ndarray, ...] = ()
    target: np.ndarray | None = None
    weight: float = 1.0
    chance: float = 1.0
    teaches_errors: bool = True


class Bank:
    """Each table has a row for each example. The target is the last of an example's planes.

    The values lie on the device if they fit in `memory` bytes, and else in a file in `folder`.

    Args:
        context: gives the steps to an input's planes, for a thickness of slices.
    """

    def __init__(
        self,
        examples: Mapping[Direction, Iterable[Example]],
        context: Callable[[float], list[int]],
        device: torch.device,
        memory: float,
        folder: Path,
    ) -> None:
        self.directions, self.device = list(examples), device
        self.planes: dict[Direction, int] = {}
        self.has_target: dict[Direction, bool] = dict.fromkeys(examples, False)
        self._files = ExitStack()
        self._file = self._files.enter_context(TemporaryFile(dir=folder))  # noqa: SIM115
        self._starts: dict[object, int] = {}
        planes, facts, centres, edges = [], [], [], []
        for number, (direction, own) in enumerate(examples.items()):
            chances = []
            for sample, others, target, weight, chance, teaches_errors in own:
                inputs = [*sample.voxels, *others]
                steps = context(sample.spacing[2])
                read = [(start, step) for start in map(self._store, inputs) for step in steps]
                self.planes[direction] = len(read)
                self.has_target[direction] |= target is not None
                planes.append((read, (read[0][0] if target is None else self._store(target), 0)))
                centres.append(sample.centres[:: -(-len(sample.centres) // MOST_CENTRES)].copy())
                weight *= target is not None
                facts.append((*sample.voxels.shape[1:], weight, teaches_errors))
                chances.append(chance)
            edges += list(number + np.cumsum(chances) / sum(chances))
        self._file.flush()

        def table(values: object, dtype: torch.dtype = torch.int64) -> Tensor:
            return torch.as_tensor(np.array(values)).to(device, dtype)

        most, with_target = max(self.planes.values()), any(self.has_target.values())
        rows = [
            read + read[-1:] * (most - len(read)) + [last] * with_target for read, last in planes
        ]
        self.starts, self.steps = table(rows).unbind(2)
        self.shapes = table([row[:3] for row in facts])
        self.weights, self.teaches_errors = table([r[3:] for r in facts], torch.float32).unbind(1)
        self.edges = table(edges, torch.float64)  # in direction d, from d to d + 1
        self.centres, self.centre_counts = (
            table(np.concatenate(centres)),
            table([*map(len, centres)]),
        )
        self.first_centres = self.centre_counts.cumsum(0) - self.centre_counts
        self._held = None
        if self._file.tell() <= memory:
            self._file.seek(0)
            self._held = torch.from_numpy(np.fromfile(self._file, np.float16)).to(device)
            self.close()

    def take(self, indices: Tensor) -> Tensor:
        if self._held is not None:
            return self._held.index_select(0, indices.flatten()).view(indices.shape)
        # Mapped anew, since a map keeps every page that it ever touched.
        values = torch.from_numpy(np.memmap(self._file, np.float16, "c"))
        return values.take(indices.cpu()).to(self.device)

    def close(self) -> None:
        self._files.close()

    def _store(self, array: np.ndarray) -> int:
        """Where it starts. A scan that serves several examples is stored once."""
        values = np.ascontiguousarray(array, np.float16)
        key = hashlib.sha1(values.data, usedforsecurity=False).digest()
        if key not in self._starts:
            self._starts[key] = self._file.tell() // values.itemsize
            self._file.write(values.data)
        return self._starts[key]
