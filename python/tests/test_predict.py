import pickle

import numpy as np
import pandas as pd
import pytest

import essaim

MODEL = essaim.Model("""model {
  for (i in 1:length(y)) { y[i] ~ dnorm(u[site[i]] + b * x[i], 4) }
  for (j in 1:max(site)) { u[j] ~ dnorm(mu, 1) }
  mu ~ dnorm(0, 0.1)
  b ~ dnorm(0, 0.1)
}""")
OLD_ROWS = pd.DataFrame({"site": [*"abcabc"], "x": [0, 1, 2, 3, 1, 0], "y": [-2, 0.6, 3.1, -0.4, 0.4, 1.8]})
NEW_ROWS = pd.DataFrame({"site": ["c", "new", "b"], "x": [4, 1, -1]})


@pytest.mark.parametrize("method", ["mcmc", "pmc"])
def test_prediction_matches_refit_with_missing_responses(method):
    fit = pickle.loads(pickle.dumps(MODEL.run(OLD_ROWS, method=method, ess=4000, seed=1)))
    predicted = fit.predict(NEW_ROWS, seed=2).summary()
    refitted = MODEL.run(pd.concat([OLD_ROWS, NEW_ROWS]), monitor="y[7:9]", ess=4000, seed=3).summary()
    errors = np.hypot(predicted["mcse"].to_numpy(), refitted["mcse"].to_numpy())
    assert (abs(predicted["mean"].to_numpy() - refitted["mean"].to_numpy()) < 4.5 * errors).all()
    np.testing.assert_allclose(predicted["sd"], refitted["sd"], rtol=0.07)


def test_labels_rows_of_summary():
    prediction = MODEL.run(OLD_ROWS, seed=1).predict(NEW_ROWS, monitor="u", seed=1)
    assert list(prediction.summary(labels=True).index) == ["u[a]", "u[b]", "u[c]", "u[new]"]


def test_names_missing_monitors():
    with pytest.raises(essaim.ModelError, match="--monitor u"):
        MODEL.run(OLD_ROWS, monitor=["mu", "b"], seed=1).predict(NEW_ROWS)


def test_simulate_keeps_supplied_parameters():
    model = "model { y ~ dnorm(mu, 100); mu ~ dnorm(0, 1) }"
    assert essaim.simulate(model, {"mu": 50}, monitor="y", seed=1).draws["y"].mean() == pytest.approx(50, abs=0.02)
