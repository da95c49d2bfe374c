"""Does a lesion survive translation? Darken a ball of white matter in each T1, and look.

python -m benchmarks.lesion T1_FOLDER [--model RUN]
"""

import argparse
from pathlib import Path

import nibabel as nib
import numpy as np
from scipy import ndimage

from ugac_med import Translator
from ugac_med.transforms.head import head_mask, inner_head

DIAMETER_MM = 12
DARKENING = 0.4


def white_matter_ball(image: nib.Nifti1Image) -> np.ndarray:
    """Where a T1 is brightest and most even, away from the scalp and the ends of the scan."""
    voxels, spacing = image.get_fdata(dtype=np.float32), np.array(image.header.get_zooms())
    size = np.ceil(DIAMETER_MM / spacing).astype(int)
    inner = ndimage.minimum_filter(inner_head(head_mask(voxels).T).T, size, mode="constant")
    darkest = ndimage.minimum_filter(ndimage.uniform_filter(voxels, 3), size)
    centre = np.unravel_index(np.argmax(darkest * inner), voxels.shape)
    offsets = (np.indices(voxels.shape).T - centre) * spacing
    return np.linalg.norm(offsets, axis=-1).T <= DIAMETER_MM / 2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model")
    arguments = parser.parse_args()
    translator = Translator.load(arguments.model, "t1_to_t2")
    for path in sorted(arguments.folder.glob("*.nii*")):
        image = nib.as_closest_canonical(nib.load(path))
        ball = white_matter_ball(image)
        darkened = nib.Nifti1Image(image.get_fdata() * (1 - DARKENING * ball), image.affine)
        before, after = (translator.translate(scan).volumes for scan in (image, darkened))
        changes = (
            f"{kind} {after[kind].voxels[ball].mean() / before[kind].voxels[ball].mean() - 1:+.0%}"
            for kind in ("translation", "uncertainty")
        )
        print(path.name, *changes)


if __name__ == "__main__":
    main()
