"""How a model knows a scan that it was trained on, by nothing that names a person."""

import hashlib

import numpy as np

from ugac_med.volume import Volume


def fingerprint(volume: Volume) -> str:
    """Of its sorted values, so that it outlasts a new name, file format or order of the axes."""
    values = np.sort(volume.voxels[volume.voxels != 0].astype(np.float32))
    return hashlib.sha256(values.tobytes()).hexdigest()[:16]
