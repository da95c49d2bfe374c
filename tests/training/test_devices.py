"""What can be known about the GPU path without a GPU."""

from contextlib import nullcontext

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from tests.runs import SMALL, ugac_med
from tests.training.parts import step_and_examples
from ugac_med.compute.hardware import Hardware
from ugac_med.engines.cycle import CycleStep

EVERYTHING = {
    "recipe": "adapt",
    "targets::simulation::share": 0.5,
    "simulation::generated_heads": 1,
}


class NoValues(Hardware):
    """Meta tensors have no values to wait for, and refuse to meet a tensor of another device."""

    def autocast(self):
        return nullcontext()


class Calls(TorchDispatchMode):
    """Notes what a CUDA graph would fix: each operator, its shapes and its other arguments."""

    def __init__(self):
        super().__init__()
        self.made = []

    def __torch_dispatch__(self, operator, _, arguments=(), keywords=None):
        if "profiler" not in str(operator):
            shapes = tree_map_only(torch.Tensor, lambda each: each.shape, (arguments, keywords))
            self.made.append((str(operator), shapes))
        return operator(*arguments, **keywords or {})


@pytest.mark.parametrize("recipe", ["anchored", "ugac", "cyclegan"])
def test_a_step_reads_no_value_and_makes_no_tensor_on_a_fixed_device(recipe, monkeypatch, tmp_path):
    meta = NoValues(torch.device("meta"), torch.float32)
    monkeypatch.setattr(Hardware, "choose", lambda *_: meta)
    plain = {"optimizer": {"_target_": "torch.optim.SGD", "_mode_": "callable"}}
    step, examples = step_and_examples(tmp_path, recipe=recipe, **plain)
    figures = step.learn(examples.draw(), opened=True)
    assert {"t1_to_t2/cycle", "t2_to_t1/discriminator"} <= figures.keys()
    assert all(value.is_meta for value in figures.values())


@pytest.mark.parametrize("settings", [{}, {"recipe": "ugac"}, EVERYTHING])
def test_every_step_makes_the_same_calls_so_a_graph_could_replay_it(settings, tmp_path):
    step, examples = step_and_examples(tmp_path, **settings)
    steps = []
    for number in (0, 5, 70):
        step.start(number, number, number / 100)
        with Calls() as calls:
            step.learn(examples.draw(), opened=True)
        steps.append(calls.made)
    assert steps[1] == steps[2]  # the first makes the optimisers' state
    assert not any("_local_scalar_dense" in name or "nonzero" in name for name, _ in steps[1])


def test_the_calls_do_not_grow_with_the_patches_and_the_backbone_runs_once_a_leg(tmp_path):
    counts, passes = [], []
    for patches in (2, 9):
        step, examples = step_and_examples(tmp_path, **{"patches::count": patches})
        step.learn(
            examples.draw(), opened=True
        )  # the first makes constants, unless another test did
        step.generators[0].backbone.register_forward_hook(lambda *made: passes.append(len(made[2])))
        with Calls() as calls:
            step.learn(examples.draw(), opened=True)
        counts.append(len(calls.made))
        assert [name for name, _ in calls.made].count("aten.index_select.default") == 1
    assert counts[0] == counts[1]
    assert passes == [4, 4, 18, 18]


def test_running_out_of_memory_names_the_setting(
    heads, tracking_uri, tmp_path, monkeypatch, capsys
):
    def full(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(CycleStep, "learn", full)
    places = {"dataset_dir": heads, "tracking_uri": tracking_uri, "output_dir": tmp_path}
    assert ugac_med("train", **SMALL, **places, recipe="ugac", max_steps=2) == 2
    assert "Lower --patches::count" in capsys.readouterr().err


def test_a_narrow_strided_convolution_is_right_in_bfloat16(tmp_path):
    step, _ = step_and_examples(tmp_path, device="cpu", precision="bfloat16")
    layer, narrow = step.generators[0].backbone[0].down[0][0][0], torch.rand(2, 8, 69, 2)
    with step.hardware.autocast():
        made = layer(narrow)
    assert torch.equal(made, layer(narrow).bfloat16())  # so oneDNN's bfloat16 had no part in it
