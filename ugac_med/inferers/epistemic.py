"""The model's doubt about its own weights: the spread of passes with dropout on."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from ugac_med.errors import UserError
from ugac_med.inferers.prediction import Prediction
from ugac_med.inferers.runner import Runner

DROPOUTS = (nn.Dropout, nn.Dropout2d)
MAX_PASSES = 1000


class Epistemic:
    def __init__(self, runner: Runner, passes: int) -> None:
        """Its network must be one of its own, since its dropout is left on."""
        if not 2 <= passes <= MAX_PASSES:
            raise UserError(f"--epistemic takes from 2 to {MAX_PASSES} passes, not {passes}.")
        self.runner, self.passes = runner, passes
        layers = [m for m in self.runner.modules() if isinstance(m, DROPOUTS) and m.p > 0]
        if not layers:
            raise UserError(
                "The model was trained without dropout, so it has no epistemic uncertainty. "
                "Leave out --epistemic, or train with --generator::dropout 0.1."
            )
        for layer in layers:
            layer.train()

    def sigma(self, predict: Callable[[Runner], Prediction], centre: Prediction) -> Tensor:
        """The standard deviation of the passes. Sums are taken about `centre`, for precision."""
        total, squares = torch.zeros_like(centre.image), torch.zeros_like(centre.image)
        # The same scan always gives the same map. Other GPUs than the network's are left alone.
        gpus = {weight.device for weight in self.runner.parameters() if weight.is_cuda}
        with torch.random.fork_rng(gpus):
            torch.default_generator.manual_seed(0)
            for gpu in gpus:
                torch.cuda.default_generators[gpu.index].manual_seed(0)
            for _ in range(self.passes):
                difference = predict(self.runner).image - centre.image
                total += difference
                squares += difference**2
        return ((squares - total**2 / self.passes) / (self.passes - 1)).clamp_min(0).sqrt()
