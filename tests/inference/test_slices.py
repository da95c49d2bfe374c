"""What makes the inferer fast must change none of its results."""

import threading
from dataclasses import replace

import pytest
import torch
from torch import nn
from torch.nn import functional

from tests.data.builders import preprocessing, simulated
from tests.inference.models import Echo, random_model
from ugac_med import ScanError
from ugac_med.compute.hardware import Hardware
from ugac_med.inferers.fusion import FusedConvolution, for_inference
from ugac_med.inferers.runner import Runner
from ugac_med.inferers.slices import BLANK_SIDE, SliceInferer
from ugac_med.store.model_file import Model, locate

CPU = Hardware.choose("cpu", "float32")


def infer(inferer, slices, network, hardware=CPU, which=None):
    """(Z, Y, X) to (Z, 3, Y, X)."""
    return Runner(network, inferer, hardware).run(slices[None], 1.0, which).transpose(0, 1)


class Watched(Echo):
    """Notes what it is given, and runs out of memory on more than `room` slices."""

    def __init__(self, room=1000):
        super().__init__()
        self.room, self.shapes, self.threads = room, [], set()
        self.eval()

    def forward(self, slices):
        self.shapes.append(slices.shape)
        if slices.shape[-1] != BLANK_SIDE:
            self.threads.add((threading.get_ident(), torch.get_num_threads()))
        if len(slices) > self.room:
            raise torch.OutOfMemoryError
        return super().forward(slices)


@pytest.fixture(params=[1, 2])
def threads(request):
    before = torch.get_num_threads()
    torch.set_num_threads(request.param)
    yield request.param
    torch.set_num_threads(before)


def cube_in_air():
    slices = torch.full((30, 101, 90), 0.01)
    slices[12:16, 40:60, 30:50] = 1
    return slices


def test_air_is_skipped_and_gets_what_a_blank_would(threads):
    slices, network = cube_in_air(), Watched()
    outputs = infer(SliceInferer(), slices, network, CPU)
    assert sum(shape.numel() for shape in network.shapes) < slices.numel() / 5
    torch.testing.assert_close(outputs, Echo()(slices[:, None]))
    which = torch.tensor([29, 13, 0])
    torch.testing.assert_close(infer(SliceInferer(), slices, network, CPU, which), outputs[which])
    torch.testing.assert_close(infer(SliceInferer(), slices, network, CPU, which[2:]), outputs[:1])


@pytest.mark.parametrize("gain", [1, 1e-3])
def test_a_faint_thing_far_from_the_head_is_no_air(gain):
    slices = cube_in_air()
    slices[0, 96:, :4] = 0.15
    slices[13, 50, 40] = 50
    torch.testing.assert_close(
        infer(SliceInferer(), gain * slices, Echo(), CPU)[:, 0], gain * slices
    )


def test_with_no_air_level_the_network_sees_every_voxel():
    slices = cube_in_air() + torch.rand(30, 101, 90) / 100
    assert torch.equal(infer(SliceInferer(air_level=0), slices, Echo(), CPU)[:, 0], slices)
    assert not torch.equal(infer(SliceInferer(), slices, Echo(), CPU)[:, 0], slices)


def test_skipping_air_leaves_the_first_models_head_as_it_is():
    head = preprocessing().prepare(simulated(0, "t1")).slices[8:11]
    slices, network = (
        functional.pad(head, (37, 30, 21, 44)),
        Model.load(locate("shipped-1")).network("t1_to_t2"),
    )
    skipped, whole = (
        infer(SliceInferer(air_level=level), slices, network, CPU) for level in (0.1, 0)
    )
    errors = (skipped - whole).abs()
    assert 0 < errors[:, 0][slices > 0.3].mean() < 0.005
    assert errors[:, :2, :8].mean() < 0.005  # the image and α, in the skipped air


