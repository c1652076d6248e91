"""Three difficult posteriors in NumPy. The data are simulated or invented, and each evidence comes from quadrature."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import special

REFERENCE_VALUES = json.loads(Path(__file__).with_suffix(".json").read_text())


@dataclass(frozen=True)
class Prior:
    """The distribution of one coordinate. SciPy's own classes would cost each sampler more than the likelihood does."""

    log_density: Callable
    quantile: Callable
    bounds: tuple[float | None, float | None]


def create_normal_prior(mean, sd):
    constant = -math.log(sd * math.sqrt(2 * math.pi))
    return Prior(
        lambda x: constant - 0.5 * ((x - mean) / sd) ** 2, lambda u: mean + sd * special.ndtri(u), (None, None)
    )


def create_gamma_prior(shape, rate):
    constant = shape * math.log(rate) - math.lgamma(shape)
    return Prior(
        lambda x: constant + (shape - 1) * np.log(x) - rate * x,
        lambda u: special.gammaincinv(shape, u) / rate,
        (0, None),
    )


def create_beta_prior(a, b):
    constant = -special.betaln(a, b)
    return Prior(
        lambda x: constant + (a - 1) * np.log(x) + (b - 1) * np.log1p(-x), lambda u: special.betaincinv(a, b, u), (0, 1)
    )


class Posterior:
    def __init__(self, name, priors, likelihood):
        self.name, self.priors, self.likelihood = name, priors, likelihood
        self.data = {variable: np.array(value) for variable, value in REFERENCE_VALUES[name]["data"].items()}
        self.log_evidence = REFERENCE_VALUES[name]["log_evidence"]

    def log_likelihood(self, points):
        return self.likelihood(*points.T, **self.data)

    def log_density(self, points):
        log_prior = sum(prior.log_density(x) for prior, x in zip(self.priors, points.T, strict=True))
        return log_prior + self.log_likelihood(points)

    def from_unit_cube(self, probabilities):
        return np.column_stack([prior.quantile(u) for prior, u in zip(self.priors, probabilities.T, strict=True)])

    def draw_prior(self, rng, size):
        return self.from_unit_cube(rng.random((size, len(self.priors))))


def normal_log_likelihood(residuals, tau):
    return 0.5 * residuals.shape[1] * np.log(tau / (2 * np.pi)) - 0.5 * tau * (residuals**2).sum(axis=1)


def banana_log_likelihood(a, b, tau, y):
    """Only a + b² is identified, so the posterior is a thin parabola."""
    return normal_log_likelihood(y - (a + b * b)[:, None], tau)


def two_modes_log_likelihood(theta, alpha, tau, x, y):
    """Two values of theta give the same slope. The higher mode holds a quarter of the mass."""
    return normal_log_likelihood(y - alpha[:, None] - np.outer(np.exp(theta) - theta, x), tau)


def boundary_log_likelihood(prevalence, false_positive, sensitivity, positives, tested):
    """A survey finds fewer positives than false alarms would explain, so the prevalence concentrates at 0."""
    rate = prevalence * sensitivity + (1 - prevalence) * false_positive
    log_binomial_coefficient = -math.log(tested + 1) - special.betaln(positives + 1, tested - positives + 1)
    return log_binomial_coefficient + positives * np.log(rate) + (tested - positives) * np.log1p(-rate)


POSTERIORS = [
    Posterior(
        "banana",
        [create_normal_prior(0, 2), create_normal_prior(0.5, 2), create_gamma_prior(2, 2)],
        banana_log_likelihood,
    ),
    Posterior(
        "two-modes",
        [create_normal_prior(0, 4), create_normal_prior(0, 10), create_gamma_prior(1, 1)],
        two_modes_log_likelihood,
    ),
    Posterior(
        "against-a-bound",
        [create_beta_prior(1, 1), create_beta_prior(12, 388), create_beta_prior(45, 5)],
        boundary_log_likelihood,
    ),
]
