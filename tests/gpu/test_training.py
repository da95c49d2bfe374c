import subprocess
import sys

import pytest
import torch
from torch.utils._pytree import tree_map_only

from tests.runs import CONFIGS, SMALL, bundle_command, ugac_med, write_heads
from tests.training.parts import step_and_examples
from ugac_med import Translator
from ugac_med.data.simulation import simulate_head
from ugac_med.engines.checkpoint import Checkpoint
from ugac_med.engines.cycle import CycleStep
from ugac_med.evaluation.measure import scores
from ugac_med.evaluation.pairs import Pair
from ugac_med.store.model_file import Model

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


def test_a_step_agrees_with_the_cpu(tmp_path):
    # The two devices draw different random numbers.
    plain = {"augmentation::transforms": [], "generator::dropout": 0.0}
    plain |= {"recipes::anchored::cycle_noise": 0}
    on_cpu, examples = step_and_examples(tmp_path, device="cpu", precision="float32", **plain)
    on_gpu, _ = step_and_examples(tmp_path, device="cuda", **plain)
    batch = examples.draw()
    ours = on_gpu.learn(tree_map_only(torch.Tensor, torch.Tensor.cuda, batch), opened=True)
    for name, value in on_cpu.learn(batch, opened=True).items():
        assert ours[name].item() == pytest.approx(value.item(), rel=0.05, abs=0.005), name


def test_a_graph_replays_a_step(tmp_path):
    """A recording fails on anything that waits for the GPU."""
    step, examples = step_and_examples(tmp_path, device="cuda", **{"optimizer::capturable": True})
    step.start(50, 50, 0.1)
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            step.learn(examples.draw(), opened=True)
    torch.cuda.synchronize()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        figures = step.learn(examples.draw(), opened=True)
    losses = []
    for number in range(50, 150):
        step.start(number, number, 0.1)
        graph.replay()
        losses.append(figures["t1_to_t2/anchor"].item())
    assert len(set(losses)) > 90
    assert sum(losses[-10:]) < sum(losses[:10])


def test_a_run_moves_between_the_devices(heads, tracking_uri, tmp_path, monkeypatch):
    options = SMALL | {"dataset_dir": heads, "tracking_uri": tracking_uri, "output_dir": tmp_path}
    options |= {"max_steps": 30, "checkpoint_seconds": 0}
    real_step = CycleStep.start

    def stopping(self, seed, number, progress):
        if number == stop_at:
            raise KeyboardInterrupt
        return real_step(self, seed, number, progress)

    monkeypatch.setattr(CycleStep, "start", stopping)
    for device, stop_at, status in (("cuda", 10, 130), ("cpu", 20, 130), ("cuda", 30, 0)):
        assert ugac_med("train", **options, device=device) == status
        assert Checkpoint.load(tmp_path).step == stop_at


def test_a_short_training_beats_a_copy_on_the_cpu(tracking_uri, tmp_path):
    places = {"tracking_uri": tracking_uri, "output_dir": tmp_path}
    assert ugac_med("train", config_file=CONFIGS / "gpu.json", max_steps=800, **places) == 0
    pair = Pair.of(simulate_head(50, "t1"), simulate_head(50, "t2"))
    result = Translator.load(tmp_path, device="cpu").translate_volume(pair.source)
    ours, copy = scores(pair, result.volumes), scores(pair, {"translation": pair.source})
    assert ours["psnr"] > copy["psnr"] + 3


def test_the_shipped_model_adapts(tracking_uri, tmp_path):
    pairs = write_heads(tmp_path / "pairs", t1=range(3), t2=range(3))
    options = {"pairs_dir": pairs, "tracking_uri": tracking_uri, "output_dir": tmp_path / "run"}
    assert ugac_med("train", model="shipped", max_steps=100, device="cuda", **options) == 0
    found = Model.load(tmp_path / "run" / "model.pt").training["comparison"]["t1_to_t2"]
    assert found["after"]["psnr"] > found["before"]["psnr"] + 1


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two CUDA GPUs")
def test_two_ranks_train_one_model(heads, tracking_uri, tmp_path):
    options = {"dataset_dir": heads, "tracking_uri": tracking_uri, "output_dir": tmp_path}
    _, *module = bundle_command("training", **options, recipe="exams", max_steps=20, device="cuda")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc_per_node=2"]
    done = subprocess.run([*torchrun, *module], capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    assert "in 2 ranks" in done.stdout + done.stderr
    assert Model.load(tmp_path / "model.pt").training["steps"] == 20
