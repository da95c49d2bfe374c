"""The losses of a round trip, compared from one model, on clean scans and on partly spoilt ones.

    python -m benchmarks.round_trips FOLDER [--model MODEL] [--steps 100] [--seeds 3]

FOLDER is as for `benchmarks.verdict`, and has T1s and T2s. Ten of its people give one scan each to
learn from, and the rest are scored. With one seed, every loss meets the very same patches.
"""

import argparse
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, get_args

import nibabel as nib
import numpy as np
import torch
from scipy import ndimage

from benchmarks.damage import SPIKES, TUMOUR
from benchmarks.seeds import means, table
from benchmarks.verdict import people_in
from ugac_med import Translator
from ugac_med.compute.hardware import Hardware
from ugac_med.compute.ranks import Ranks
from ugac_med.engines.dataset import TrainingData
from ugac_med.engines.exam_step import ExamStep
from ugac_med.engines.trainer import open_loop
from ugac_med.evaluation.accuracy import accuracy, peak_of
from ugac_med.evaluation.measure import Scores, change
from ugac_med.evaluation.pairs import outline
from ugac_med.evaluation.perturbations import PAPER_NOISE, PERTURBATIONS
from ugac_med.io.nifti import from_image, write_nifti
from ugac_med.losses.distribution import GeneralizedGaussian
from ugac_med.synthesis.examples import RoundTrip
from ugac_med.synthesis.network import PLANES
from ugac_med.volume import Volume
from ugac_med.workflows.bundle import Bundle

CONTRASTS = ("t1", "t2")
SCANS_EACH, MOST_SCORED = 5, 6
SPOILS = ((PERTURBATIONS["motion"], 4), (SPIKES, 0.4), (TUMOUR, 25))  # one scan of each contrast
LEVELS = (0.1, 0.2, 0.3)
SLAB, SCORED = 24, torch.tensor([5, 18])  # slices
ALONE = {"recipes::exams::similarity": 0, "recipes::exams::sharpness": 0, "exams::count": 8}


class Probe(NamedTuple):
    """One person in one direction. `planes` has the clean input, and then each noise and level."""

    source: int
    planes: list[torch.Tensor]
    real: np.ndarray
    head: np.ndarray


def read(path: Path) -> Volume:
    return from_image(nib.as_closest_canonical(nib.load(path)))


def probes_of(paths: dict[str, Path], model: str) -> Iterator[Probe]:
    scans = [read(paths[name]) for name in CONTRASTS]
    start = round(ndimage.center_of_mass(scans[0].voxels)[2])
    scans = [Volume(scan.voxels[..., start : start + SLAB].copy(), scan.affine) for scan in scans]
    head = outline(scans[0].voxels.T)[SCORED]
    box = (slice(None), *(slice(max(i.min() - 8, 0), i.max() + 9) for i in head.nonzero()[1:]))
    for source, (scan, real) in enumerate((scans, scans[::-1])):
        direction = f"{CONTRASTS[source]}_to_{CONTRASTS[1 - source]}"
        translator = Translator.load(model, direction, inferer=lambda *_: None)  # keeps the air
        noisy = (PERTURBATIONS[kind](scan, level) for kind in PAPER_NOISE for level in LEVELS)
        planes = [translator.prepare(each).planes(None, SCORED) for each in (scan, *noisy)]
        planes = [each[:, *box].transpose(0, 1).bfloat16() for each in planes]
        truth = real.voxels.T[SCORED][box]
        yield Probe(source, planes, truth / truth[head[box]].mean(), head[box])


@torch.no_grad()
def score(step: ExamStep, probe: Probe) -> Scores:
    def translate(planes: torch.Tensor) -> torch.Tensor:
        before, after = probe.source, len(step.averaged.sources) - probe.source - 1
        planes = torch.nn.functional.pad(planes, (0, 0, 0, 0, before * PLANES, after * PLANES))
        return step.run(step.averaged, planes).cpu().unflatten(1, (-1, 3))[:, 1 - probe.source]

    (clean, *noisy), head = map(translate, probe.planes), probe.head
    image, scale, shape = clean.unbind(1)
    unit, peak = image[head].mean().item(), peak_of(image.numpy(), head)
    errors = GeneralizedGaussian(scale / unit, shape)
    covered = errors.level(image / unit - torch.from_numpy(probe.real))[head] <= 0.9
    found = accuracy(image.numpy() / unit, probe.real, head)
    changes = [change(each[:, 0].numpy() / peak, image.numpy() / peak, head) for each in noisy]
    for name, unchanged in (("mse", 0), ("ssim", 1)):
        curve = np.reshape([each[f"self_{name}"] for each in changes], (-1, len(LEVELS))).mean(0)
        found[f"a{name}"] = float(np.trapezoid([unchanged, *curve], [0, *LEVELS]))
    return found | {"cover90": covered.float().mean().item()}


def write_scans(people: list[dict[str, Path]], folder: Path, spoilt: bool) -> None:
    for number, paths in enumerate(people):
        name, scan = CONTRASTS[number % 2], read(paths[CONTRASTS[number % 2]])
        if spoilt and number // 2 < len(SPOILS):
            spoil, level = SPOILS[number // 2]
            scan = spoil(scan, level, number)
        write_nifti(scan, folder / name / f"{number}.nii")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="shipped")
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--seeds", type=int, default=3)
    given = parser.parse_args()
    people, hardware = people_in(given.folder), Hardware.choose()
    scored = people[2 * SCANS_EACH :][:MOST_SCORED]
    probes = [probe for paths in scored for probe in probes_of(paths, given.model)]
    results = defaultdict(list)
    for scans in ("clean", "spoilt"):
        with tempfile.TemporaryDirectory() as folder:
            write_scans(people[: 2 * SCANS_EACH], Path(folder, "scans"), scans == "spoilt")
            options = {"dataset_dir": Path(folder, "scans"), "output_dir": Path(folder, "run")}
            options |= {"model": given.model, "hold_out": 0, "max_steps": given.steps}
            options["tracking_uri"] = f"sqlite:///{folder}/mlflow.db"
            data = TrainingData(Bundle.shipped("train", options, [], ALONE)["train::settings"])
            with open_loop(data, hardware, Ranks()) as loop:
                if not results:
                    results["the start"].append(means([score(loop.step, p) for p in probes]))
                loop.examples.renew(0, lambda: True)
                for seed in range(given.seeds):
                    batches = [loop.examples.examples.draw(seed, n) for n in range(given.steps)]
                    for loss in get_args(RoundTrip):
                        exams = loop.settings.exams.model_copy(update={"round_trip": loss})
                        own = TrainingData(loop.settings.model_copy(update={"exams": exams}))
                        step = ExamStep(loop.start, own, hardware, Ranks())
                        for number, batch in enumerate(batches):
                            step.start(seed * given.steps + number, number, number / given.steps)
                            step.learn(batch, opened=True)
                        results[f"{scans}, `{loss}`"].append(
                            means([score(step, p) for p in probes])
                        )
                        print(scans, loss, seed, results[f"{scans}, `{loss}`"][-1], flush=True)
    print(table(results, ("psnr", "ssim", "amse", "assim", "cover90")))


if __name__ == "__main__":
    main()
