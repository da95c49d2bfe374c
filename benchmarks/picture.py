"""Draw the README's picture: the shipped model on a generated head with a tumour.

python -m benchmarks.picture docs/images/translation.png
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from ugac_med import Translator
from ugac_med.simulation.anatomy import generate_head
from ugac_med.simulation.tissues import T
from ugac_med.simulation.volumes import clean_scans
from ugac_med.volume import Volume

TUMOUR_MM = 18


def head_with_tumour() -> tuple[dict[str, Volume], np.ndarray]:
    """Its scans by contrast, and the tumour's mask."""
    tissues = generate_head(7)
    centre = np.quantile(np.argwhere(tissues == T.WHITE), (0.65, 0.6, 0.8), axis=0).diagonal()
    axes = np.indices(tissues.shape, sparse=True)
    squares = sum((axis - middle) ** 2 for axis, middle in zip(axes, centre, strict=True))
    tumour = (squares < TUMOUR_MM**2) & np.isin(tissues, (T.WHITE, T.CORTEX, T.SULCUS))
    tissues[tumour] = T.TUMOUR
    return clean_scans(tissues, ["t1", "t2", "flair"]), tumour.T


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    file = parser.parse_args().file
    scans, tumour = head_with_tumour()
    made = Translator.load().translate_volume(scans["t1"]).volumes
    panels = {
        "T1": (scans["t1"], "gray", 1.4),
        "synthetic T2": (made["translation"], "gray", 3.8),
        "uncertainty σ": (made["uncertainty"], "magma", 1.2),
        "true T2": (scans["t2"], "gray", 3.8),
    }
    figure = Figure(figsize=(9, 3.2), facecolor="black", layout="constrained")
    depth = tumour.sum((0, 1)).argmax()
    for axes, (title, (volume, colours, top)) in zip(
        figure.subplots(1, 4), panels.items(), strict=True
    ):
        axes.imshow(volume.voxels[..., depth].T, colours, vmin=0, vmax=top, origin="lower")
        axes.set_title(title, color="white")
        axes.axis("off")
    figure.savefig(file)


if __name__ == "__main__":
    main()
