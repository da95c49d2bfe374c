"""A natural picture, and how the samples of any file become one."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from PIL import ExifTags, Image, ImageOps

from ugac_med.errors import ScanError
from ugac_med.findings import Kind
from ugac_med.volume import Volume

COLOURS = 3
MAX_PIXELS = 25_000_000
LUMA = (0.299, 0.587, 0.114)  # ITU-R 601
TRANSPARENT = Kind(
    "transparent", "warning", "It has transparent parts, which were laid on white."
)()
INKS = Kind("inks", "warning", "Its CMYK inks were turned into RGB without a colour profile.")()


@dataclass(frozen=True, eq=False)
class Picture:
    """`pixels` is (H, W, 3), upright, float32 from 0 to 1. `bits` is the file's depth."""

    pixels: np.ndarray = field(repr=False)
    bits: int
    warnings: tuple[str, ...] = ()

    @classmethod
    def of(
        cls,
        samples: np.ndarray,
        bits: int,
        *,
        orientation: int = 1,
        inks: bool = False,
        alpha: Literal["straight", "premultiplied"] = "straight",
    ) -> "Picture":
        """From (H, W) or (H, W, S) whole numbers: grey, RGB or `inks` (CMYK), and maybe alpha."""
        planes = np.moveaxis(np.atleast_3d(samples).astype(np.float32) / (2**bits - 1), 2, 0)
        values = np.dstack([_upright(plane, orientation) for plane in planes])
        count = 4 if inks else COLOURS if values.shape[2] >= COLOURS else 1
        colours, opacity = values[..., :count], values[..., count:]
        warnings = []
        if inks:
            colours = (1 - colours[..., :COLOURS]) * (1 - colours[..., COLOURS:])
            warnings.append(INKS)
        if (opacity < 1).any():
            colours = (colours * opacity if alpha == "straight" else colours) + (1 - opacity)
            warnings.append(TRANSPARENT)
        pixels = np.broadcast_to(colours, (*colours.shape[:2], COLOURS)).clip(0, 1)
        return cls(pixels, bits, tuple(warnings))

    @property
    def volume(self) -> Volume:
        """(W, H, 3): the colours take the place of a scan's slices."""
        return Volume(self.pixels.swapaxes(0, 1), np.eye(4), self.warnings)


def _upright(plane: np.ndarray, orientation: int) -> np.ndarray:
    """One colour at a time, since Pillow holds no colours of 16 bits."""
    image = Image.fromarray(plane)
    image.getexif()[ExifTags.Base.Orientation] = orientation
    return np.asarray(ImageOps.exif_transpose(image))


def is_grey(pixels: np.ndarray) -> bool:
    """Whether the colours, along the last axis, are equal everywhere."""
    return bool((pixels == pixels[..., :1]).all())


def to_grey(pixels: np.ndarray) -> np.ndarray:
    """The brightness, in each of the colours along the last axis."""
    return (pixels @ np.array(LUMA, np.float32))[..., None].repeat(COLOURS, axis=-1)


def check_size(width: int, height: int) -> None:
    """Before decoding: a small file can unpack to any size."""
    if not 0 < width * height <= MAX_PIXELS:
        raise ScanError(
            f"It has {width} × {height} pixels, and the limit is {MAX_PIXELS // 10**6} million. "
            "Shrink it, or cut it into tiles."
        )
