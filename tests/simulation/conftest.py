import pytest
import torch

from ugac_med.simulation.heads import SimulatedHeads


@pytest.fixture(scope="session")
def prepared():
    heads = SimulatedHeads(generated_heads=1)
    heads.prepare(1.0, torch.device("cpu"))
    return heads


@pytest.fixture
def simulator(prepared):
    """Makes simulators with nothing random switched on but what is asked for. They share a head."""

    def make(**settings):
        plain = {"lesion_share": 0, "stripped_share": 0, "thick_share": 0, "shading": 0, "noise": 0}
        heads = SimulatedHeads(**plain | settings)
        vars(heads).update(vars(prepared) | vars(heads))
        torch.manual_seed(0)
        return heads

    return make
