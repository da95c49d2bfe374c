"""Each labelled region's volume, mean translation and mean σ, for the scans of a batch."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ugac_med.batch.folder import REGIONS_FILE, gather_jobs, lock_output_dir
from ugac_med.batch.manifest import MANIFEST_FILE, Item, Manifest
from ugac_med.batch.names import real_inputs
from ugac_med.batch.single import read_output
from ugac_med.errors import ScanError, UserError, writing_to
from ugac_med.exams.index import exam_names, input_root
from ugac_med.io import bids
from ugac_med.io.atomic import atomic_path
from ugac_med.io.discovery import SCAN_EXTENSION, find_scans
from ugac_med.io.scan import Found, Unusable
from ugac_med.text import csv_cell
from ugac_med.volume import Volume

COLUMNS = (
    *("input", "label", "volume_mm3", "share_covered", "mean_translation", "mean_sigma"),
    *("trust", "translation", "target"),
)
LABEL_ENDING = re.compile(r"(?i)(^|[-_])(d?seg|labels?|mask)$")
LABELS_OWN_ENTITIES = {"desc", "seg", "atlas", "label", "res"}
MAX_LABEL = 2**24  # voxels are read as float32, which holds no larger whole numbers exactly
MAX_LISTED = 20
UNCLEAR = "It is not clear which label map is its own. Give each the folder and name of its input."


class Region(NamedTuple):
    """`share_covered` is the part of it that lies in the scan. The means are of that part."""

    label: int
    volume_mm3: float
    share_covered: float
    means: list[float | None]


def regions(output_dir: Path, labels: Path) -> int:
    """Write OUT/regions.csv. The exit status is 1 if a label map could not be used."""
    Manifest.read(output_dir / MANIFEST_FILE)  # a wrong folder gets no lock file
    path, maps = output_dir / REGIONS_FILE, find_scans(labels)
    with lock_output_dir(output_dir), writing_to(output_dir):
        if path.exists() and not path.read_bytes().startswith(",".join(COLUMNS[:-1]).encode()):
            raise UserError(f"{path} is not from ugac-med, and the table goes there. Move it.")
        manifest = gather_jobs(output_dir)
        done = [item for item in manifest.items if item.status == "done"]
        real = real_inputs(output_dir) if manifest.pseudonymised else {}
        matches = _match(done, real, maps, input_root(labels))
        if all(match == [] for match in matches):
            raise UserError(f"No label map in {labels} is named like an input of {output_dir}.")
        rows, failed = [], []
        for item, match in zip(done, matches, strict=True):
            try:
                if match is None:
                    raise ScanError(UNCLEAR)
                rows += [row for found in match for row in _rows(item, found, output_dir)]
            except ScanError as error:
                failed.append(f"failed: {item.input}: {error}")
        with atomic_path(path) as temporary:
            temporary.write_bytes(_as_csv(rows))
    without = [f"no label map: {i.input}" for i, m in zip(done, matches, strict=True) if m == []]
    for line in (failed + without)[:MAX_LISTED]:
        print(line)
    measured = len(done) - len(failed) - len(without)
    print(f"{measured} measured, {len(without)} without a label map, {len(failed)} failed.\n{path}")
    return 1 if failed else 0


def measure(labels: Volume, maps: list[Volume]) -> list[Region]:
    """The regions other than 0. `maps` share a grid, which may differ from that of `labels`.

    The coarser grid is sampled at the finer one's voxels, so that no small region is missed.
    """
    voxels = labels.voxels
    if (voxels != voxels.round()).any() or np.abs(voxels).max() > MAX_LABEL:
        raise ScanError(f"Its label map must hold whole numbers, of at most {MAX_LABEL:,}.")
    numbers, counts = np.unique(voxels, return_counts=True)
    index = np.searchsorted(numbers, voxels).astype(np.int32) + 1  # 0 is outside either grid
    inside = _sampled(np.ones(maps[0].voxels.shape, np.uint8), maps[0], labels)
    index_inside = index * inside
    covered = np.bincount(index_inside.ravel(), minlength=len(numbers) + 1)[1:] / counts
    if not covered[numbers != 0].any():
        raise ScanError("Its label map lies outside it. Both must be in the scan's own space.")
    if _voxel_mm3(labels) <= _voxel_mm3(maps[0]):
        index, values = index_inside, [_sampled(each.voxels, each, labels) for each in maps]
    else:
        index, values = _sampled(index, labels, maps[0]), [each.voxels for each in maps]
    samples, *sums = (
        np.bincount(index.ravel(), weights, minlength=len(numbers) + 1)[1:]
        for weights in (None, *(each.ravel() for each in values))
    )
    return [
        Region(
            int(numbers[n]),
            counts[n] * _voxel_mm3(labels),
            covered[n],
            [total[n] / samples[n] if samples[n] else None for total in sums],
        )
        for n in np.flatnonzero(numbers)
    ]


def _sampled(voxels: np.ndarray, own: Volume, onto: Volume) -> np.ndarray:
    """The nearest of `voxels`, which lie on the grid of `own`, at each voxel of `onto`."""
    matrix, shape = np.linalg.solve(own.affine, onto.affine), onto.voxels.shape
    return ndimage.affine_transform(voxels, matrix, 0, shape, order=0, mode="grid-constant")


def _voxel_mm3(volume: Volume) -> float:
    return float(abs(np.linalg.det(volume.affine[:3, :3])))


def _rows(item: Item, found: Found, output_dir: Path) -> Iterator[tuple[object, ...]]:
    kinds = [kind for kind in ("translation", "uncertainty") if kind in item.outputs]
    if not kinds:
        raise ScanError("It has neither a translation nor an uncertainty map.")
    try:
        if isinstance(found, Unusable):
            raise ScanError(found.reason)
        labels = found.read()
    except ScanError as error:
        raise ScanError(f"Its label map cannot be used. {error}") from error
    for region in measure(labels, [read_output(output_dir, item, kind) for kind in kinds]):
        means = dict(zip(kinds, region.means, strict=True))
        figures = *region[1:3], means.get("translation"), means.get("uncertainty")
        rounded = (None if figure is None else float(f"{figure:.7g}") for figure in figures)
        yield (
            item.input,
            region.label,
            *rounded,
            item.trust,
            item.outputs.get("translation"),
            item.target,
        )


def _match(
    done: list[Item], real: dict[str, Path], maps: list[Found], root: Path
) -> list[list[Found] | None]:
    """For each item, the label map of its exam. None where that is not clear."""
    paths = [real.get(item.input, PurePath(item.input)) for item in done]
    names = exam_names([*(found.path.relative_to(root) for found in maps), *paths])
    named = defaultdict(list)
    for found, name in zip(maps, names, strict=False):
        named[name].append(found)
    matches, users = [], defaultdict(set)
    for item, path, name in zip(done, paths, names[len(maps) :], strict=True):
        stem, ways = SCAN_EXTENSION.sub("", path.name), [name]
        if item.file_count:  # a DICOM series goes by its name, or by its folder
            stem = item.series or ""
            ways = exam_names([path.with_name(f"{stem}.nii"), path.with_name("t1.nii")])
        ways.append("_".join(filter(None, (item.person, item.visit))))
        # LABELS may leave out the upper folders, down to a file that is named like the input.
        endings = (way.split("/", n)[-1] for way in ways if way for n in range(way.count("/") + 1))
        own = next(filter(None, (_nearest(named[ending], stem) for ending in endings)), None)
        matches.append(own or [found for found in named[""] if _likeness(found, stem) or not name])
        for found in matches[-1]:
            users[found].add(ways[0])
    return [None if own[1:] or any(len(users[f]) > 1 for f in own) else own for own in matches]


def _nearest(maps: list[Found], stem: str) -> list[Found]:
    """Of an exam's label maps, those named most like this scan. Another run's will not do."""
    entities = _entities(stem)
    maps = [found for found in maps if _agree(_entities(found.name), entities)]
    maps = [found for found in maps if LABEL_ENDING.search(found.name)] or maps
    most = max((_likeness(found, stem) for found in maps), default=0)
    return [found for found in maps if _likeness(found, stem) == most]


def _likeness(found: Found, stem: str) -> int:
    own = LABEL_ENDING.sub("", found.name)
    return len(own) if stem.startswith(own) else 0


def _entities(name: str) -> dict[str, str]:
    return (bids.split_name(name) or ({}, ""))[0]


def _agree(label_map: dict[str, str], scan: dict[str, str]) -> bool:
    return all(scan.get(key) == label_map[key] for key in label_map.keys() - LABELS_OWN_ENTITIES)


def _as_csv(rows: list[tuple[object, ...]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows([COLUMNS, *(map(csv_cell, row) for row in rows)])
    return text.getvalue().encode(errors="backslashreplace")
