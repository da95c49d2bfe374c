"""A scan's volumes, made small enough for a page."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from PIL import Image

from ugac_med.report import grid, measures
from ugac_med.report.atlas import Code, data_url, tiled
from ugac_med.volume import Volume

KINDS = ("source", "translation", "uncertainty", "scale", "shape")
THUMBNAIL_KINDS = KINDS[:3]
THUMBNAIL_SIDE = 112
MAX_BYTES = 1_900_000  # of a scan's voxels, which leaves room for its thumbnail within 2 MB
MAX_VOXELS = 5_200_000
SMALL_VOXELS = 500_000  # a volume of this size is never made coarse
COARSE_KINDS = ("scale", "shape")  # smooth, and seen on demand: they get an eighth of the voxels
MEASURED_VOXELS = (40_000, 250_000)  # the least and the most; between them, an eighth of a scan
HEADROOM = 1.5  # the batch's range is not known yet, and may be wider than this scan's


@dataclass(frozen=True)
class Layer:
    """One kind of volume. `usual` is its 1st and 99th percentile in the head, as is `mean`."""

    code: Code
    usual: tuple[float, float]
    mean: float


@dataclass(frozen=True)
class Preview:
    """`voxels` is the JSON that the viewer loads; `tiles` has a square of codes for some kinds."""

    layers: dict[str, Layer]
    voxels: dict[str, Any]
    tiles: Image.Image


def make_preview(volumes: Mapping[str, Volume]) -> Preview:
    """From a translation, and whichever other KINDS there are, all on one grid."""
    frame = grid.Frame.of(volumes["translation"])
    native = grid.to_stack(volumes["translation"]).shape
    shape = grid.fitted(native, frame, MAX_VOXELS)
    stacks = {kind: _stack(kind, volumes[kind], shape, frame) for kind in KINDS if kind in volumes}
    measured = grid.fitted(shape, frame, np.clip(math.prod(shape) / 8, *MEASURED_VOXELS))
    samples = {kind: _sampled(stack, measured) for kind, stack in stacks.items()}
    head = measures.head_outline(samples["translation"])
    layers = {kind: _layer(kind, sample, head) for kind, sample in samples.items()}
    centre = measures.centre_of(head)
    sigma = samples.get("uncertainty")
    voxels = {
        **asdict(frame),
        "native": native[::-1],
        "centre": centre,
        "region": None if sigma is None else measures.most_uncertain_region(sigma, head, frame),
        "layers": _packed(stacks, layers, frame),
    }
    tiles = [
        _tile(stacks[kind][int(centre[2] * shape[0])], layers[kind].code, frame)
        for kind in THUMBNAIL_KINDS
        if kind in stacks
    ]
    return Preview(layers, voxels, Image.fromarray(np.hstack(tiles)))


def _stack(kind: str, volume: Volume, shape: tuple[int, ...], frame: grid.Frame) -> np.ndarray:
    if kind not in COARSE_KINDS:
        return grid.resized(grid.to_stack(volume), shape)
    coarse = grid.fitted(shape, frame, max(math.prod(shape) / 8, SMALL_VOXELS))
    return _sampled(grid.to_stack(volume), coarse)


def _sampled(stack: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The nearest voxels: averaging would narrow the percentiles."""
    sides = zip(stack.shape, shape, strict=True)
    return stack[np.ix_(*(((np.arange(new) + 0.5) * old / new).astype(int) for old, new in sides))]


def _layer(kind: str, sample: np.ndarray, head: np.ndarray) -> Layer:
    inside = sample[head]
    low, high = np.quantile(inside, [0.01, 0.99]).tolist()
    least, most = float(sample.min()), float(sample.max())
    if kind == "shape":
        code = Code(least, most)
    elif kind in ("uncertainty", "scale"):
        code = Code(0.0, min(HEADROOM * most, 16 * high), power=2)  # fine steps among low values
    else:
        air = min(float(np.quantile(sample, 0.01)), low)
        headroom = HEADROOM if kind == "translation" else 1
        code = Code(air, air + headroom * (high - air) if high > air else most)
    return Layer(code, (low, high), float(inside.mean(dtype=np.float64)))


def _packed(
    stacks: dict[str, np.ndarray], layers: dict[str, Layer], frame: grid.Frame
) -> dict[str, Any]:
    """Each kind as an atlas, with fewer voxels if that is what it takes for all to fit."""
    while True:
        packed = {
            kind: {
                **asdict(layers[kind].code),
                "sides": stack.shape[::-1],
                "atlas": data_url(tiled(layers[kind].code.encode(stack))),
            }
            for kind, stack in stacks.items()
        }
        excess = sum(len(layer["atlas"]) for layer in packed.values()) / MAX_BYTES
        if excess <= 1:
            return packed
        stacks = {
            kind: grid.resized(stack, grid.fitted(stack.shape, frame, 0.85 * stack.size / excess))
            for kind, stack in stacks.items()
        }


def _tile(plane: np.ndarray, code: Code, frame: grid.Frame) -> np.ndarray:
    """An axial slice in true proportion, with the front at the top, in the middle of a square."""
    pixels_per_mm = THUMBNAIL_SIDE / max(frame.extent[:2])
    width, height = (max(round(mm * pixels_per_mm), 1) for mm in frame.extent[:2])
    tile = np.zeros((THUMBNAIL_SIDE, THUMBNAIL_SIDE), np.uint8)
    top, left = (THUMBNAIL_SIDE - height) // 2, (THUMBNAIL_SIDE - width) // 2
    small = Image.fromarray(code.encode(plane)).resize((width, height), Image.Resampling.BILINEAR)
    tile[top : top + height, left : left + width] = np.asarray(small)[::-1]
    return tile
