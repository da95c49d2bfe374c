import pytest
import torch

from ugac_med.simulation.heads import SimulatedHeads
from ugac_med.simulation.painting import PaintedLesions

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


def test_a_graph_draws_and_paints_anew_with_each_replay():
    device, context = torch.device("cuda"), (-3, 0, 3)
    heads, painter = SimulatedHeads(generated_heads=1), PaintedLesions()
    heads.prepare(1.0, device)
    painter.prepare(["t1", "t2"], 1.0, device)
    t1 = torch.zeros(8, 1, dtype=torch.long, device=device)

    def draw():
        inputs, targets, _ = heads.draw(8, 64, context, ["t1", "t2"])
        return painter(inputs[:, :1], t1, targets[:, 1:], t1 + 1, context).inputs

    draw()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        patches = draw()
    graph.replay()
    first = patches.clone()
    graph.replay()
    assert first.isfinite().all()
    assert not torch.equal(first, patches)
