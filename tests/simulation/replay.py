"""What a CUDA graph needs of the code that it records, checked on any device."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

NEEDS_THE_HOST = ("_local_scalar_dense", "nonzero", "masked_select", "lift_fresh", "unique")


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.calls.append((str(func), tree_map_only(torch.Tensor, torch.Tensor.size, args)))
        return func(*args, **kwargs or {})


def assert_replayable(call):
    call()
    recordings = []
    for seed in (0, 1):
        torch.manual_seed(seed)
        with Recorder() as recorder:
            call()
        recordings.append(recorder.calls)
    assert recordings[0] == recordings[1] != []
    assert [name for name, _ in recordings[0] if any(n in name for n in NEEDS_THE_HOST)] == []