@pytest.mark.parametrize("settings", [{"batch_size": 0}, {"air_level": 1}, {"air_level": "no"}])
def test_wrong_settings_are_named(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        SliceInferer(**settings)


def test_running_out_of_memory_halves_the_batch(threads):
    slices, network = torch.rand(21, 8, 8), Watched(room=3)
    assert torch.equal(infer(SliceInferer(16), slices, network, CPU), Echo()(slices[:, None]))
    sizes = [shape[0] for shape in network.shapes]
    assert {16, 8, 4} < set(sizes)
    assert sizes.count(2) == 10


def test_no_memory_for_one_slice_names_the_way_out(threads):
    with pytest.raises(ScanError, match="--device cpu"):
        infer(SliceInferer(), torch.rand(5, 8, 8), Watched(room=0), CPU)


def test_each_core_takes_its_own_batches_and_torchs_setting_stays(threads):
    network, later = Watched(), []
    infer(SliceInferer(1), torch.rand(6, 8, 8), network, CPU)
    assert {count for _, count in network.threads} == {1}
    assert ((threading.get_ident(), 1) in network.threads) == (threads == 1)
    thread = threading.Thread(target=lambda: later.append(torch.get_num_threads()))
    thread.start()
    thread.join()
    assert [torch.get_num_threads(), *later] == [threads] * 2


def test_dropout_draws_in_one_thread(threads):
    network = Watched().train()
    infer(SliceInferer(1), torch.rand(6, 8, 8), network, CPU)
    assert network.threads == {(threading.get_ident(), threads)}


def test_nothing_reads_from_the_device_before_the_last_copy(monkeypatch):
    """A meta tensor has no values, so whatever would wait for a GPU fails on it."""
    monkeypatch.setattr(Hardware, "autocast", lambda _: torch.autocast("cpu", enabled=False))
    meta = replace(CPU, device=torch.device("meta"))
    network = for_inference(random_model().network("t1_to_t2"), meta)
    with pytest.raises(NotImplementedError, match="copy out of meta") as caught:
        infer(SliceInferer(), cube_in_air(), network, meta)
    assert caught.traceback[-1].name == "__call__"
    assert caught.traceback[-1].locals["outputs"].shape == (1, 3, 30, 101, 90)


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-4), ("bfloat16", 0.05)])
@pytest.mark.parametrize("size", [(1, 1), (37, 50), (275, 4), (275, 7)])
def test_a_fused_generator_gives_what_the_plain_one_does(precision, tolerance, size):
    model, slices = random_model(), torch.rand(3, *size)
    hardware = Hardware.choose("cpu", precision)
    fused = for_inference(model.network("t1_to_t2"), hardware)
    if not any(isinstance(module, FusedConvolution) for module in fused.modules()):
        assert precision == "bfloat16" or not torch.backends.mkldnn.is_available()
        pytest.skip(f"oneDNN has no {precision} here")
    expected = infer(SliceInferer(), slices, model.network("t1_to_t2"), CPU)
    made = infer(SliceInferer(), slices, fused, hardware)
    torch.testing.assert_close(made, expected, atol=tolerance, rtol=0)


def test_other_kinds_of_layers_keep_their_meaning():
    network = nn.Sequential(
        nn.Sequential(nn.Conv2d(1, 4, 3, padding=1, padding_mode="reflect"), nn.LeakyReLU()),
        nn.Sequential(nn.Conv2d(4, 4, 3, padding="same"), nn.LeakyReLU()),
        nn.Sequential(nn.Conv2d(4, 4, 3, padding=2, dilation=2, groups=2, bias=False)),
        nn.Sequential(),
        nn.Sequential(nn.Conv2d(4, 3, 1), nn.Tanh()),
    ).eval()
    slices = torch.rand(2, 9, 9)
    expected = infer(SliceInferer(), slices, network, CPU)
    torch.testing.assert_close(
        infer(SliceInferer(), slices, for_inference(network, CPU), CPU), expected
    )


def test_the_box_leaves_no_frame_in_the_air():
    blur = torch.nn.Conv2d(1, 3, 5, padding=2, bias=False)
    slices = cube_in_air() + 0.01
    skipped, whole = (infer(SliceInferer(air_level=level), slices, blur, CPU) for level in (0.1, 0))
    torch.testing.assert_close(skipped[..., 2:-2, 2:-2], whole[..., 2:-2, 2:-2])


@pytest.mark.parametrize("operator", ["_reorder_convolution_weight", "_convolution_pointwise"])
def test_without_pytorchs_private_operators_the_network_runs_as_it_is(operator, monkeypatch):
    model, slices = random_model(), torch.rand(3, 20, 20)
    expected = infer(SliceInferer(), slices, for_inference(model.network("t1_to_t2"), CPU))
    monkeypatch.setattr(torch.ops.mkldnn, operator, None)
    plain = for_inference(model.network("t1_to_t2"), CPU)
    assert not any(isinstance(module, FusedConvolution) for module in plain.modules())
    torch.testing.assert_close(infer(SliceInferer(), slices, plain), expected, atol=1e-4, rtol=0)
