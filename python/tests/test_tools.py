import inspect
import pickle
import re
import subprocess
import sys
import typing

import numpy as np
import pandas as pd
import pytest
from posteriors import BINOMIAL_DATA, BINOMIAL_MEAN, BINOMIAL_MODEL, REGRESSION_DATA, REGRESSION_MODEL, assert_means

import essaim

WEATHER = pd.DataFrame([[0.9, 0.1], [0.5, 0.5]], ["dry", "wet"], ["dry", "wet"])


def get_keywords(function):
    parameters = inspect.signature(function, eval_str=True).parameters
    options = typing.get_args(parameters["options"].annotation)[0].__annotations__ if "options" in parameters else ()
    return {*parameters, *options}


def test_exposes_every_command_and_option(run_command):
    output_flags = {"json", "plan", "estimates", "labels", "help"}
    renamed_flags = {"set": "data", "with": "entrants"}
    # `report` takes --report-labels as `labels`, and `race --vary` is `race_series`.
    exceptions = {
        "converge": {"out"},
        "race": {"vary"},
        "report": {"report_labels"},
        "simulate": {"observe", "write_data", "write_truth"},
    }
    commands = re.findall(r"^  ([a-z-]+) ", run_command("--help").stdout, re.MULTILINE)
    assert "run" in commands
    # `jags` replaces a program, so it has no Python function.
    commands.remove("jags")
    for name in commands:
        flags = re.findall(r"^ +(?:-\w, )?--([a-z-]+)", run_command(name, "--help").stdout, re.MULTILINE)
        options = {renamed_flags.get(flag, flag.replace("-", "_")) for flag in flags} - output_flags
        function = getattr(essaim, name, None) or getattr(essaim.Fit, name.replace("-", "_"))
        assert options - get_keywords(function) == exceptions.get(name, set()), name


def test_module_runs_command_line():
    process = subprocess.run([sys.executable, "-m", "essaim", "--version"], capture_output=True, text=True, check=True)
    assert process.stdout == f"essaim {essaim.__version__}\n"


def test_check_output_matches_command_line(coal, run_command):
    outcome = pickle.loads(pickle.dumps(essaim.check(coal[0], [coal[1], {"unused": 1}])))
    assert outcome.unused_data == outcome["unused_data"] == ["unused"]
    assert f"{outcome}\n" == run_command("check", coal[0], "--data", coal[1], "--set", "unused=1").stdout


def test_summary_and_report_read_coda_files(tmp_path):
    fit = essaim.run(BINOMIAL_MODEL, BINOMIAL_DATA, out=tmp_path / "fit", coda=True, seed=1)
    files = sorted((tmp_path / "fit").glob("CODA*"))
    pd.testing.assert_frame_equal(essaim.summary(*files), fit.summary())
    assert essaim.report(*files, out=tmp_path / "page.html") == (tmp_path / "page.html").read_text("utf-8")


def test_compare_ranks_fits_and_directories(tmp_path):
    options = {"method": "pmc", "log_likelihood": True, "seed": 1}
    essaim.run(REGRESSION_MODEL.replace("x[i], 1", "0, 1"), REGRESSION_DATA, out=tmp_path, **options)
    comparison = essaim.compare({"flat": tmp_path, "sloped": essaim.run(REGRESSION_MODEL, REGRESSION_DATA, **options)})
    assert list(comparison.table("loo").index) == ["sloped", "flat"]
    assert comparison.table("evidence").loc["sloped", "probability_estimate"] > 0.9


def test_merge_concatenates_chains():
    merged = essaim.merge(essaim.run(BINOMIAL_MODEL, BINOMIAL_DATA, seed=seed) for seed in (1, 2))
    assert len(merged.draws["p"]) == 16
    assert_means(merged, [BINOMIAL_MEAN])


def test_race_returns_row_per_entrant():
    race = essaim.race(BINOMIAL_MODEL, BINOMIAL_DATA, ["slice", "pmc"], seed=1)
    assert race.agree
    assert (race.table().loc[["slice", "pmc"], "ess"] >= 1000).all()


def test_converge_estimates_stationary_mean():
    study = essaim.converge(
        BINOMIAL_MODEL, BINOMIAL_DATA, monitor="p", kernel="slice", replicates=200, steps=64, seed=1
    )
    assert study.limit["mean"] == pytest.approx(BINOMIAL_MEAN, abs=1e-3)
    assert len(study.errors) == 200
    assert "<script>" in study.report()


def test_simulate_ignores_observations():
    assert_means(essaim.simulate(BINOMIAL_MODEL, BINOMIAL_DATA, monitor=["p", "cured"], seed=1), [0.5, 50])


def test_fits_simulated_data():
    model = "model { for (i in 1:50) { for (j in 1:2) { y[i, j] ~ dnorm(mu + j, 1e4) } }; mu ~ dnorm(0, 0.01) }"
    data, truth, seed = essaim.simulate_data(model, observe="y", seed=3)
    np.testing.assert_allclose(data["y"] - truth["mu"], [[1, 2]] * 50, atol=0.05)
    assert essaim.run(model, data, seed=seed).draws["mu"].mean() == pytest.approx(truth["mu"], abs=0.005)


def test_markov_reads_frame_array_and_file(tmp_path):
    WEATHER.to_csv(tmp_path / "weather.csv")
    queries = {"start": "wet", "steps": 1, "path": 20, "seed": 1}
    study = essaim.markov(WEATHER, **queries)
    assert study.table()["invariant_probability"].to_dict() == pytest.approx({"dry": 5 / 6, "wet": 1 / 6})
    assert study.laws[0]["probabilities"] == [0.5, 0.5]
    assert study == essaim.markov(tmp_path / "weather.csv", **queries)
    assert study == essaim.markov(WEATHER.to_numpy(), names=["dry", "wet"], **queries)


@pytest.mark.parametrize(
    ("matrix", "message"),
    [([[0.5, 0.4], [0, 1]], "0.9"), ([0.5, 0.5], "rows and columns"), (WEATHER[::-1], "same order")],
)
def test_rejects_invalid_transition_matrix(matrix, message):
    with pytest.raises(essaim.DataError, match=message):
        essaim.markov(matrix)


def test_lists_examples():
    assert "coal" in essaim.examples()
    with pytest.raises(essaim.UsageError, match="the examples are coal"):
        essaim.example("charcoal")
