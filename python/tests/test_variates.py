import math

import numpy as np
import pytest
from scipy import stats

import essaim
from essaim import variates


def passes_ks_test(draws, distribution):
    return stats.kstest(draws, distribution.cdf).pvalue > 0.001


def sample_beta_by_rejection(constant):
    return variates.accept_reject(
        lambda x: 6 * x * (1 - x), lambda x: 1, lambda rng: rng.random(), constant, 5000, seed=1
    )


def test_inversion_matches_distribution_and_seed():
    draws = variates.inversion(lambda u: -math.log1p(-u), 5000, seed=1)
    assert passes_ks_test(draws, stats.expon)
    np.testing.assert_array_equal(draws[:3], variates.inversion(lambda u: -math.log1p(-u), 3, seed=1))


@pytest.mark.parametrize("method", [variates.box_muller, variates.sum_of_twelve])
def test_normal_generators_match_distribution(method):
    draws = method(5001, seed=1)
    assert draws.shape == (5001,)
    assert passes_ks_test(draws, stats.norm)


def test_accept_reject_matches_target_and_validates_envelope():
    draws, rate = sample_beta_by_rejection(1.5)
    assert passes_ks_test(draws, stats.beta(2, 2))
    assert rate == pytest.approx(1 / 1.5, abs=0.022)
    with pytest.raises(essaim.SamplingError, match="C must be at least"):
        sample_beta_by_rejection(1.2)


def test_monte_carlo_reports_standard_error():
    estimate, se = variates.monte_carlo(lambda x: x * x, lambda rng: rng.normal(), 20_000, seed=1)
    assert se == pytest.approx(math.sqrt(2 / 20_000), rel=0.06)
    assert abs(estimate - 1) < 4 * se


def test_importance_sampling_estimates_moment_and_warns():
    def estimate_second_moment(sd, log_constant=0.0):
        def normal_log_density(x, sd):
            return -0.5 * (x / sd) ** 2 - math.log(sd)

        target, proposal = lambda x: normal_log_density(x, 1) + log_constant, lambda x: normal_log_density(x, sd)
        return variates.importance_sampling(
            lambda x: x * x, target, proposal, lambda rng: rng.normal(0, sd), 10_000, seed=1
        )

    result = estimate_second_moment(2, math.log(3))
    assert abs(result.plain.estimate - 3) < 4 * result.plain.se
    assert abs(result.self_normalised.estimate - 1) < 4 * result.self_normalised.se
    with pytest.warns(essaim.UnreliableWarning, match="heavy tail"):
        estimate_second_moment(0.2)


def test_propagates_callback_exception():
    with pytest.raises(ZeroDivisionError):
        variates.inversion(lambda u: u / 0, 1)


def test_rejects_invalid_size():
    with pytest.raises(essaim.UsageError, match="size must be"):
        variates.box_muller(-1)
    with pytest.raises(MemoryError):
        variates.box_muller(2**62)
