import json
import pickle
import re
from datetime import timedelta
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from posteriors import (
    BINOMIAL_DATA,
    BINOMIAL_MEAN,
    BINOMIAL_MODEL,
    LONG_RUN_OPTIONS,
    REGRESSION_DATA,
    REGRESSION_MODEL,
    assert_means,
    assert_same_draws,
)

import essaim


def test_coal_example_matches_exact_posterior(coal):
    model, table = coal
    data = {"disasters": pd.read_csv(table)["disasters"]}
    fit = essaim.run(model, data=data, monitor=["theta"], method="pmc", ess=4000, seed=1)
    assert_means(fit, [3.0642])
    assert fit.summary().loc["theta", "ess_bulk"] >= 4000
    assert abs(fit.log_evidence.estimate + 177.8042) < 4 * fit.log_evidence.se + 1e-4


def test_draws_and_summary_match_command_line(coal, run_command, tmp_path):
    process = run_command("run", coal[0], "--data", coal[1], "--seed", 5, "--out", tmp_path, "--json")
    fit = essaim.run(*coal, seed=5)
    assert_same_draws(fit, essaim.load(tmp_path))
    assert fit.summary()["mean"].to_dict() == {
        row["name"]: row["mean"] for row in json.loads(process.stdout)["parameters"]
    }
    written = pd.read_csv(tmp_path / "draws.csv", converters={"theta": float})
    np.testing.assert_array_equal(fit.draws["theta"][2], written.loc[written[".chain"] == 3, "theta"])


def test_draws_have_variable_shape_and_dtype():
    model = """model {
      for (i in 1:2) { for (j in 1:3) { m[i, j] ~ dnorm(10 * i + j, 100) } }
      partial[2] ~ dnorm(0, 1)
      k ~ dpois(3)
    }"""
    fit = essaim.run(model, chains=4, draws=500, seed=1)
    assert fit.draws["m"].shape == (4, 500, 2, 3)
    np.testing.assert_allclose(fit.draws["m"].mean(axis=(0, 1)), [[11, 12, 13], [21, 22, 23]], atol=0.02)
    assert np.isnan(fit.draws["partial"]).all(axis=(0, 1)).tolist() == [True, False]
    assert (fit.draws["k"].shape, fit.draws["k"].dtype) == ((4, 500), np.int64)
    assert not fit.draws["m"].flags.writeable
    with pytest.raises(KeyError, match="z was not recorded"):
        fit.draws["z"]


def test_resamples_pmc_draws():
    fit = essaim.run(BINOMIAL_MODEL, BINOMIAL_DATA, method="pmc", ess=20_000, seed=1)
    assert np.average(fit.particles["p"], weights=fit.weights) == pytest.approx(fit.summary().loc["p", "mean"])
    exact_sd = np.sqrt(BINOMIAL_MEAN * (1 - BINOMIAL_MEAN) / 103)
    assert fit.draws["p"].std() == pytest.approx(exact_sd, rel=0.02)
    assert fit.particles["p"].std() != pytest.approx(exact_sd, rel=0.02)


def test_generates_and_records_seed():
    fit = essaim.run(BINOMIAL_MODEL, BINOMIAL_DATA)
    assert_same_draws(fit, essaim.run(BINOMIAL_MODEL, BINOMIAL_DATA, seed=np.uint64(fit.seed)))


def test_model_fits_data_of_any_size():
    model = pickle.loads(
        pickle.dumps(essaim.Model("model { for (i in 1:length(y)) { y[i] ~ dpois(r) }; r ~ dexp(1) }"))
    )
    assert_means(model.run({"y": [3, 4]}, seed=1), [8 / 3])
    assert_means(model.run({"y": [3, 4, 5, 6]}, seed=1), [19 / 5])


def test_passes_initial_values_to_engine():
    with pytest.raises(essaim.EssaimError, match="seven"):
        essaim.run(BINOMIAL_MODEL, BINOMIAL_DATA, method="mcmc", inits=[{"p": 0.5}, {"p": "seven"}])


def test_attributes_unreliable_warning_to_caller():
    with pytest.warns(essaim.UnreliableWarning, match="do not trust this answer") as caught:
        fit = essaim.run(REGRESSION_MODEL, REGRESSION_DATA, draws=10, seed=1)
    assert not fit.reliable
    assert fit.reasons[0] in str(caught[-1].message)
    assert fit.reasons[0] in repr(fit)
    assert caught[-1].filename == __file__


