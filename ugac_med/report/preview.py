"""What a page shows of one synthetic scan: its maps, and the person's real scans."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from PIL import Image

from ugac_med.report import comparison, grid, measures
from ugac_med.report.packing import Packed, pack
from ugac_med.volume import Volume

OUTPUT_KINDS = ("translation", "uncertainty", "scale", "shape")
# From left to right. The first three may be several: the model's inputs, the exam's other real
# scans, and its other synthetic ones. "real" is the person's own scan of the target.
FAMILIES = ("source", "beside", "sibling", "translation", "real", "error", *OUTPUT_KINDS[1:])
THUMBNAIL_KINDS = ("source", "translation", "uncertainty")
THUMBNAIL_SIDE = 112
SLIVER = 3  # a scan that is so many times as high as it is wide or long
HEADROOM = 2  # of a thumbnail: the batch's range is not known yet, and may be wider than the scan's
ERROR_WINDOW = (-4.0, 4.0)  # in σ


@dataclass(frozen=True)
class Layer:
    """One kind of volume.

    Attributes:
        window: from the air, or for β its 1st percentile in the head, to the 99th in the head.
        mean: in the head.
        motion: (4, 4), from the outputs' world to its own. None if it could not be aligned.
        exact: False for a mere picture, which gives no numbers.
        rescaled: whether it is a real scan in the translation's units.
    """

    window: tuple[float, float]
    mean: float
    motion: list[list[float]] | None
    exact: bool = True
    rescaled: bool = False

    def tile_range(self, kind: str) -> tuple[float, float]:
        """What the bytes 0 and 255 of its thumbnail stand for."""
        low, high = self.window
        return low, low + ((high - low) * (1 if kind == "source" else HEADROOM) or 1)


@dataclass(frozen=True)
class Preview:
    """The viewer loads `view` and each of `packed`. `tiles` is a row of THUMBNAIL_KINDS."""

    layers: dict[str, Layer]
    view: dict[str, Any]
    packed: dict[str, Packed]
    tiles: Image.Image


def numbered(family: str, number: int) -> str:
    """
    >>> numbered("source", 1), numbered("source", 2)
    ('source', 'source2')
    """
    return family if number == 1 else f"{family}{number}"


def shown_kinds(kinds: Iterable[str]) -> list[str]:
    """Those that a report shows, from left to right."""
    kinds = sorted(set(kinds), key=lambda kind: (len(kind), kind))
    return [kind for family in FAMILIES for kind in kinds if re.fullmatch(rf"{family}\d*", kind)]


def make_preview(
    volumes: Mapping[str, Volume], *, truth: str = "real", calibrated: bool = False
) -> Preview:
    """The view has the outputs' grid. Each real scan keeps its own, and is registered.

    `truth` is the kind that would be a real scan of the target. It may be an input.
    """
    volumes = {kind: volumes[kind] for kind in shown_kinds(volumes)}
    motions: dict[str, np.ndarray | None] = {
        kind: np.eye(4)
        if kind in (*OUTPUT_KINDS, "source")
        else comparison.motion_between(volume, volumes["source"])
        for kind, volume in volumes.items()
    }
    rescaled = None
    if (motion := motions.get(truth)) is not None and "translation" in volumes:
        made = volumes["translation"], volumes.get("uncertainty")
        rescaled, error = comparison.compared(volumes[truth], motion, *made, calibrated=calibrated)
        volumes |= {truth: rescaled} | ({"error": error} if error else {})
        motions["error"] = motion

    like = next(volumes[kind] for kind in (*OUTPUT_KINDS, "source") if kind in volumes)
    frame = grid.Frame.of(like)
    head = measures.head_outline(grid.to_stack(like))  # so the figures need no input
    centre, region = measures.centre_of(head), None
    if sigma := volumes.get("uncertainty"):
        region = measures.most_uncertain_region(grid.to_stack(sigma), head, frame.spacing)
    layers = {kind: _layer(kind, volume, head, motions[kind]) for kind, volume in volumes.items()}
    if rescaled:
        layers[truth] = replace(layers[truth], rescaled=True)
    tiles = [
        _tile(volumes[kind], centre, layers[kind].tile_range(kind), frame)
        if kind in volumes
        else np.zeros((THUMBNAIL_SIDE, THUMBNAIL_SIDE), np.uint8)
        for kind in THUMBNAIL_KINDS
    ]
    return Preview(
        layers,
        {**asdict(frame), "centre": centre, "region": region},
        {kind: pack(volume, layers[kind].window) for kind, volume in volumes.items()},
        Image.fromarray(np.hstack(tiles)),
    )


def _layer(kind: str, volume: Volume, head: np.ndarray, motion: np.ndarray | None) -> Layer:
    moved = None if motion is None else motion.tolist()
    if kind == "error":
        return Layer(ERROR_WINDOW, 0.0, moved)
    stack = measures.thinned(grid.to_stack(volume))
    inside = stack[measures.thinned(head) if kind in OUTPUT_KINDS else measures.head_outline(stack)]
    low, high = np.quantile(measures.sample_of(inside), [0.01, 0.99]).tolist()
    if kind in ("uncertainty", "scale"):
        low = 0.0
    elif kind != "shape":
        low = min(low, float(np.quantile(measures.sample_of(stack), 0.01)))
    return Layer((low, high), float(inside.mean(dtype=np.float64)), moved)


def _tile(
    volume: Volume, centre: list[int], ends: tuple[float, float], frame: grid.Frame
) -> np.ndarray:
    """A slice in true proportion, in the middle of a square. It is axial, unless that is thin."""
    through = int(np.argmin(frame.extent / (1, 1, SLIVER)))
    axes, side = np.delete(np.arange(3), through), 2 * THUMBNAIL_SIDE
    steps = frame.extent[axes].max() / side / np.take(frame.spacing, axes)
    to_frame = np.zeros((4, 4))
    to_frame[axes, (0, 1)] = steps
    to_frame[axes, 3] = (np.take(frame.sides, axes) - 1 - steps * (side - 1)) / 2
    to_frame[(through, 3), 3] = centre[through], 1
    plane = grid.sampled(
        volume, np.vstack([frame.to_world, [0, 0, 0, 1]]) @ to_frame, (side, side, 1)
    )
    grey = np.nan_to_num(np.interp(plane[:, ::-1, 0].T, ends, (0, 255)))
    return np.asarray(Image.fromarray(grey.round().astype(np.uint8)).reduce(2))
