"""Pickles that earlier releases wrote. `stored/N` holds those of storage format N."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import essaim

pytestmark = pytest.mark.filterwarnings("ignore::essaim.UnreliableWarning")

FORMAT_1_DIRECTORY = Path(__file__).parent / "stored/1"


def load_pickle(name):
    return pickle.loads((FORMAT_1_DIRECTORY / f"{name}.pickle").read_bytes())


def run_native(model, data, options):
    return essaim.Fit(model._native.run(data, options, lambda *progress: None))


def test_fit_loads_with_same_draws_and_summary():
    fit = load_pickle("fit")
    expected = json.loads((FORMAT_1_DIRECTORY / "fit.json").read_text("utf-8"))
    assert {name: draws.tolist() for name, draws in fit.draws.items()} == expected["draws"]
    summary = fit.summary()
    assert list(summary.index) == [row["name"] for row in expected["parameters"]]
    for row in expected["parameters"]:
        name = row.pop("name")
        assert summary.loc[name].to_dict() == pytest.approx(row, rel=1e-12)


def test_extension_retains_draws_and_warns_of_new_warmup():
    fit = load_pickle("fit")
    with pytest.warns(essaim.EssaimWarning, match="warmed up again"):
        extended_fit = fit.extend(draws=20)
    for name, draws in fit.draws.items():
        draw_count = draws.shape[1]
        assert extended_fit.draws[name].shape[1] == draw_count + 20
        np.testing.assert_array_equal(extended_fit.draws[name][:, :draw_count], draws)


def test_model_data_and_options_run():
    model, data, options = map(load_pickle, ["model", "data", "options"])
    assert "y[i] ~ dpois(exp(u[site[i]]))" in model.text
    fit = run_native(model, data, options)
    assert list(fit.draws) == ["mu"]
    assert fit.draws["mu"].shape == (3, 15)
    assert (fit.seed, fit.results["method"]) == (7, "mcmc")
    assert "north" in fit.report(labels=True)

    # The stored options hold initial values, which change the draws.
    keywords = {"chains": 3, "draws": 15, "seed": 7, "method": "mcmc", "monitor": "mu"}
    expected_fit = run_native(model, data, essaim._options.to_native({**keywords, "inits": {"mu": 0.5}}))
    np.testing.assert_array_equal(fit.draws["mu"], expected_fit.draws["mu"])
    fit_without_inits = run_native(model, data, essaim._options.to_native(keywords))
    assert not np.array_equal(fit.draws["mu"], fit_without_inits.draws["mu"])


def test_migrated_inputs_pickle_again():
    inputs = [load_pickle(name) for name in ["model", "data", "options"]]
    copies = pickle.loads(pickle.dumps(inputs))
    np.testing.assert_array_equal(run_native(*copies).draws["mu"], run_native(*inputs).draws["mu"])


@pytest.mark.parametrize("name", ["data", "options"])
def test_rejects_truncated_pickle(name):
    from_bytes, (encoded,) = load_pickle(name).__reduce__()
    with pytest.raises(essaim.ResultsError, match="damaged"):
        from_bytes(encoded[: len(encoded) // 2])
