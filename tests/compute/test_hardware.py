import pytest
import torch

from ugac_med.compute.hardware import Hardware
from ugac_med.errors import UserError


@pytest.fixture
def two_gpus(monkeypatch):
    """Gives a list, to which a test may add the error that a kernel then raises."""
    errors, ones = [], torch.ones

    def on_gpu(size, device):
        if errors:
            raise errors[0]
        return ones(size)

    answers = {"is_available": True, "device_count": 2, "current_device": 0, "set_device": None}
    for name, answer in answers.items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)
    monkeypatch.setattr(torch, "ones", on_gpu)
    return errors


@pytest.mark.parametrize(
    ("device", "rank", "index"), [("cuda", "", 0), ("cuda:1", "", 1), ("auto", "1", 1)]
)
def test_a_gpu_keeps_its_index(two_gpus, monkeypatch, device, rank, index):
    monkeypatch.setenv("LOCAL_RANK", rank)
    assert Hardware.choose(device, "float32").device == torch.device("cuda", index)
    with pytest.raises(UserError, match="no GPU 2"):
        Hardware.choose("cuda:2")


def test_a_gpu_without_kernels_is_passed_over_or_named(two_gpus, caplog):
    two_gpus.append(RuntimeError("CUDA error: no kernel image is available\nmore"))
    assert Hardware.choose().device.type == "cpu"
    assert "no kernel image" in caplog.text
    with pytest.raises(UserError, match="no kernel image"):
        Hardware.choose("cuda")


@pytest.mark.parametrize("gpu", [False, True])
@pytest.mark.parametrize("native", [False, True])
def test_auto_takes_a_gpu_and_native_bfloat16(two_gpus, monkeypatch, gpu, native):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: gpu)
    monkeypatch.setattr(
        torch.cuda, "is_bf16_supported", lambda including_emulation: native or including_emulation
    )
    if hasattr(torch.cpu, "get_capabilities"):
        monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": native})
    else:
        monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: native)
    expected = f"{'cuda' if gpu else 'cpu'}, {'bfloat16' if native else 'float32'}"
    assert str(Hardware.choose()) == expected


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_autocast_computes_at_the_chosen_precision(precision):
    with Hardware.choose("cpu", precision).autocast():
        assert (torch.eye(2) @ torch.eye(2)).dtype == getattr(torch, precision)


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ({"device": "gpu"}, "Unknown device 'gpu'"),
        ({"precision": "half"}, "Unknown precision 'half'"),
        ({"device": "cuda"}, "no CUDA GPU"),
    ],
)
def test_a_wrong_choice_is_named(monkeypatch, choice, message):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(UserError, match=message):
        Hardware.choose(**choice)
