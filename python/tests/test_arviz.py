import arviz
import matplotlib
import numpy as np
import pytest
from posteriors import REGRESSION_DATA, REGRESSION_MODEL
from scipy.stats import norm

import essaim

matplotlib.use("agg")


@pytest.mark.parametrize("method", ["mcmc", "pmc"])
def test_arviz_matches_summary_and_loo(method):
    fit = essaim.run(REGRESSION_MODEL, REGRESSION_DATA, method=method, log_likelihood=True, ess=4000, seed=1)
    converted, essaim_summary = fit.to_arviz(), fit.summary()
    arviz_summary = arviz.summary(converted, round_to="none")
    assert list(arviz_summary.index) == list(essaim_summary.index) == ["b[1]", "b[2]"]
    assert (abs(arviz_summary["mean"] - essaim_summary["mean"]) < 3 * essaim_summary["mcse"]).all()
    np.testing.assert_allclose(arviz_summary["ess_bulk"], essaim_summary["ess_bulk"], rtol=0.3)
    loo = arviz.loo(converted, pointwise=True)
    assert np.sum(loo["loo_i" if arviz.__version__.startswith("0.") else "elpd_i"].values) == pytest.approx(
        fit.results["criteria"]["loo"]["elpd"]["estimate"], abs=0.1
    )
    assert arviz.plot_trace(converted) is not None


def test_omits_missing_observations():
    model = "model { for (i in 1:2) { for (j in 1:2) { y[i, j] ~ dpois(r) } }; r ~ dgamma(20, 4) }"
    fit = essaim.run(model, {"y": [[4, None], [6, 5]]}, monitor="r", log_likelihood=True, predictive=True, seed=1)
    converted = fit.to_arviz()
    assert converted["observed_data"]["y"].to_series().to_dict() == {"1,1": 4, "2,1": 6, "2,2": 5}
    assert converted["posterior_predictive"]["y"].shape == converted["log_likelihood"]["y"].shape
    np.testing.assert_array_equal(
        converted["log_likelihood"]["y"].sel(y_dim_0="2,1"), fit.log_likelihood["y"][..., 1, 0]
    )


def test_preserves_indices_of_monitored_range():
    converted = essaim.run(REGRESSION_MODEL, REGRESSION_DATA, monitor="b[2]", seed=1).to_arviz()
    assert list(arviz.summary(converted).index) == ["b[2]"]


GROUP_MODEL = """model {
  for (i in 1:length(y)) { y[i] ~ dnorm(u[site[i]], 1) }
  for (j in 1:2) { u[j] ~ dnorm(draw, 4) }
  draw ~ dnorm(1, 0.25)
}"""
GROUP_DATA = {"y": [0.5, 2.0, 1.0], "site": ["south", "north", "south"]}


def test_labels_coordinates_and_renames_dimension_names():
    fit = essaim.run(GROUP_MODEL, GROUP_DATA, seed=1)
    posterior = fit.to_arviz()["posterior"]
    np.testing.assert_array_equal(posterior["u"].sel(site="south"), fit.draws["u"][..., 1])
    np.testing.assert_array_equal(posterior["draw_"], fit.draws["draw"])
    assert list(fit.to_arviz(labels=False)["posterior"]["u_dim_0"]) == [1, 2]


@pytest.mark.parametrize("method", ["mcmc", "pmc"])
def test_has_log_prior_and_joint_density(method):
    fit = essaim.run(GROUP_MODEL, GROUP_DATA, method=method, seed=1)
    converted, effects, center = fit.to_arviz(), fit.draws["u"], fit.draws["draw"]
    effect_priors, center_prior = norm.logpdf(effects, center[..., None], 0.5), norm.logpdf(center, 1, 2)
    np.testing.assert_allclose(converted["log_prior"]["u"], effect_priors)
    np.testing.assert_allclose(converted["log_prior"]["draw_"], center_prior)
    log_likelihood = norm.logpdf(GROUP_DATA["y"], effects[..., [1, 0, 1]]).sum(-1)
    np.testing.assert_allclose(converted["sample_stats"]["lp"], log_likelihood + effect_priors.sum(-1) + center_prior)


def test_omits_log_prior_whose_parent_is_not_monitored():
    assert list(essaim.run(GROUP_MODEL, GROUP_DATA, monitor="draw", seed=1).to_arviz()["log_prior"]) == ["draw_"]
    assert "log_prior" not in essaim.run(GROUP_MODEL, GROUP_DATA, monitor="u", seed=1).to_arviz()
