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
from ugac_med.compute.hardware import Hardware
from ugac_med.compute.ranks import Ranks
from ugac_med.engines.dataset import TrainingData
from ugac_med.engines.loop import Loop
from ugac_med.engines.trainer import open_loop
from ugac_med.workflows.bundle import Bundle

STEPS_TIMED, ROUNDS, SCANS = 10, 5, 4


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scans", type=Path, help="holds t1/ and t2/ (default: simulated heads)")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--config_file", type=Path, action="append", default=[])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        chosen = {"device": arguments.device, "precision": arguments.precision}
        places = {"dataset_dir": arguments.scans, "output_dir": Path(folder, "run")}
        places["tracking_uri"] = f"sqlite:///{folder}/mlflow.db"
        bundle = Bundle.shipped("train", chosen | places, arguments.config_file)
        data = TrainingData(bundle["train::settings"])
        for found in data.sources.training.values():
            del found[SCANS:]
        with open_loop(data, Hardware.choose(**chosen), Ranks()) as loop:
            measure(loop)


def measure(loop: Loop) -> None:
    hardware, examples = loop.step.hardware, loop.examples
    for kind in ("affine", "deformable"):
        started = time.perf_counter()
        examples.renew(0.9, lambda: True)
        each = (time.perf_counter() - started) / len(loop.state.anchors)
        print(f"{kind} registration: {each:.2f} s a pair")
    loop.step.start(seed=0, number=1000, progress=0.9)

    def step() -> None:
        loop.step.learn(examples.draw(), opened=True)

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
