"""A training step and the registration, beside the fastest convolution of the same run.

python -m benchmarks.training [--device cuda] [--scans DIR] [--config_file OVERLAY]
"""

import argparse
import tempfile
import time
from functools import partial
from pathlib import Path

import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.translation import convolution_rates, medians, seconds
from ugac_med.compute.ranks import Ranks
from ugac_med.data.cache import Cache
from ugac_med.data.cohort import load_cohort
from ugac_med.data.patches import Patches
from ugac_med.data.sources import find_sources, simulated_sources
from ugac_med.data.spec import folder_spec
from ugac_med.inferers.slices import SliceInferer
from ugac_med.targets.anchors import Anchors
from ugac_med.transforms.preprocessing import Preprocessing
from ugac_med.workflows.bundle import Bundle
from ugac_med.workflows.training_setup import Options, make_learner

STEPS_TIMED, ROUNDS = 20, 5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scans", type=Path, help="holds t1/ and t2/ (default: simulated heads)")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--config_file", type=Path, action="append", default=[])
    arguments = parser.parse_args()
    chosen = {"device": arguments.device, "precision": arguments.precision}
    bundle = Bundle.shipped("train", chosen, arguments.config_file)
    learner = make_learner(bundle, bundle.options(Options), Ranks())
    hardware = learner.objective.hardware
    sources = simulated_sources()
    if arguments.scans:
        sources = find_sources(folder_spec(arguments.scans, ["t1", "t2"]))
    sources.training = {domain: found[:4] for domain, found in sources.training.items()}
    transforms = dict.fromkeys(sources.training, Preprocessing(bundle["preprocessing"]))

    def translate(domain: int, slices: torch.Tensor, which: torch.Tensor) -> torch.Tensor:
        return SliceInferer()(slices, learner.averaged[domain], hardware, which)[:, 0]

    with tempfile.TemporaryDirectory() as folder:
        cohort = load_cohort(sources, transforms, Cache(Path(folder, "scans"), 1e9), Ranks())
        cache = Cache(Path(folder, "anchors"), 1e9)
        anchors = Anchors(cohort, bundle["registration"], cache, 0, Ranks())
        for number, kind in ((1, "deformable"), (0, "affine")):
            started = time.perf_counter()
            rounds = anchors.register(number, translate, lambda: True)
            print(
                f"{kind} registration: {(time.perf_counter() - started) / len(rounds):.2f} s a pair"
            )
        examples = anchors.examples(rounds)
    patches, reach = bundle["patches"], 2 * learner.generators[0].neighbours

    def step() -> None:
        batch = [Patches(*map(hardware.send, patches(each, reach))) for each in examples]
        learner.step(batch, number=100, progress=0.9)

    with FlopCounterMode(display=False) as counter:
        step()
    work = counter.get_total_flops()

    @torch.enable_grad()
    def steps() -> None:
        for _ in range(STEPS_TIMED):
            step()

    timings = medians({"steps": partial(seconds, steps), **convolution_rates(hardware)}, ROUNDS)
    duration = timings.pop("steps") / STEPS_TIMED
    limit = 1e9 * max(timings.values())
    print(f"{hardware}, {torch.get_num_threads()} threads: the limit is {limit / 1e9:.0f} GFLOP/s")
    print(
        f"a step with every loss: {work / 1e9:.1f} GFLOP, {1 / duration:.1f} a second, "
        f"{work / duration / limit:.0%} of the limit"
    )


if __name__ == "__main__":
    main()
