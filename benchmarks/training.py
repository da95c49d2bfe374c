"""A step of the shipped model's recipe, beside the fastest convolution of the same run.

python -m benchmarks.training [--device cuda] [--config_file OVERLAY]
"""

import argparse
import tempfile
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

STEPS_TIMED, ROUNDS, SCANS = 10, 3, 4
WARM_UP = 65  # steps, until patches serve as often as they will


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--config_file", type=Path, action="append", default=[])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        chosen = {"device": arguments.device, "precision": arguments.precision}
        options = {"recipe": "exams", "output_dir": Path(folder, "run")}
        options["tracking_uri"] = f"sqlite:///{folder}/mlflow.db"
        bundle = Bundle.shipped("train", chosen | options, arguments.config_file)
        data = TrainingData(bundle["train::settings"])
        for found in data.sources.training.values():
            del found[SCANS:]
        with open_loop(data, Hardware.choose(**chosen), Ranks()) as loop:
            measure(loop)


def measure(loop: Loop) -> None:
    hardware, examples = loop.step.hardware, loop.examples
    examples.renew(0.9, lambda: True)
    loop.step.start(seed=0, number=1000, progress=0.9)

    def step() -> None:
        loop.state.step += 1  # so that it pays for new patches
        loop.step.learn(examples.draw(), opened=True)

    for _ in range(WARM_UP):
        step()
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
