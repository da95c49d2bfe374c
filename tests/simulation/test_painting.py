import pytest
import torch

from tests.simulation.replay import assert_replayable
from ugac_med.simulation.painting import PaintedLesions

NAMES = ("ct", "t2", "t1", "flair")
CT, T2, T1, FLAIR = range(4)
CONTEXT = (-3, 0, 3)
COUNT = 48


@pytest.fixture
def scans(simulator):
    """(B, 4, K, H, W) in the order of NAMES. The first only stands in for a CT."""
    return simulator(noise=0.05).draw(COUNT, 64, CONTEXT, ("pd", *NAMES[1:])).inputs


def paint(scans, sources, targets, allowed=None, **settings):
    """Gives the inputs and the targets as they were, and the result."""
    painter = PaintedLesions(**{"share": 1} | settings)
    painter.prepare(NAMES, 1.0, torch.device("cpu"))
    sources, targets = (torch.tensor(n).expand(COUNT, -1) for n in (sources, targets))
    rows = torch.arange(COUNT)[:, None]
    before = scans[rows, sources], scans[rows, targets, 1]
    return *before, painter(before[0], sources, before[1], targets, CONTEXT, allowed)


def test_one_lesion_shows_in_each_rows_own_contrasts(scans):
    half = COUNT // 2
    sources, wanted = [[T1]] * half + [[T2]] * half, [[FLAIR]] * half + [[T1]] * half
    inputs, targets, painted = paint(scans, sources, wanted)
    mask = painted.mask[:, 0]
    first, second = (painted.inputs / inputs)[:, 0, 1], (painted.targets / targets)[:, 0]
    changes = [
        change[rows][mask[rows] > 0.6].median()
        for rows in (slice(half), slice(half, None))
        for change in (first, second)
    ]
    assert changes[0] < 0.92
    assert changes[1] > 1.3
    assert changes[2] > 1.4
    assert changes[3] < 0.92
    assert torch.equal(painted.inputs[:, 0, 1][mask == 0], inputs[:, 0, 1][mask == 0])
    assert torch.equal(painted.targets[:, 0][mask == 0], targets[:, 0][mask == 0])
    assert not torch.equal(painted.inputs[:, :, 0], inputs[:, :, 0])


def test_it_stays_in_the_brain(simulator):
    def draw(stripped):
        heads = simulator(stripped_share=stripped, lesion_share=1, tumour_share=0)
        return heads.draw(COUNT, 96, CONTEXT, ("pd", *NAMES[1:])).inputs

    brain = draw(1)[:, :1, 1] > 0
    mask = paint(draw(0), [T1], [T2], tumour_share=1)[2].mask
    assert mask.mean() > 0.03
    assert mask[~brain].sum() < 0.02 * mask.sum()


@pytest.mark.parametrize(
    ("sources", "targets", "more"),
    [
        ([CT], [T2], {}),
        ([T1], [CT], {}),
        ([-1], [T2], {}),
        ([T1], [T2], {"share": 0}),
        ([T1], [T2], {"allowed": torch.zeros(COUNT, dtype=torch.bool)}),
    ],
)
def test_what_it_leaves_alone(scans, sources, targets, more):
    inputs, targets, painted = paint(scans, sources, targets, **more)
    assert torch.equal(painted.inputs, inputs)
    assert torch.equal(painted.targets, targets)
    assert not painted.mask.any()


def test_an_absent_input_and_an_unknown_target_stay_as_they_are(scans):
    scans[:, FLAIR] = 0
    scans[:, T2] = torch.nan
    _, _, painted = paint(scans, [T1, -1], [T2])
    assert painted.mask.any()
    assert painted.inputs.isfinite().all()
    assert not painted.inputs[:, 1].any()
    assert painted.targets.isnan().all()


def test_a_graph_can_replay_it(scans):
    painter = PaintedLesions()
    painter.prepare(NAMES, 1.0, torch.device("cpu"))
    numbers = torch.full((COUNT, 1), T1)
    arguments = (scans[:, T1, None], numbers, scans[:, T2, 1:2], numbers - 1, CONTEXT)
    assert_replayable(lambda: painter(*arguments))
