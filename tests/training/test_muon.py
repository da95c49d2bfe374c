import pytest
import torch
from torch import nn

from tests.training.parts import step_and_examples
from ugac_med.engines.muon import Muon, orthogonalised


def test_singular_values_are_evened_out_and_their_vectors_kept():
    torch.manual_seed(0)
    for shape in ((2, 16, 90), (2, 90, 16)):
        left, _, right = torch.linalg.svd(torch.randn(shape), full_matrices=False)
        matrices = left * torch.logspace(0, -1.5, 16) @ right
        inner = left.mT @ orthogonalised(matrices, torch.float32) @ right.mT
        torch.testing.assert_close(inner, torch.eye(16).expand(2, -1, -1), atol=0.35, rtol=0)


def test_a_narrow_layer_and_the_biases_take_adams_step():
    def stepped(optimizer):
        torch.manual_seed(0)
        network = nn.Sequential(nn.Conv2d(1, 16, 3), nn.Conv2d(16, 16, 3))
        network(torch.randn(2, 1, 8, 8)).square().mean().backward()
        optimizer(network.parameters(), lr=0.01).step()
        return network.state_dict()

    ours, adams = stepped(Muon), stepped(torch.optim.Adam)
    assert [name for name in ours if not torch.equal(ours[name], adams[name])] == ["1.weight"]


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_it_iterates_in_the_precision_of_the_training(precision, tmp_path):
    step, _ = step_and_examples(tmp_path, precision=precision)
    assert step.optimizer.dtype == getattr(torch, precision)
