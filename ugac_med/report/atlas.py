"""A stack as one grey JPEG of its slices, which static/voxels.js unpacks."""

import base64
import io
import math
from dataclasses import dataclass

import numpy as np
from PIL import Image

QUALITY = 70  # lower, and the blocks show as streaks in the other two planes


@dataclass(frozen=True)
class Code:
    """How values become bytes: value = low + (high − low) · (byte / 255) ** power."""

    low: float
    high: float
    power: int = 1

    def encode(self, values: np.ndarray) -> np.ndarray:
        if values.ndim > 2:  # a slice at a time stays in the processor's cache
            return np.stack([self.encode(plane) for plane in values])
        fractions = values - np.float32(self.low)
        fractions /= np.float32(self.high - self.low) or 1
        fractions.clip(0, 1, out=fractions)
        if self.power != 1:
            fractions **= 1 / self.power
        fractions *= 255
        return np.rint(fractions, out=fractions).astype(np.uint8)

    def decode(self, codes: np.ndarray) -> np.ndarray:
        return self.low + (self.high - self.low) * (codes / 255) ** self.power


def tiled(stack: np.ndarray) -> Image.Image:
    """Slices in reading order, in a near square: browsers limit the side of an image."""
    depth, height, width = stack.shape
    columns = math.ceil(math.sqrt(depth))
    padded = np.pad(stack, ((0, -depth % columns), (0, 0), (0, 0)))
    rows = padded.reshape(-1, columns, height, width).swapaxes(1, 2)
    return Image.fromarray(rows.reshape(-1, columns * width))


def data_url(atlas: Image.Image) -> str:
    """A page opened from disk may read the pixels of a data URL, but not those of a file."""
    packed = io.BytesIO()
    atlas.save(packed, "JPEG", quality=QUALITY, optimize=True)
    return "data:image/jpeg;base64," + base64.b64encode(packed.getvalue()).decode()
