"""Translation on a real GPU."""

import json

import nibabel as nib
import numpy as np
import pytest
import torch

from tests.data.builders import simulated
from tests.runs import ugac_med
from ugac_med import Translator
from ugac_med.compute.hardware import Hardware
from ugac_med.inferers.fusion import for_inference
from ugac_med.inferers.runner import Runner
from ugac_med.inferers.slices import SliceInferer
from ugac_med.store.model_file import SHIPPED, Model

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")


@pytest.fixture
def gpu():
    return Hardware.choose("cuda")


@pytest.fixture
def network(gpu):
    return Runner(for_inference(Model.load(SHIPPED).network("t1_to_t2"), gpu), SliceInferer(), gpu)


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 0.005), ("auto", 0.03)])
def test_it_agrees_with_the_cpu(precision, tolerance):
    head = simulated(0, "t1")
    expected = Translator.load(device="cpu", precision="float32").translate_volume(head)
    made = Translator.load(device="cuda", precision=precision).translate_volume(head)
    for kind, volume in expected.volumes.items():
        difference = np.abs(made.volumes[kind].voxels - volume.voxels).mean()
        assert difference < tolerance * volume.voxels.mean(), kind


def test_no_copy_or_read_waits_for_the_gpu(gpu, network):
    slices = torch.zeros(70, 96, 96)
    slices[20:60, 30:60, 30:60] = 1
    inferer = SliceInferer(8)
    expected = inferer(slices[None, None], network)[0]
    assert expected.is_pinned()
    torch.cuda.set_sync_debug_mode("error")
    try:
        made = inferer._on_device(slices[None], network)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    torch.testing.assert_close(made.cpu(), expected, atol=0.02, rtol=0)


def test_a_batch_that_does_not_fit_is_halved(gpu, network):
    slices = torch.rand(1, 1, 256, 256, 256)
    expected = SliceInferer(4)(slices, network)
    torch.cuda.empty_cache()
    failures = torch.cuda.memory_stats()["num_ooms"]
    room = torch.cuda.memory_reserved() + 600e6
    torch.cuda.set_per_process_memory_fraction(room / torch.cuda.mem_get_info()[1])
    try:
        made = SliceInferer(256)(slices, network)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert torch.cuda.memory_stats()["num_ooms"] > failures
    assert (made - expected).abs().mean() < 0.01


def test_dropout_passes_repeat_and_leave_the_random_state_alone():
    translator, state = Translator.load(device="cuda", epistemic=3), torch.cuda.get_rng_state()
    first, second = (translator.translate_volume(simulated(0, "t1")).epistemic for _ in range(2))
    assert first.get_fdata().mean() > 1e-3
    np.testing.assert_allclose(first.get_fdata(), second.get_fdata(), atol=1e-3)
    assert torch.equal(torch.cuda.get_rng_state(), state)


def test_the_command_takes_the_gpu_by_itself(heads, tmp_path):
    assert ugac_med("translate", heads / "t1", tmp_path) == 0
    sidecar = json.loads((tmp_path / "person0.json").read_text())
    assert sidecar["settings"]["hardware"].startswith("cuda")
    assert nib.load(tmp_path / "person0_scale.nii.gz").get_fdata().min() > 0
