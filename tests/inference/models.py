"""Models that need no training."""

import torch
from torch import nn

from tests.data.builders import CONFIG, blueprint, preprocessing_blueprints
from ugac_med.compute.hardware import Hardware
from ugac_med.direction import Direction
from ugac_med.inference.translator import Translator
from ugac_med.inferers.slices import SliceInferer
from ugac_med.store.blueprint import build
from ugac_med.store.model_file import Model


class Echo(nn.Module):
    """Gives its input back, so that the right output is known in every voxel."""

    def __init__(self, gain=1.0):
        super().__init__()
        self.gain = gain

    def forward(self, slices):
        return torch.cat([self.gain * slices, 0.01 + slices, 0.6 + slices / 2], dim=1)


def echo_model(gain=1.0, **changes):
    generator = blueprint({"_target_": f"{__name__}.Echo", "gain": gain})
    return _model(generator, [{}, {}], changes)


def random_model(**changes):
    """The shipped generator, amplified: as initialised, it is too flat to show any fault."""
    torch.manual_seed(0)
    generator = blueprint(CONFIG["generator"], widths=[8, 8, 8], neighbours=1)
    networks = [build(generator, nn.Module) for _ in range(2)]
    with torch.no_grad():
        for network in networks:
            for head in (network.image_head, network.scale_head, network.shape_head):
                list(head.parameters())[-2].mul_(20)
    return _model(generator, [network.state_dict() for network in networks], changes)


def translator(model, direction="t1_to_t2", precision="float32"):
    return Translator(model, direction, Hardware.choose("cpu", precision), SliceInferer())


def _model(generator, weights, changes):
    """For brevity, two domains' parts are given as lists."""
    parts = {
        "medium": "scans",
        "generator": generator,
        "preprocessing": [preprocessing_blueprints()] * 2,
        "weights": weights,
        "uncertainty": True,
        "simulated": False,
        "training": {"recipe": "ugac"},
        "seen": [{"height_mm": 1000.0}] * 2,
    } | changes
    domains = parts.pop("domains", ["t1", "t2"])
    directions = list(map(str, Direction.among(domains, 1)))
    for name, keys in (("preprocessing", domains), ("weights", directions), ("seen", directions)):
        parts[name] = dict(zip(keys, parts[name], strict=False))
    return Model(**parts)
