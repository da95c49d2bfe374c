"""False lesions in healthy people, and how much a crop changes the rest of a translation.

python -m benchmarks.any_head PAIRS [--model RUN]

PAIRS holds t1/ and t2/, with each healthy person's two scans on one grid and under one name.
"""

import argparse
from pathlib import Path

import nibabel as nib
import numpy as np
from scipy import ndimage

from ugac_med import Translator
from ugac_med.transforms.head import head_mask, inner_head
from ugac_med.transforms.white_matter import white_matter_level

NORMAL, LESION = 1.3, 1.7  # in a T2, against white matter
LEAST_ML = 0.03
CROP = np.s_[:, 45:, :]  # with a third of the slices, it takes the back of the head


def false_lesions_ml(
    made: np.ndarray, real: np.ndarray, brain: np.ndarray, spacing: np.ndarray
) -> float:
    """Bright spots where the real T2 has normal tissue, at least 2 mm from anything bright."""
    head = head_mask(real)
    real = real / white_matter_level(real, head, np.diag([*spacing, 1]))
    normal = brain & (real > 0.7) & (real < NORMAL)
    normal &= ndimage.distance_transform_edt(real < LESION, spacing) > 2
    spots, _ = ndimage.label(normal & (made > LESION * np.median(made[normal] / real[normal])))
    sizes = np.bincount(spots.ravel())[1:] * spacing.prod() / 1000
    return float(sizes[sizes >= LEAST_ML].sum())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs", type=Path)
    parser.add_argument("--model")
    arguments = parser.parse_args()
    translator = Translator.load(arguments.model, "t1_to_t2")
    for path in sorted(arguments.pairs.glob("t1/*.nii*")):
        t1, t2 = (
            nib.as_closest_canonical(nib.load(arguments.pairs / name / path.name))
            for name in ("t1", "t2")
        )
        part = (*CROP[:2], slice(t1.shape[2] // 3, None))
        whole, cropped = (
            translator.translate(scan).volumes["translation"].voxels
            for scan in (t1, t1.slicer[part])
        )
        brain = inner_head(head_mask(t1.get_fdata(dtype=np.float32)).T).T
        real, spacing = t2.get_fdata(dtype=np.float32), np.array(t1.header.get_zooms())
        change = np.abs(cropped - whole[part])[brain[part]].mean() / whole[part][brain[part]].mean()
        false = false_lesions_ml(whole, real, brain, spacing)
        print(f"{path.name}: {false:.2f} mL of false lesions. A crop changes it by {change:.1%}")


if __name__ == "__main__":
    main()
