import pytest
import torch

from tests.simulation.replay import assert_replayable
from ugac_med.errors import UserError
from ugac_med.simulation.heads import SimulatedHeads
from ugac_med.simulation.slicing import random_axes

ALL = SimulatedHeads.contrasts


def correlation(first, second):
    return torch.corrcoef(torch.stack([first.flatten(), second.flatten()]))[0, 1]


def steps(images):
    return images.diff(dim=-1).square().mean()


@pytest.mark.parametrize(("count", "size", "context"), [(1, 17, (0,)), (3, 32, (-40, -3, 0, 40))])
def test_shapes_and_ranges(prepared, count, size, context):
    inputs, targets, weight = prepared.draw(count, size, context, ALL)
    assert inputs.shape == (count, 4, len(context), size, size)
    assert (targets.shape, weight.shape) == ((count, 4, size, size), (count, 1, size, size))
    assert all(((part >= 0) & (part < 30)).all() for part in (inputs, targets, weight - 1))


def test_the_seed_alone_decides(prepared):
    def draw(seed):
        torch.manual_seed(seed)
        return prepared.draw(4, 32, (0,), ["t1"]).inputs

    first = draw(1)
    with torch.autocast("cpu", torch.bfloat16):
        assert torch.equal(draw(1), first)
    assert not torch.equal(draw(2), first)


def test_a_graph_can_replay_it(prepared):
    assert_replayable(lambda: prepared.draw(4, 32, (-3, 0, 3), ALL))


def test_inputs_show_the_targets_anatomy_and_context_drifts_away(simulator):
    inputs, targets, _ = simulator().draw(32, 48, (9, 0, 3), ["t2", "t1"])
    for contrast in (0, 1):
        far, same, near = (
            correlation(p, targets[:, contrast]) for p in inputs[:, contrast].unbind(1)
        )
        assert same > 0.85
        assert same > near > far


def test_contrasts_order_the_tissues_as_real_scans_do(simulator):
    t1, t2, flair, _ = simulator(stripped_share=1).draw(32, 64, (0,), ALL).targets.unbind(1)
    brain = t1 > 0.05
    fluid, white = t2 > t2[brain].quantile(0.97), t1 > t1[brain].quantile(0.8)
    grey = flair > flair[brain].quantile(0.8)
    assert t1[fluid].mean() < t1[grey].mean() < t1[white].mean()
    assert t2[white].mean() < t2[grey].mean() < t2[fluid].mean()
    assert flair[fluid].mean() < 0.5 * flair[white].mean()


def test_a_stripped_brain_has_a_mean_of_one_and_nothing_around_it(simulator):
    inputs, targets, _ = simulator(stripped_share=1, noise=0.1).draw(48, 192, (0,), ["t1", "t2"])
    inside = targets[:, 0] > 0
    assert 0.1 < inside.float().mean() < 0.5
    for images in (*targets.unbind(1), *inputs[:, :, 0].unbind(1)):
        assert images[inside].mean() == pytest.approx(1, abs=0.08)
        assert not images[~inside].any()


def test_noise_and_shading_spoil_the_inputs_alone(simulator):
    clean = simulator().draw(16, 48, (0,), ["t1"])
    noisy = simulator(noise=0.3).draw(16, 48, (0,), ["t1"])
    shaded = simulator(shading=0.5).draw(16, 48, (0,), ["t1"])
    assert torch.equal(clean.targets, noisy.targets)
    assert torch.equal(clean.targets, shaded.targets)
    assert steps(noisy.inputs) > 1.3 * steps(clean.inputs)
    assert (shaded.inputs / clean.inputs)[clean.inputs > 0.1].log().std() > 0.15


def test_defacing_empties_inputs_and_targets_alike(simulator):
    whole, cut = (
        simulator(noise=0.1, defaced_share=share).draw(32, 48, (-4, 0, 4), ["t1"])
        for share in (0, 1)
    )
    gone = cut.inputs[:, :, 1] == 0
    assert 0.2 < gone.float().mean() < 0.5
    assert torch.equal(cut.targets, whole.targets * ~gone)
    assert not torch.equal(cut.inputs[:, :, 0] == 0, gone)  # the cut slants through the planes


def test_thick_slices_are_smoother(simulator):
    thin, thick = (simulator(thick_share=s).draw(16, 48, (0,), ["t2"]).targets for s in (0, 1))
    assert steps(thick) < 0.93 * steps(thin)


@pytest.mark.parametrize("tumour_share", [0, 1])
def test_lesions_are_weighted_dark_in_t1_and_bright_in_t2_and_flair(simulator, tumour_share):
    arguments = (32, 64, (0,), ["t1", "t2", "flair"])
    healthy = simulator(stripped_share=1).draw(*arguments)
    assert (healthy.weight == 1).all()
    ill = simulator(stripped_share=1, lesion_share=1, tumour_share=tumour_share).draw(*arguments)
    lesion = ill.weight[:, 0] == 3
    assert lesion.flatten(1).any(1).float().mean() > 0.7
    rest = (ill.weight[:, 0] == 1) & (ill.targets[:, 0] > 0)
    t1, t2, flair = (t[lesion].mean() / t[rest].median() for t in ill.targets.unbind(1))
    assert t1 < 1
    assert t2 > 1.3
    assert flair > 1.3


def test_a_contrast_that_it_cannot_render(prepared):
    with pytest.raises(UserError, match="not ct"):
        prepared.draw(1, 16, (0,), ["t1", "ct"])


@pytest.mark.parametrize("setting", [{"lesion_share": 50}, {"noise": "0.1"}, {"thickest_mm": 0}])
def test_a_bad_setting_is_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        SimulatedHeads(**setting)


def test_upright_patches_are_coronal_or_sagittal_with_rows_that_run_upwards():
    torch.manual_seed(0)
    _, rows, columns = random_axes(64, 1.0, torch.device("cpu")).unbind(1)
    assert (rows[:, 0] > 0.7).all()
    assert set(columns.abs().argmax(1).tolist()) == {1, 2}
