"""Files into series, with copies set aside. A UID alone proves nothing: anonymisers reuse them."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from ugac_med.io.dicom.files import read_whole
from ugac_med.io.dicom.header import Instance
from ugac_med.io.dicom.pixels import PixelReader

T = TypeVar("T")


@dataclass(frozen=True)
class Series:
    """Files in the order of their paths. If they repeat a whole series, `copy_of` is its first."""

    instances: list[Instance]
    copy_of: Path | None = None


def grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def gather_series(instances: list[Instance]) -> list[Series]:
    """`instances` come in the order of their paths."""
    fingerprints = _fingerprints(instances)
    gathered = []
    first_file_of: dict[frozenset[Hashable], Path] = {}
    for claimed in grouped(instances, lambda instance: instance.series):
        for files in _part_namesakes(claimed, fingerprints):
            originals, *repeats = _layers(_without_replaced(files), fingerprints)
            content = frozenset(fingerprints[instance.path] for instance in originals)
            gathered.append(Series(originals, first_file_of.get(content)))
            first = first_file_of.setdefault(content, originals[0].path)
            sound = sum(bool(instance.frames) for instance in originals)
            gathered += [Series(layer, first) for layer in repeats if len(layer) == sound]
    return gathered


def _fingerprints(instances: list[Instance]) -> dict[Path, Hashable]:
    """Equal for copies. Pixels are read only of files that agree in all else."""
    fingerprints: dict[Path, Hashable] = {instance.path: instance.path for instance in instances}
    with PixelReader() as reader:
        for number, alike in enumerate(grouped((i for i in instances if i.frames), _outward)):
            if len(alike) > 1:
                decode = len({instance.syntax for instance in alike}) > 1
                for instance in alike:
                    digest = _pixel_digest(instance.path, reader if decode else None)
                    fingerprints[instance.path] = (number, digest)
    return fingerprints


def _outward(instance: Instance) -> Hashable:
    frame = instance.frames[0]
    geometry = (frame.position, frame.orientation, frame.pixel_spacing, frame.size)
    return instance.uid, geometry, frame.slope, frame.intercept, frame.acquisition.echo_time


def _pixel_digest(path: Path, reader: PixelReader | None) -> Hashable:
    try:
        if reader:
            return hashlib.sha256(reader.read(path).astype(float).tobytes()).digest()
        return hashlib.sha256(read_whole(path).PixelData).digest()
    except Exception:  # then it is nobody's copy, and reading its series names the fault
        return path


def _part_namesakes(
    instances: list[Instance], fingerprints: dict[Path, Hashable]
) -> list[list[Instance]]:
    """Folder by folder, if one instance has different pixels in two: they are different scans."""
    sound = (instance for instance in instances if instance.frames)
    for namesakes in grouped(sound, lambda instance: (instance.uid, instance.instance_number)):
        folders = {instance.path.parent for instance in namesakes}
        contents = {fingerprints[instance.path] for instance in namesakes}
        # With neither a UID nor a number of its own, each file of a folder is a namesake.
        if len(folders) == len(namesakes) > 1 and len(contents) > 1:
            return grouped(instances, lambda instance: instance.path.parent)
    return [instances]


def _without_replaced(instances: list[Instance]) -> list[Instance]:
    """A damaged file does no harm where a sound one is the same instance."""
    sound = Counter((i.uid, i.instance_number) for i in instances if i.frames and i.uid)
    return [i for i in instances if i.frames or sound[i.uid, i.instance_number] != 1]


def _layers(instances: list[Instance], fingerprints: dict[Path, Hashable]) -> list[list[Instance]]:
    """The originals, then their first copies, and so on. The fullest folder holds the originals."""
    files_in = Counter(instance.path.parent for instance in instances)
    seen: Counter[Hashable] = Counter()
    layer_of = {}
    for instance in sorted(instances, key=lambda i: -files_in[i.path.parent]):
        layer_of[instance.path] = seen[fingerprints[instance.path]]
        seen[fingerprints[instance.path]] += 1
    layers = grouped(instances, lambda instance: layer_of[instance.path])
    return sorted(layers, key=lambda layer: layer_of[layer[0].path])
