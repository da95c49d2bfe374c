"""How fast is the simulation, and how near are its tissues to those of real scans?

python -m benchmarks.simulation [--corpus CORPUS]

Real and simulated pairs are measured by one rule, which picks tissues by their T1 and T2 alone. So
its figures hold partial volumes, and are not the pure values of ugac_med/simulation/tissues.py.
"""

import argparse
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

import nibabel as nib
import numpy as np
import torch

from ugac_med.data.alignment import find_motion, onto
from ugac_med.io.nifti import from_image
from ugac_med.simulation.heads import SimulatedHeads
from ugac_med.simulation.label_maps import BRAIN_TOP, read_label_maps
from ugac_med.simulation.painting import PaintedLesions
from ugac_med.simulation.volumes import clean_scans
from ugac_med.transforms.head import head_mask, inner_head

CPU = torch.device("cpu")
CONTRASTS, CONTEXT = ("t1", "t2", "flair"), (-3, 0, 3)
Scans = dict[str, np.ndarray]  # (X, Y, Z) on one grid, by contrast


def milliseconds(call: Callable[[], object]) -> float:
    times = []
    for _ in range(40):
        started = time.process_time()
        call()
        times.append(time.process_time() - started)
    return 1000 * float(np.median(times))


def speed() -> None:
    torch.set_num_threads(1)
    heads, painter = SimulatedHeads(), PaintedLesions()
    started = time.process_time()
    heads.prepare(0.9375, CPU)
    print(f"a generated head: {(time.process_time() - started) / heads.generated_heads:.1f} s")
    for contrasts, context in ((CONTRASTS[:2], (0,)), (CONTRASTS, CONTEXT)):
        cost = milliseconds(lambda c=contrasts, k=context: heads.draw(16, 96, k, c))
        print(f"16 patches of 96 × 96, {contrasts} at {context} mm: {cost:.0f} ms")
    painter.prepare(CONTRASTS, 0.9375, CPU)
    inputs, targets, _ = heads.draw(16, 96, CONTEXT, CONTRASTS)
    t1 = torch.zeros(16, 1, dtype=torch.long)
    cost = milliseconds(lambda: painter(inputs[:, :1], t1, targets[:, 1:2], t1 + 1, CONTEXT))
    print(f"painting them, one input and one target: {cost:.0f} ms")


def real_pairs(corpus: Path, prefix: str) -> Iterator[Scans]:
    for path in sorted((corpus / "pairs/t1").glob(f"{prefix}*")):
        paths = {name: corpus / "pairs" / name / path.name for name in CONTRASTS}
        if paths["t2"].exists():
            scans = {n: from_image(nib.load(p)) for n, p in paths.items() if p.exists()}
            grid = scans["t1"]
            yield {
                name: scan.voxels
                if np.allclose(scan.affine, grid.affine)
                else np.nan_to_num(onto(scan, grid, find_motion(scan, grid)))
                for name, scan in scans.items()
            }


def simulated_pairs(corpus: Path) -> Iterator[Scans]:
    """The targets' contrasts, in a slab like IXI's."""
    slab = slice(BRAIN_TOP[0] - 120, BRAIN_TOP[0] - 25)
    for seed, tissues in enumerate(read_label_maps(corpus / "label_maps")):
        scans = clean_scans(tissues, CONTRASTS, seed)
        yield {name: scan.voxels[..., slab] for name, scan in scans.items()}


def tissue_figures(scans: Scans) -> dict[tuple[str, str], float]:
    """White matter in multiples of the head's mean, and the other tissues against it."""
    t1, t2 = scans["t1"], scans["t2"]
    head = head_mask(t1) & (t2 > 0)
    brain = inner_head(head.T).T.copy()
    rim = head & ~brain
    brain[..., : brain.shape[2] * 2 // 5] = False  # above the eyes
    ratio = t1 / np.maximum(t2, 1e-6)  # free of the shading that the two share
    total = t1 / t1[head].mean() + t2 / t2[head].mean()

    def between(values: np.ndarray, region: np.ndarray, low: float, high: float) -> np.ndarray:
        least, most = np.quantile(values[region], [low, high])
        return region & (values >= least) & (values <= most)

    tissues = {
        "white": between(ratio, brain, 0.7, 0.95),
        "grey": between(ratio, brain, 0.25, 0.4),
        "fluid": between(ratio, brain, 0, 0.02),
        "fat": between(t1, rim, 0.93, 1),
        "bone": between(total, rim, 0.05, 0.2),
        "muscle": between(ratio, between(t1, rim, 0.4, 0.8), 0.6, 0.95),
    }
    figures = {}
    for name, scan in scans.items():
        white = np.median(scan[tissues["white"]])
        figures |= {(name, t): np.median(scan[mask]) / white for t, mask in tissues.items()}
        figures[name, "white"] = white / scan[head].mean()
    return figures


def tissues(corpus: Path) -> None:
    print("scans contrast white grey fluid fat bone muscle")
    for source, pairs in {
        "IXI": real_pairs(corpus, "IXI"),
        "sclerosis": real_pairs(corpus, "mslong"),
        "simulated": simulated_pairs(corpus),
    }.items():
        rows: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
        for scans in pairs:
            for (contrast, tissue), value in tissue_figures(scans).items():
                rows[contrast][tissue].append(value)
        for contrast, row in rows.items():
            print(source, contrast, *(f"{np.median(values):.2f}" for values in row.values()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", type=Path, help="compare tissues instead of timing")
    corpus = parser.parse_args().corpus
    if corpus:
        tissues(corpus)
    else:
        speed()


if __name__ == "__main__":
    main()
