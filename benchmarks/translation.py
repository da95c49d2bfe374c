"""Translation beside the usual CycleGAN generator, and beside the fastest convolution.

    python -m benchmarks.translation [--input FOLDER] [--device cuda] [--precision float32]

By default the scans are simulated heads. Rounds of all timings alternate, since a machine's speed
drifts, and each figure is a median over the rounds.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import torch
from torch import nn

from benchmarks.baseline import gigaflop, resnet9
from benchmarks.command import ugac_med, write_heads
from ugac_med import Translator
from ugac_med.compute.cores import map_over_cores
from ugac_med.compute.hardware import Hardware
from ugac_med.inferers.fusion import for_inference
from ugac_med.inferers.runner import Runner, with_context
from ugac_med.inferers.slices import SliceInferer
from ugac_med.io.discovery import find_scans
from ugac_med.io.scan import Scan
from ugac_med.store.model_file import Model, locate
from ugac_med.synthesis.network import PLANES

SIDE, SLICES = 256, 78
BASELINE_SLICES = 4  # it does the same work for every slice, so a sample gives its time
# Batch, channels and side: from the sizes of our own layers to those that suit hardware best.
CONVOLUTIONS = ((8, 64, 64), (4, 128, 64), (8, 128, 32), (8, 256, 32), (2, 256, 64))
CONVOLUTION_REPEATS = 8

Timer = Callable[[], float]


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    with torch.no_grad():
        work()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - started


def medians(timers: dict[str, Timer], rounds: int) -> dict[str, float]:
    timings = [{name: timer() for name, timer in timers.items()} for _ in range(rounds)]
    return {name: median(timing[name] for timing in timings) for name in timers}


def convolution_rates(hardware: Hardware) -> dict[str, Timer]:
    """GFLOP a second of bare convolutions, with the cores sharing a batch and with one each."""

    def rate(layer: nn.Module, batch: torch.Tensor, apart: bool) -> float:
        batches = [batch] * CONVOLUTION_REPEATS * (1 + apart * (torch.get_num_threads() - 1))
        with map_over_cores() as over_cores:
            each = over_cores if apart else map
            runs = [seconds(lambda: sum(map(len, each(layer, batches)))) for _ in range(2)]
        return len(batches) * gigaflop(layer, batch) / min(runs)

    rates, on_gpu = {}, hardware.device.type == "cuda"
    for count, width, side in CONVOLUTIONS:
        layer = hardware.place(nn.Conv2d(width, width, 3, padding=1).requires_grad_(False))
        batch = torch.rand(count * (32 if on_gpu else 1), width, side, side)
        batch = batch.to(hardware.device, hardware.dtype, memory_format=torch.channels_last)
        for apart in (False,) if on_gpu else (False, True):
            rates[f"{width} {side} {apart}"] = partial(rate, layer.to(hardware.dtype), batch, apart)
    return rates


def measure_network(model: Model, hardware: Hardware, rounds: int) -> None:
    """Whole slices in, and float32 outputs in the main memory out. No air is skipped."""
    direction = model.directions[0]
    plain = model.network(direction)
    slices = torch.rand(PLANES if model.reads_exams else 1, SLICES, SIDE, SIDE)
    work = gigaflop(plain, with_context(slices, plain, 1.0)[None, :, 0])
    network = for_inference(model.network(direction), hardware)
    infer = partial(Runner(network, SliceInferer(air_level=0), hardware).run, slices, 1.0)
    infer()
    timer = {"network": lambda: median(seconds(infer) for _ in range(3))}
    rates = medians(convolution_rates(hardware) | timer, rounds)
    taken = rates.pop("network")
    ours, limit = SLICES * work / taken, max(rates.values())
    print(
        f"network: {work:.2f} GFLOP a slice, {taken:.3f} s for {SLICES} slices, "
        f"{ours:.0f} GFLOP/s: {ours / limit:.0%} of the best convolution's {limit:.0f}"
    )


def measure_volume(scan: Scan, translator: Translator, rounds: int) -> None:
    translate = partial(translator.translate_volume, scan.read())
    translate()
    taken = median(seconds(translate) for _ in range(rounds))
    print(f"a volume of {scan.shape} in memory, with all its outputs: {taken:.3f} s")


def measure_command(
    source: Path, scans: list[Scan], options: list[str], hardware: Hardware, rounds: int
) -> None:
    baseline = resnet9().to(hardware.device)
    sample = torch.rand(BASELINE_SLICES, 1, 1, SIDE, SIDE, device=hardware.device)
    work = gigaflop(baseline, sample[0])  # which also warms it up
    slices = sum(torch.Size(scan.shape).numel() for scan in scans) / SIDE**2

    def command(*more: str) -> float:
        with tempfile.TemporaryDirectory() as out:
            return ugac_med("translate", source, out, *options, *more).seconds

    timers = {
        "baseline": lambda: seconds(lambda: list(map(baseline, sample))) / len(sample) * slices,
        "command": command,
        "no report": partial(command, "--no-report"),
    }
    taken = medians(timers, rounds)
    print(
        f"baseline: {work:.0f} GFLOP a slice, {taken['baseline']:.1f} s for {slices:.0f} slices\n"
        f"ugac-med translate: {taken['command']:.1f} s for {len(scans)} scans, "
        f"{taken['baseline'] / taken['command']:.1f} × as fast\n"
        f"with --no-report: {taken['no report']:.1f} s"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--input", type=Path, help="T1 scans to use instead of simulated heads")
    parser.add_argument("--model", default="shipped")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    chosen = {name: getattr(arguments, name) for name in ("model", "device", "precision")}
    hardware = Hardware.choose(arguments.device, arguments.precision)
    print(f"{hardware}, {torch.get_num_threads()} threads")
    with tempfile.TemporaryDirectory() as folder:
        source = arguments.input or write_heads(Path(folder), 7, SLICES)
        scans = [found for found in find_scans(source) if isinstance(found, Scan)]
        measure_volume(scans[0], Translator.load(**chosen), arguments.rounds)
        measure_network(Model.load(locate(arguments.model)), hardware, arguments.rounds)
        options = [f"--{name}={value}" for name, value in chosen.items()]
        measure_command(source, scans, options, hardware, arguments.rounds)


if __name__ == "__main__":
    main()
