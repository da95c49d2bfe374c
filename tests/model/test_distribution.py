import math

import numpy as np
import pytest
import torch
from scipy import stats

from ugac_med.losses.distribution import GeneralizedGaussian

PARAMETERS = [(0.005, 0.6), (0.3, 1.0), (1.0, 2.0), (40.0, 2.5)]
each_distribution = pytest.mark.parametrize(("scale", "shape"), PARAMETERS)


def distribution(scale, shape, size=()):
    return GeneralizedGaussian(torch.full(size, scale), torch.full(size, shape))


@each_distribution
def test_loss_is_the_negative_log_likelihood(scale, shape):
    residual = scale * torch.tensor([-3.0, -0.2, 0.01, 1.0, 7.0])
    expected = -stats.gennorm(shape, scale=scale).logpdf(residual.numpy()) - math.log(2)
    np.testing.assert_allclose(distribution(scale, shape).loss(residual), expected, atol=1e-4)


@each_distribution
def test_sigma_is_the_standard_deviation(scale, shape):
    expected = stats.gennorm(shape, scale=scale).std()
    assert distribution(scale, shape).sigma.item() == pytest.approx(expected, rel=1e-5)


@each_distribution
@pytest.mark.parametrize("coverage", [0.5, 0.9, 0.999])
def test_interval_holds_its_coverage_and_level_undoes_it(scale, shape, coverage):
    errors = distribution(scale, shape)
    _, expected = stats.gennorm(shape, scale=scale).interval(coverage)
    assert errors.interval(coverage).item() == pytest.approx(expected, rel=1e-4)
    assert errors.level(torch.tensor(-expected)).item() == pytest.approx(coverage, abs=1e-5)


@pytest.mark.parametrize("coverage", [0, 1, 90, math.nan])
def test_interval_refuses_what_is_no_share(coverage):
    with pytest.raises(ValueError, match="between 0 and 1"):
        distribution(1.0, 1.0).interval(coverage)


@each_distribution
def test_samples_follow_the_distribution(scale, shape):
    torch.manual_seed(0)
    samples = distribution(scale, shape, (20_000,)).sample()
    assert stats.kstest(samples.numpy(), stats.gennorm(shape, scale=scale).cdf).statistic < 0.015


def test_unit_scale_and_shape_give_l1():
    residual = torch.linspace(-3, 3, 13)
    torch.testing.assert_close(distribution(1.0, 1.0).loss(residual), residual.abs())


@pytest.mark.parametrize(("scale", "shape"), [(0.05, 0.7), (2.0, 2.2)])
def test_fitting_recovers_the_parameters(scale, shape):
    residual = torch.from_numpy(stats.gennorm(shape, scale=scale).rvs(20_000, random_state=0))
    logs = torch.zeros(2, requires_grad=True)
    optimizer = torch.optim.LBFGS([logs], max_iter=50, line_search_fn="strong_wolfe")

    def loss():
        optimizer.zero_grad()
        value = GeneralizedGaussian(*logs.exp()).loss(residual).mean()
        value.backward()
        return value

    optimizer.step(loss)
    assert logs.exp().tolist() == pytest.approx([scale, shape], rel=0.06)


@pytest.mark.parametrize("size", [0.0, 1e-30, 1e-7])
def test_value_and_gradients_are_finite_at_a_zero_residual_with_heavy_tails(size):
    residual, scale, shape = (torch.tensor(v, requires_grad=True) for v in (size, 0.005, 0.6))
    loss = GeneralizedGaussian(scale, shape).loss(residual)
    loss.backward()
    assert torch.stack([loss, residual.grad, scale.grad, shape.grad]).isfinite().all()


def test_it_computes_in_float32_under_autocast():
    scale, shape, residual = (
        torch.tensor(values).bfloat16() for values in ([0.01, 0.7], [0.6, 2.3], [0.3, -1.1])
    )
    exact = GeneralizedGaussian(scale.float(), shape.float())
    with torch.autocast("cpu", torch.bfloat16):
        mixed = GeneralizedGaussian(scale, shape)
        results = mixed.loss(residual), mixed.sigma, mixed.interval(0.9)
    expected = exact.loss(residual.float()), exact.sigma, exact.interval(0.9)
    torch.testing.assert_close(results, expected, rtol=0, atol=0)
