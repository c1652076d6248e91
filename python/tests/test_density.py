import pickle
import traceback

import numpy as np
import pytest
from posteriors import (
    BOUNDS,
    LOG_EVIDENCE,
    MEANS,
    assert_means,
    assert_same_draws,
    gradient,
    log_density,
    raise_division_error,
)

import essaim


def normal_log_density(points):
    return -0.5 * (points**2).sum(axis=1)


def test_pmc_estimates_means_and_evidence():
    fit = essaim.sample(log_density, bounds=BOUNDS, names=["mu", "rate"], method="pmc", ess=4000, seed=1)
    assert_means(fit, MEANS)
    assert list(fit.draws) == ["mu", "rate"]
    assert abs(fit.log_evidence.estimate - LOG_EVIDENCE) < 4 * fit.log_evidence.se


@pytest.mark.parametrize("options", [{}, {"method": "mcmc"}, {"kernel": "nuts", "gradient": gradient}])
def test_mcmc_estimates_means(options):
    fit = essaim.sample(log_density, bounds=BOUNDS, seed=1, **options)
    assert_means(fit, MEANS)
    assert fit.draws["x"].shape[::2] == (8, 2)
    assert (fit.results["gradients"] > 0) == ("gradient" in options)


def test_start_locates_distant_support():
    def distant_log_density(points):
        return np.where(abs(points[:, 0] - 1e6) < 10, normal_log_density(points - 1e6), -np.inf)

    def run():
        return essaim.sample(distant_log_density, start=lambda rng, size: rng.normal(1e6, 3, size), seed=1)

    assert_means(run(), [1e6])
    assert_same_draws(run(), run())


def test_allows_function_to_modify_points():
    def square_in_place(points):
        points **= 2
        return -0.5 * points.sum(axis=1)

    assert_same_draws(essaim.sample(square_in_place, 2, seed=1), essaim.sample(normal_log_density, 2, seed=1))


def test_limits_calls_to_batch_size():
    sizes = []
    fit = essaim.sample(lambda points: sizes.append(len(points)) or normal_log_density(points), 2, batch_size=5, seed=1)
    assert (min(sizes), max(sizes)) in [(min_size, 5) for min_size in range(1, 6)]
    assert_same_draws(fit, essaim.sample(normal_log_density, 2, seed=1))


@pytest.mark.parametrize(
    "functions",
    [
        {"log_density": raise_division_error},
        {"log_density": normal_log_density, "gradient": raise_division_error},
        {"log_density": normal_log_density, "start": lambda rng, size: raise_division_error(None)},
    ],
)
def test_propagates_exception_with_traceback(functions):
    with pytest.raises(ZeroDivisionError, match="density failed") as raised:
        essaim.sample(dimension=2, **functions)
    assert traceback.extract_tb(raised.tb)[-1].name == "raise_division_error"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            {"log_density": lambda points: -(points**2).sum()},
            r"log_density must return an array of shape \(\d+,\), not \(\)",
        ),
        ({"log_density": lambda points: None}, "log_density must return real numbers, not None"),
        ({"gradient": lambda points: -points.T}, r"gradient must return an array of shape \(8, 2\), not \(2, 8\)"),
        ({"start": lambda rng, size: np.ones(2)}, "start must return an array of shape"),
        ({"dimension": None}, "give the density's dimension"),
        ({"bounds": (0, 1)}, "a pair"),
        ({"bounds": [(0, 1)]}, "2 coordinates, but 1 pairs"),
        ({"bounds": [(0, 1), (3, 2)]}, r"the bounds of x\[2\]"),
        ({"cost": 0}, "cost is the seconds"),
        ({"batch_size": 0}, "batch_size must be"),
    ],
)
def test_reports_invalid_argument(arguments, message):
    with pytest.raises(essaim.UsageError, match=message):
        essaim.sample(**{"log_density": normal_log_density, "dimension": 2} | arguments)


def test_extends_unpickled_fit_given_its_density():
    density = essaim.Density(lambda points: normal_log_density(points), 2)
    fit = density.run(method="pmc", seed=1)
    copy = pickle.loads(pickle.dumps(fit))
    with pytest.raises(essaim.ResultsError, match="density"):
        copy.extend(ess=3000)
    longer = copy.extend(ess=3000, density=density)
    assert longer.summary()["ess_bulk"].min() >= 3000
    assert_same_draws(longer, fit.extend(ess=3000))
