"""A scan's volumes, made small enough for a page."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from PIL import Image

from ugac_med.report import grid, measures
from ugac_med.report.ladder import Ladder
from ugac_med.report.packing import Coded, pack_within
from ugac_med.volume import Volume

OUTPUT_KINDS = ("translation", "uncertainty", "scale", "shape")
COARSE_KINDS = ("scale", "shape")  # smooth, and seen on demand: they get the room that is left
THUMBNAIL_KINDS = ("source", "translation", "uncertainty")
THUMBNAIL_SIDE = 112
SLIVER = 3  # a scan that is so many times as high as it is wide or long
MAX_BYTES = 3_850_000  # of a scan's voxels, which leaves room for its labels and thumbnail in 4 MB
FINE_SHARE = 0.93
MEASURED_VOXELS = (40_000, 250_000)  # the least and the most; between them, an eighth of a scan
HEADROOM = 2  # of a thumbnail: the batch's range is not known yet, and may be wider than the scan's


@dataclass(frozen=True)
class Layer:
    """One kind of volume.

    Attributes:
        window: from the air, or for β its 1st percentile in the head, to the 99th in the head.
        mean: in the head.
        exact: False for a mere picture, which gives no numbers.
    """

    window: tuple[float, float]
    mean: float
    exact: bool = True

    def tile_range(self, kind: str) -> tuple[float, float]:
        """What the bytes 0 and 255 of its thumbnail stand for."""
        low, high = self.window
        return low, low + ((high - low) * (1 if kind == "source" else HEADROOM) or 1)


@dataclass(frozen=True)
class Preview:
    """`voxels` is the JSON that the viewer loads; `tiles` has a square for each THUMBNAIL_KIND."""

    layers: dict[str, Layer]
    voxels: dict[str, Any]
    tiles: Image.Image


def input_kind(number: int) -> str:
    """
    >>> input_kind(1), input_kind(2)
    ('source', 'source2')
    """
    return "source" if number == 1 else f"source{number}"


def shown_kinds(kinds: Iterable[str]) -> list[str]:
    """Those that a report shows, from left to right. "real" is the person's scan of the target."""
    kinds = set(kinds)
    inputs = sorted(kind for kind in kinds if re.fullmatch(r"source\d*", kind))
    others = (OUTPUT_KINDS[0], "real", *OUTPUT_KINDS[1:])
    return [*inputs, *(kind for kind in others if kind in kinds)]


def grid_of(volumes: Mapping[str, Volume]) -> Volume:
    """A volume on the grid of the outputs."""
    return next(volumes[kind] for kind in (*OUTPUT_KINDS, "source") if kind in volumes)


def make_preview(volumes: Mapping[str, Volume], inexact: Collection[str] = ()) -> Preview:
    """Further inputs and the real scan may lie on any grid. `inexact` kinds are mere pictures."""
    like = grid_of(volumes)
    frame = grid.Frame.of(like)
    stacks = {
        kind: grid.to_stack(grid.placed(volumes[kind], like)) for kind in shown_kinds(volumes)
    }
    measured = grid.thinned(frame.lattice, frame, np.clip(like.voxels.size / 8, *MEASURED_VOXELS))
    samples = {kind: grid.picked(stack, measured) for kind, stack in stacks.items()}
    head = measures.head_outline(samples.get("translation", next(iter(samples.values()))))
    layers = {
        kind: _layer(kind, sample, head, exact=kind not in inexact)
        for kind, sample in samples.items()
    }
    centre = _on(measured, measures.centre_of(head))
    region = None
    if "uncertainty" in samples:
        region = _on(measured, measures.most_uncertain_region(samples["uncertainty"], head, frame))
    voxels = {
        **asdict(frame),
        "centre": centre,
        "region": region,
        "layers": _packed(volumes, stacks, layers, frame),
    }
    tiles = [
        _tile(stacks[kind], centre, layers[kind].tile_range(kind), frame)
        if kind in stacks
        else np.zeros((THUMBNAIL_SIDE, THUMBNAIL_SIDE), np.uint8)
        for kind in THUMBNAIL_KINDS
    ]
    return Preview(layers, voxels, Image.fromarray(np.hstack(tiles)))


def _on(lattice: grid.Lattice, index: np.ndarray) -> list[int]:
    """From a place in a sample to one in the stack, as x, y, z."""
    return [int(kept[round(each)]) for kept, each in zip(lattice, index, strict=True)][::-1]


def _layer(kind: str, sample: np.ndarray, head: np.ndarray, *, exact: bool) -> Layer:
    covered = ~np.isnan(sample)
    inside = sample[head & covered]
    if not inside.size:
        return Layer((0.0, 1.0), 0.0, exact)
    low, high = np.quantile(inside, [0.01, 0.99]).tolist()
    if kind in ("uncertainty", "scale"):
        low = 0.0
    elif kind != "shape":
        low = min(low, float(np.quantile(sample[covered], 0.01)))
    return Layer((low, high), float(inside.mean(dtype=np.float64)), exact)


def _packed(
    volumes: Mapping[str, Volume],
    stacks: dict[str, np.ndarray],
    layers: dict[str, Layer],
    frame: grid.Frame,
) -> dict[str, Any]:
    """The coarse kinds keep a part of the others' voxels, so a place has all values or those."""
    coarse = [kind for kind in stacks if kind in COARSE_KINDS]
    fine = [kind for kind in stacks if kind not in coarse]
    packed, lattice, room = {}, frame.lattice, MAX_BYTES
    for kinds, share in ((fine, FINE_SHARE if coarse else 1), (coarse, 1)):
        coded = {kind: Coded(stacks[kind], _ladder(volumes[kind], layers[kind])) for kind in kinds}
        lattice, texts = pack_within(coded, lattice, frame, share * room)
        for kind, text in texts.items():
            room -= len(text)
            packed[kind] = {
                **asdict(layers[kind]),
                "kept": [kept.tolist() for kept in lattice[::-1]],
                "values": coded[kind].ladder.values,
                "labels": coded[kind].ladder.labels if layers[kind].exact else None,
                "codes": text,
            }
    return {kind: packed[kind] for kind in stacks}


def _ladder(volume: Volume, layer: Layer) -> Ladder:
    return Ladder.over(float(volume.voxels.min()), float(volume.voxels.max()), layer.window)


def _tile(
    stack: np.ndarray, centre: list[int], ends: tuple[float, float], frame: grid.Frame
) -> np.ndarray:
    """A slice in true proportion, in the middle of a square. It is axial, unless that is thin."""
    through = int(np.argmin(frame.extent / (1, 1, SLIVER)))
    plane = np.moveaxis(stack, 2 - through, 0)[centre[through]]
    extent = np.delete(frame.extent, through)
    width, height = (max(round(mm * THUMBNAIL_SIDE / max(extent)), 1) for mm in extent)
    tile = np.zeros((THUMBNAIL_SIDE, THUMBNAIL_SIDE), np.uint8)
    top, left = (THUMBNAIL_SIDE - height) // 2, (THUMBNAIL_SIDE - width) // 2
    grey = Image.fromarray(np.interp(plane, ends, (0, 255)).round().astype(np.uint8))
    small = grey.resize((width, height), Image.Resampling.BILINEAR)
    tile[top : top + height, left : left + width] = np.asarray(small)[::-1]
    return tile
