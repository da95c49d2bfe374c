import pytest
import torch

from ugac_med.losses.terms import least_squares
from ugac_med.networks.discriminator import PatchDiscriminator
from ugac_med.networks.generator import Generator


def generator(**changes):
    torch.manual_seed(0)
    settings = {"widths": [8, 8, 8], "neighbours": 0, "cascade": 1, "dropout": 0.0}
    return Generator(**settings | changes)


def size_of(network):
    return sum(parameter.numel() for parameter in network.parameters())


@pytest.mark.parametrize("size", [(1, 1), (2, 3), (17, 31), (64, 64), (5, 130)])
def test_generator_takes_any_slice_size(size):
    output = generator()(torch.rand(2, 1, *size))
    assert output.shape == (2, 3, *size)
    assert output.isfinite().all()


def test_an_odd_size_does_not_shift_the_output():
    network, slices = generator(), torch.rand(1, 1, 160, 160)
    whole, cut = network(slices), network(slices[..., :149, :155])
    torch.testing.assert_close(cut[..., :64, :64], whole[..., :64, :64])


@pytest.mark.parametrize("brightness", [0.0, 1.0, -1e4, 1e4])
def test_scale_and_shape_keep_their_bounds(brightness):
    network = generator(min_scale=0.25, shape_range=(0.75, 2.0))
    _, scale, shape = network(brightness * torch.rand(2, 1, 32, 32)).unbind(1)
    assert scale.min() >= 0.25
    assert 0.75 <= shape.min() <= shape.max() <= 2.0


@pytest.mark.parametrize("change", [{"widths": [16, 16, 16]}, {"widths": [8] * 4}, {"cascade": 2}])
def test_width_depth_and_cascade_add_weights_that_all_learn(change):
    network = generator(**change)
    network(torch.rand(1, 1, 33, 20)).sum().backward()
    assert size_of(network) > size_of(generator())
    assert all(parameter.grad.any() for parameter in network.parameters())


def test_every_neighbouring_slice_counts():
    slices = torch.rand(1, 5, 16, 16, requires_grad=True)
    generator(neighbours=2)(slices)[:, 0].sum().backward()
    assert (slices.grad.abs().sum(dim=(0, 2, 3)) > 0).tolist() == [True] * 5


def test_dropout_acts_in_training_alone():
    network, slices = generator(dropout=0.5), torch.rand(4, 1, 16, 16)
    assert not torch.equal(network(slices), network(slices))
    network.eval()
    assert torch.equal(network(slices), network(slices))


def test_training_and_translation_filter_the_output_alike():
    network, slices = generator(), torch.rand(2, 1, 17, 32)
    torch.testing.assert_close(network.train()(slices), network.eval()(slices))


def test_generator_gives_float32_under_autocast():
    with torch.autocast("cpu", torch.bfloat16):
        assert generator()(torch.rand(1, 1, 16, 16)).dtype == torch.float32


@pytest.mark.parametrize(
    "change", [{"widths": [8]}, {"widths": [8, 0]}, {"neighbours": -1}, {"cascade": 0}]
)
def test_impossible_settings_are_refused(change):
    with pytest.raises(ValueError, match=next(iter(change))):
        generator(**change)


def test_discriminator_scores_patches():
    assert PatchDiscriminator((4, 4, 4))(torch.rand(3, 1, 64, 48)).shape == (3, 1, 8, 6)


def test_least_squares_aims_at_one_for_real_and_zero_for_translated():
    scores = torch.tensor([1.0, 3.0])
    assert least_squares(scores, real=True) == 2
    assert least_squares(scores, real=False) == 5
