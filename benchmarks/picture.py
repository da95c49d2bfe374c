"""Draw the README's picture: thick stacks of a generated head, and what is made of them.

python -m benchmarks.picture docs/images/translation.png
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from ugac_med import Translator
from ugac_med.synthesis.phantoms import THICK_MM, head_with_tumour, thick


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    file = parser.parse_args().file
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
    figure = Figure(figsize=(10, 6.6), facecolor="black", layout="constrained")
    centre = np.argwhere(tumour).mean(axis=0) / tumour.shape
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


if __name__ == "__main__":
    main()