def test_stops_run_at_max_time():
    with pytest.warns(essaim.UnreliableWarning):
        fit = essaim.run(REGRESSION_MODEL, REGRESSION_DATA, **LONG_RUN_OPTIONS, max_time=timedelta(seconds=2))
    assert fit.results["ending"] == "time-limit"


def test_error_message_matches_command_line(run_command, tmp_path):
    model = tmp_path / "model.bug"
    model.write_text(BINOMIAL_MODEL)
    with pytest.raises(essaim.ModelError, match="cured is 27") as raised:
        essaim.run(model, {"cured": 27, "n": 21})
    process = run_command("run", model, "--set", "cured=27", "--set", "n=21")
    assert (process.returncode, process.stderr) == (1, f"error: {raised.value}\n")


@pytest.mark.parametrize(
    ("options", "error_type", "message"),
    [
        ({"monitors": "p"}, TypeError, "did you mean 'monitor'"),
        ({"method": "gibbs"}, essaim.UsageError, "method: .*gibbs.*mcmc"),
        ({"ess": -1}, essaim.UsageError, "ess must be from 1"),
        ({"chains": 2.5}, essaim.UsageError, "chains: "),
        ({"seed": -1}, essaim.UsageError, "seed: "),
        ({"parts": 0}, essaim.UsageError, "parts must be"),
        ({"order": "C"}, essaim.UsageError, "order must be"),
        ({"coda": True}, essaim.UsageError, "coda needs out"),
        ({"executor": 4}, TypeError, "executor must be"),
    ],
)
def test_reports_invalid_option(options, error_type, message):
    with pytest.raises(error_type, match=message):
        essaim.run(BINOMIAL_MODEL, BINOMIAL_DATA, **options)


def test_reports_missing_model_file():
    with pytest.raises(essaim.DataError, match=r"absent\.bug"):
        essaim.run("absent.bug")


@pytest.mark.parametrize("method", ["mcmc", "pmc"])
def test_extends_identically_after_saving_and_pickling(method, tmp_path):
    fit = essaim.run(REGRESSION_MODEL, REGRESSION_DATA, method=method, draws=2000, seed=1)
    fit.save(tmp_path)
    longer = fit.extend(draws=500)
    assert longer.particles["b"].shape[1] == 2500
    np.testing.assert_array_equal(longer.particles["b"][:, :2000], fit.particles["b"])
    assert_same_draws(longer, essaim.load(tmp_path).extend(draws=500))
    assert_same_draws(longer, pickle.loads(pickle.dumps(fit)).extend(draws=500))
    assert_same_draws(longer, essaim.resume(tmp_path, draws=500))


@pytest.mark.parametrize("parts", [1, 2])
def test_rejects_directory_with_unrelated_files(parts, tmp_path):
    (tmp_path / "thesis.tex").write_text("unrelated content")
    with pytest.raises(essaim.ResultsError, match=r"thesis\.tex") as raised:
        essaim.run(BINOMIAL_MODEL, BINOMIAL_DATA, out=tmp_path, parts=parts, seed=1)
    assert [file.name for file in tmp_path.iterdir()] == ["thesis.tex"]
    assert parts == 1 or raised.value.fit.reliable


def test_estimates_find_modal_change_point(coal):
    estimates = essaim.run(*coal, monitor="k", ess=10_000, seed=1).estimates(0.9)
    assert estimates.loc["k", "mode_value"] == 41


def test_embeds_report_in_sandboxed_iframe(tmp_path):
    class TagCollector(HTMLParser):
        def handle_starttag(self, tag, attributes):
            tags.append((tag, dict(attributes)))

    tags = []
    fit = essaim.run(BINOMIAL_MODEL + ' # "></iframe><script>', BINOMIAL_DATA, seed=1)
    TagCollector().feed(fit._repr_html_())
    [(tag, attributes)] = tags
    assert (tag, attributes["sandbox"]) == ("iframe", "allow-scripts")
    assert attributes["srcdoc"] == fit.report(tmp_path / "fit.html") == (tmp_path / "fit.html").read_text("utf-8")
    assert re.match("<!doctype html>", attributes["srcdoc"], re.IGNORECASE)
