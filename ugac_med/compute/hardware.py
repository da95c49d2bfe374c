"""Which device computes, and at what precision."""

import logging
import os
import re
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ugac_med.compute.cores import keep_to_quota
from ugac_med.errors import UserError

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    dtype: torch.dtype
    asked_precision: str | None = None  # by the user, and not left to the machine

    @classmethod
    def choose(cls, device: str | torch.device = "auto", precision: str = "auto") -> "Hardware":
        """`auto` takes a GPU if one works, and bfloat16 where it is not emulated."""
        if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", str(device)):
            raise UserError(f"Unknown device {device!r}. Use auto, cpu or cuda.")
        if precision not in ("auto", "float32", "bfloat16"):
            raise UserError(f"Unknown precision {precision!r}. Use auto, float32 or bfloat16.")
        keep_to_quota()
        chosen = _device(str(device))
        if precision == "auto":
            return cls(chosen, torch.bfloat16 if _has_bfloat16(chosen.type) else torch.float32)
        return cls(chosen, getattr(torch, precision), precision)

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


def _device(name: str) -> torch.device:
    """A GPU keeps its index: in a pool's thread, a bare `cuda` would be the first."""
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    if not torch.cuda.is_available():
        raise UserError("PyTorch finds no CUDA GPU. Use --device cpu, or install a CUDA build.")
    asked = name.partition(":")[2] or os.environ.get("LOCAL_RANK") or torch.cuda.current_device()
    if (index := int(asked)) >= (count := torch.cuda.device_count()):
        raise UserError(f"There is no GPU {index}: this machine has {count}, counted from 0.")
    gpu = torch.device("cuda", index)
    try:
        torch.cuda.set_device(gpu)
        torch.ones(1, device=gpu).item()  # `is_available` is true even without kernels for it
    except RuntimeError as error:
        problem = f"PyTorch cannot use {gpu} ({str(error).splitlines()[0]})."
        if name != "auto":
            raise UserError(f"{problem} Use --device cpu, or a build for this GPU.") from error
        logger.warning("%s The CPU is used instead.", problem)
        return torch.device("cpu")
    return gpu


def _has_bfloat16(device: str) -> bool:
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    # oneDNN's own check also passes on CPUs that emulate it, at a third of float32's speed.
    if hasattr(torch.cpu, "get_capabilities"):
        return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()  # an older PyTorch
