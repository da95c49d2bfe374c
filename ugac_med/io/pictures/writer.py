"""Writing a translation as PNG and its maps as float TIFF, with nothing of the input's metadata."""

from pathlib import Path

import imagecodecs
import numpy as np
import tifffile
from PIL.PngImagePlugin import putchunk

from ugac_med.io.atomic import atomic_path
from ugac_med.io.scan import OUTPUT_MARK

PNG_HEADER_BYTES = 33  # the signature and the first chunk
MARK_WITHIN_BYTES = 512


def write_png(samples: np.ndarray, path: Path, description: str) -> None:
    """(H, W) or (H, W, 3), of 8 or 16 bits. Pillow cannot write 16-bit colour."""
    encoded = imagecodecs.png_encode(np.ascontiguousarray(samples))
    with atomic_path(path) as temporary, temporary.open("wb") as file:
        file.write(encoded[:PNG_HEADER_BYTES])
        putchunk(file, b"tEXt", b"Description\0" + description.encode())
        file.write(encoded[PNG_HEADER_BYTES:])


def write_float_tiff(values: np.ndarray, path: Path, description: str) -> None:
    """(H, W). Not compressed, so that any reader opens it."""
    with atomic_path(path) as temporary:
        plane = values.astype(np.float32)
        tifffile.imwrite(temporary, plane, description=description, metadata=None, software=False)


def is_earlier_output(path: Path) -> bool:
    """Both writers put the description, which starts with our mark, before the pixels."""
    try:
        with path.open("rb") as file:
            head = file.read(MARK_WITHIN_BYTES)
    except OSError:
        return False
    return f"{OUTPUT_MARK} ".encode() in head and b": synthetic" in head
