"""Which device computes, and at what precision."""

import os
import re
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ugac_med.compute.cores import keep_to_quota
from ugac_med.errors import UserError


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    dtype: torch.dtype

    @classmethod
    def choose(cls, device: str | torch.device = "auto", precision: str = "auto") -> "Hardware":
        """`auto` takes a GPU if there is one, and bfloat16 where it is not emulated."""
        if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", str(device)):
            raise UserError(f"Unknown device {device!r}. Use auto, cpu or cuda.")
        device, _, index = str(device).partition(":")
        if precision not in ("auto", "float32", "bfloat16"):
            raise UserError(f"Unknown precision {precision!r}. Use auto, float32 or bfloat16.")
        keep_to_quota()
        if device == "auto":
            device = "cuda" if torch.cuda.is_available() else "cpu"
        elif device == "cuda" and not torch.cuda.is_available():
            raise UserError("PyTorch finds no CUDA GPU. Use --device cpu, or install a CUDA build.")
        if device == "cuda" and (index := index or os.environ.get("LOCAL_RANK", "")):
            _take_gpu(int(index))
        if precision == "auto":
            precision = "bfloat16" if _has_bfloat16(device) else "float32"
        return cls(torch.device(device), getattr(torch, precision))

    def place(self, network: nn.Module) -> nn.Module:
        return network.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def send(self, tensor: Tensor) -> Tensor:
        """To the device. From pinned memory, the copy need not wait for the GPU's earlier work."""
        if self.device.type == "cuda" and tensor.is_cpu:
            tensor = tensor.pin_memory()
        return tensor.to(self.device, non_blocking=True)

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, self.dtype == torch.bfloat16)

    def __str__(self) -> str:
        return f"{self.device.type}, {str(self.dtype).removeprefix('torch.')}"


def _take_gpu(index: int) -> None:
    if index >= (count := torch.cuda.device_count()):
        raise UserError(f"This machine has {count} GPUs. Start no more ranks than that on it.")
    torch.cuda.set_device(index)


def _has_bfloat16(device: str) -> bool:
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    # oneDNN's own check also passes on CPUs that emulate it, at a third of float32's speed.
    if hasattr(torch.cpu, "get_capabilities"):
        return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()  # an older PyTorch
