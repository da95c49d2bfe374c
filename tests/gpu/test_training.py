import pytest
import torch

from tests.runs import CONFIGS, SMALL, ugac_med
from ugac_med import Translator
from ugac_med.compute.ranks import Ranks
from ugac_med.data.patches import Patches
from ugac_med.data.simulation import simulate_head
from ugac_med.engines.checkpoint import Checkpoint
from ugac_med.engines.learner import Learner
from ugac_med.evaluation.measure import scores
from ugac_med.evaluation.pairs import Pair
from ugac_med.workflows.bundle import Bundle
from ugac_med.workflows.training_setup import Options, make_learner

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


def learner_on(device, **overrides):
    bundle = Bundle.shipped("train", {"device": device}, overrides=overrides)
    return make_learner(bundle, bundle.options(Options), Ranks())


def step(learner):
    patches = torch.rand(2, 2, 4, 1, 64, 64, generator=torch.Generator().manual_seed(0))
    batch = [Patches(*map(learner.objective.hardware.send, domain)) for domain in patches]
    return learner.step(batch, number=100, progress=0.9)


def test_a_step_agrees_with_the_cpu():
    # The two devices draw different random numbers.
    plain = {"augmentation::transforms": [], "generator::dropout": 0.0}
    plain |= {"recipes::anchored::cycle_noise": 0}
    on_cpu = step(learner_on("cpu", precision="float32", **plain))
    for ours, expected in zip(step(learner_on("cuda", **plain)), on_cpu, strict=True):
        for name, value in expected.items():
            assert ours[name].item() == pytest.approx(value.item(), rel=0.05, abs=0.005), name


def test_a_step_never_waits_for_the_gpu():
    learner = learner_on("cuda")
    step(learner)
    torch.cuda.set_sync_debug_mode("error")
    try:
        figures = step(learner)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert all(value.is_cuda and value.isfinite() for value in figures[0].values())


def test_a_run_moves_between_the_devices(heads, tracking_uri, tmp_path, monkeypatch):
    options = SMALL | {"dataset_dir": heads, "tracking_uri": tracking_uri, "output_dir": tmp_path}
    options |= {"max_steps": 30, "checkpoint_seconds": 0}
    real_step = Learner.step

    def stopping(self, batch, number, progress):
        if number == stop_at:
            raise KeyboardInterrupt
        return real_step(self, batch, number, progress)

    monkeypatch.setattr(Learner, "step", stopping)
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
