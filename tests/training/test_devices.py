"""What can be known about the GPU path without a GPU."""

from contextlib import nullcontext

import pytest
import torch

from tests.runs import SMALL, ugac_med
from ugac_med.compute.hardware import Hardware
from ugac_med.compute.ranks import Ranks
from ugac_med.data.patches import Patches
from ugac_med.engines.learner import Learner
from ugac_med.workflows.bundle import Bundle
from ugac_med.workflows.training_setup import Options, make_learner


class NoValues(Hardware):
    """Meta tensors have no values to wait for, and refuse to meet a tensor of another device."""

    def autocast(self):
        return nullcontext()


@pytest.mark.parametrize("recipe", ["anchored", "ugac", "cyclegan"])
def test_a_step_reads_no_value_and_makes_no_tensor_on_a_fixed_device(recipe, monkeypatch):
    monkeypatch.setattr(
        Hardware, "choose", lambda *_: NoValues(torch.device("meta"), torch.float32)
    )
    bundle = Bundle.shipped("train", {"recipe": recipe}, overrides={"optimizer::fused": False})
    learner = make_learner(bundle, bundle.options(Options), Ranks())
    batch = [Patches(*torch.empty(2, 2, 1, 32, 32, device="meta")) for _ in range(2)]
    for figures in learner.step(batch, number=10, progress=0.9):
        assert {"cycle", "discriminator"} <= figures.keys()
        assert all(value.is_meta for value in figures.values())


def test_running_out_of_memory_names_the_setting(
    heads, tracking_uri, tmp_path, monkeypatch, capsys
):
    def full(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(Learner, "step", full)
    places = {"dataset_dir": heads, "tracking_uri": tracking_uri, "output_dir": tmp_path}
    assert ugac_med("train", **SMALL, **places, recipe="ugac", max_steps=2) == 2
    assert "Lower --patches::count (now 2)" in capsys.readouterr().err
