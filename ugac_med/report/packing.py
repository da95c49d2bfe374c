"""A volume as text for static/voxels.js, with every one of its voxels."""

import base64
import zlib
from typing import Any

import numpy as np

from ugac_med.report.ladder import Ladder
from ugac_med.volume import Volume

Packed = dict[str, Any]


def pack(volume: Volume, window: tuple[float, float]) -> Packed:
    """Each voxel's byte as its difference from what its neighbours foretell, deflated.

    The forecast is that of JPEG-LS. A page opened from disk may not fetch a file, nor read the
    pixels of one, so the bytes travel as text in a script.
    """
    voxels = volume.voxels
    ladder = Ladder.over(float(np.nanmin(voxels)), float(np.nanmax(voxels)), window)
    packer = zlib.compressobj(1, strategy=zlib.Z_RLE)
    parts = []
    for plane in voxels.T:
        codes = np.zeros(np.add(plane.shape, 1), np.uint8)
        codes[1:, 1:] = ladder.encode(plane)
        left, above, corner = codes[1:, :-1], codes[:-1, 1:], codes[:-1, :-1]
        between = np.minimum(np.maximum(corner, np.minimum(left, above)), np.maximum(left, above))
        parts.append(packer.compress((codes[1:, 1:] - (left + above - between)).tobytes()))
    return {
        "sides": voxels.shape,
        "to_index": np.linalg.inv(volume.affine)[:3].tolist(),
        "window": window,
        "values": ladder.values,
        "labels": ladder.labels,
        "codes": base64.b64encode(b"".join([*parts, packer.flush()])).decode(),
    }
