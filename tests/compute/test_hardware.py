import pytest
import torch

from ugac_med.compute.hardware import Hardware
from ugac_med.errors import UserError


@pytest.mark.parametrize("gpu", [False, True])
@pytest.mark.parametrize("native", [False, True])
def test_auto_takes_a_gpu_and_native_bfloat16(monkeypatch, gpu, native):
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
