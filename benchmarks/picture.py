"""Draw the manual's pictures, after its pages have been followed in FOLDER.

python -m benchmarks.picture FOLDER docs/images
"""

import argparse
from pathlib import Path

import nibabel as nib
import numpy as np
from matplotlib.figure import Figure

from ugac_med import Translator
from ugac_med.io.nifti import from_image
from ugac_med.synthesis.phantoms import THICK_MM, head_with_tumour, thick
from ugac_med.volume import Volume

Columns = dict[str, tuple[Volume, str, float]]  # by title: a volume, its colours and their top


def draw_thin(file: Path) -> None:
    scans, tumour = head_with_tumour()
    t1, t2 = thick(scans["t1"], axis=0), thick(scans["t2"], axis=2)
    made = {
        target: Translator.load(None, f"t1+t2_to_{target}", spacing=1).translate_volume(t1, t2)
        for target in ("t1", "flair")
    }
    columns = {
        f"given: T1, {THICK_MM} mm": (t1, "gray", 1.4),
        f"given: T2, {THICK_MM} mm": (t2, "gray", 3.8),
        "made: T1, 1 mm": (made["t1"].volumes["translation"], "gray", 1.4),
        "made: FLAIR, 1 mm": (made["flair"].volumes["translation"], "gray", 2.3),
        "its uncertainty σ": (made["flair"].volumes["uncertainty"], "magma", 0.6),
    }
    draw(columns, np.argwhere(tumour).mean(axis=0) / tumour.shape, file)


def draw_adapted(folder: Path, file: Path) -> None:
    t2, t1 = (
        from_image(nib.load(folder / "demo" / "check" / name / "simulated_101.nii.gz"))
        for name in ("t2", "t1")
    )
    columns = {"given: T2": (t2, "gray", 3.2)}
    for title, model in (("T1, by shipped", None), ("T1, adapted", folder / "site")):
        made = Translator.load(model, "t2_to_t1", spacing=1).translate_volume(t2)
        columns[title] = (made.volumes["translation"], "gray", 1.4)
    draw(columns | {"the true T1": (t1, "gray", 1.4)}, np.array([0.6, 0.5, 0.55]), file)


def draw(columns: Columns, centre: np.ndarray, file: Path) -> None:
    figure = Figure(figsize=(2 * len(columns), 6.2), facecolor="black", layout="constrained")
    for panels, (title, (volume, colours, top)) in zip(
        figure.subplots(3, len(columns)).T, columns.items(), strict=True
    ):
        panels[0].set_title(title, color="white")
        for axis, panel in zip((2, 1, 0), panels, strict=True):
            plane = volume.voxels.take(int(centre[axis] * volume.voxels.shape[axis]), axis).T
            across, up = np.delete(volume.spacing, axis)
            panel.imshow(plane, colours, vmin=0, vmax=top, origin="lower", aspect=up / across)
            panel.axis("off")
    figure.savefig(file, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("images", type=Path)
    given = parser.parse_args()
    draw_thin(given.images / "translation.png")
    draw_adapted(given.folder, given.images / "adapting.png")


if __name__ == "__main__":
    main()
