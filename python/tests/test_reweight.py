"""Reusing a fit by reweighting, and densities with a prior or periodic coordinates."""

import numpy as np
import pytest
from scipy import stats

import essaim

MODEL = "model { for (i in 1:length(y)) { y[i] ~ dnorm(mu, 1) }; mu ~ dnorm(0, 1) }"
VALUES = np.random.default_rng(1).normal(0.5, 1, 42)


def compute_log_evidence(count: int) -> float:
    return float(stats.multivariate_normal(np.zeros(count), np.eye(count) + 1).logpdf(VALUES[:count]))


def test_updates_fit_with_evidence() -> None:
    updated = essaim.run(MODEL, {"y": VALUES[:40]}, method="pmc", seed=1).update({"y": VALUES}, seed=2)
    assert updated.results["update"]["reweighted"]
    assert updated.log_evidence is not None
    assert updated.log_evidence.estimate == pytest.approx(compute_log_evidence(42), abs=4.5 * updated.log_evidence.se)


def test_measures_sensitivity_and_cross_validates() -> None:
    fit = essaim.run(MODEL, {"y": VALUES, "half": np.arange(42) // 21}, seed=1)
    assert fit.sensitivity().table().loc["mu", "prior_distance"] < 0.05
    score = fit.cross_validate(by="half", seed=1).table().loc["1"]
    assert score["elpd"] == pytest.approx(compute_log_evidence(42) - compute_log_evidence(21), abs=4.5 * score["mcse"])


def test_integrates_likelihood_over_periodic_prior() -> None:
    prior = [stats.uniform(0, 2 * np.pi), stats.expon()]
    fit = essaim.sample(
        lambda x: stats.vonmises(50).logpdf(x[:, 0]) - x[:, 1], prior=prior, periodic=[0], method="pmc", seed=1
    )
    assert fit.log_evidence is not None
    assert fit.log_evidence.estimate == pytest.approx(-np.log(4 * np.pi), abs=4.5 * fit.log_evidence.se)
