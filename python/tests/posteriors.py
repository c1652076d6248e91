"""Posteriors with exact answers, which worker processes can import."""

import math

import numpy as np

BINOMIAL_MODEL = "model { cured ~ dbin(p, n); p ~ dbeta(1, 1) }"
BINOMIAL_DATA = {"cured": 39, "n": 100}
BINOMIAL_MEAN = 40 / 102

REGRESSION_MODEL = """
model {
  for (i in 1:length(x)) { y[i] ~ dt(b[1] + b[2] * x[i], 1, 5) }
  for (j in 1:2) { b[j] ~ dnorm(0, 0.01) }
}
"""
REGRESSION_DATA = {
    "x": np.linspace(-1, 1, 20),
    "y": 1 + 2 * np.linspace(-1, 1, 20) + np.random.default_rng(1).normal(size=20),
}

# A normal with mean 1 and sd 2, times x e^(-2x) on x > 0, which has mean 1.
BOUNDS = [(None, None), (0, None)]
MEANS = [1.0, 1.0]
LOG_EVIDENCE = math.log(2 * math.sqrt(2 * math.pi) / 4)

LONG_RUN_OPTIONS = {"draws": 100_000, "thin": 1000, "method": "mcmc", "seed": 1}


def log_density(points):
    normal, gamma = points.T
    return -((normal - 1) ** 2) / 8 + np.log(gamma) - 2 * gamma


def gradient(points):
    normal, gamma = points.T
    return np.column_stack([(1 - normal) / 4, 1 / gamma - 2])


def raise_division_error(points):
    raise ZeroDivisionError("density failed")


def assert_means(fit, expected):
    table = fit.summary()
    assert fit.reliable
    assert len(table) == len(expected)
    assert (abs(table["mean"] - expected) < 4 * table["mcse"]).all(), table


def assert_same_draws(first, second):
    assert list(first.particles) == list(second.particles) != []
    for name in first.particles:
        np.testing.assert_array_equal(first.particles[name], second.particles[name])
    np.testing.assert_array_equal(first.weights, second.weights)
