"""The answer for a seed does not depend on where it ran."""

import multiprocessing
import os
import signal
import traceback
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import pytest
from dask import config
from distributed import Client, LocalCluster, WorkerPlugin
from posteriors import (
    BINOMIAL_DATA,
    BINOMIAL_MEAN,
    BINOMIAL_MODEL,
    BOUNDS,
    LOG_EVIDENCE,
    MEANS,
    REGRESSION_DATA,
    REGRESSION_MODEL,
    assert_means,
    assert_same_draws,
    log_density,
    raise_division_error,
)

import essaim


@pytest.fixture(scope="module")
def dask():
    addresses = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    # A busy machine may be slow to replace a worker, and the cluster must not time out on it.
    timeout_config = config.set({"distributed.deploy.lost-worker-timeout": "10m"})
    with (
        timeout_config,
        LocalCluster(n_workers=2, threads_per_worker=1, **addresses) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def processes():
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        yield pool


@pytest.fixture(scope="module")
def threads():
    with ThreadPoolExecutor(3) as pool:
        yield pool


@pytest.fixture(params=["threads", "processes", "dask"])
def executor(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize("method", ["mcmc", "pmc"])
@pytest.mark.parametrize("parts", [1, 3])
def test_model_draws_match_local_run(executor, method, parts):
    run = partial(essaim.run, REGRESSION_MODEL, REGRESSION_DATA, method=method, parts=parts, seed=1)
    assert_same_draws(run(executor=executor), run())


@pytest.mark.parametrize("parts", [1, 2])
def test_density_draws_match_local_run(executor, parts):
    run = partial(essaim.sample, log_density, bounds=BOUNDS, method="pmc", parts=parts, seed=1)
    fit = run(executor=executor)
    assert_same_draws(fit, run())
    assert_means(fit, MEANS)
    assert abs(fit.log_evidence.estimate - LOG_EVIDENCE) < 4 * fit.log_evidence.se


def test_run_many_uses_consecutive_seeds(executor):
    datasets = [{"cured": cured, "n": 100} for cured in range(10, 60, 10)]
    fits = essaim.run_many(BINOMIAL_MODEL, iter(datasets), executor=executor, seed=7)
    for seed, (data, fit) in enumerate(zip(datasets, fits, strict=True), 7):
        assert_same_draws(fit, essaim.run(BINOMIAL_MODEL, data, seed=seed))


def test_propagates_worker_errors(executor):
    with pytest.raises(ZeroDivisionError, match="density failed") as raised:
        essaim.sample(raise_division_error, 2, executor=executor)
    assert "in raise_division_error" in "".join(traceback.format_exception(raised.value))
    with pytest.raises(essaim.ModelError, match="cured is 101"):
        essaim.run(BINOMIAL_MODEL, {"cured": 101, "n": 100}, executor=executor, parts=2)


def test_merges_and_saves_parts_locally(tmp_path):
    fit = essaim.run(BINOMIAL_MODEL, BINOMIAL_DATA, parts=3, chains=2, ess=3000, seed=1, out=tmp_path)
    assert_means(fit, [BINOMIAL_MEAN])
    assert len({chain.tobytes() for chain in fit.draws["p"]}) == 6
    assert_same_draws(fit, essaim.load(tmp_path))


def test_raises_or_returns_dataset_errors():
    datasets = [BINOMIAL_DATA, "absent.json", {"cured": 101, "n": 100}, BINOMIAL_DATA]
    with pytest.raises(essaim.ModelError, match="data set 1"):
        essaim.run_many(BINOMIAL_MODEL, datasets[::2])
    outcomes = essaim.run_many(BINOMIAL_MODEL, datasets, return_errors=True, seed=1)
    assert list(map(type, outcomes)) == [essaim.Fit, essaim.DataError, essaim.ModelError, essaim.Fit]
    assert outcomes[3].seed == 4


def test_combines_warnings_of_unreliable_fits():
    with pytest.warns(essaim.UnreliableWarning, match="in 12 of 12 fits") as caught:
        essaim.run_many(BINOMIAL_MODEL, [BINOMIAL_DATA] * 12, draws=5, seed=1)
    assert len(caught) == 1


def kill_first_caller(marker_file):
    """Kills the first worker that calls this."""
    with suppress(FileExistsError):
        marker_file.touch(exist_ok=False)
        os.kill(os.getpid(), signal.SIGKILL)


class KillWorkerPlugin(WorkerPlugin):
    """Kills a worker that has finished one task and is starting another."""

    def __init__(self, marker_file):
        self.marker_file, self.started_count = marker_file, 0

    def transition(self, key, start, finish, **details):
        self.started_count += finish == "executing"
        if self.started_count > 1:
            kill_first_caller(self.marker_file)


@pytest.mark.parametrize(
    "run",
    [
        partial(essaim.run, REGRESSION_MODEL, REGRESSION_DATA, method="mcmc", parts=6, seed=1),
        partial(essaim.sample, log_density, bounds=BOUNDS, method="pmc", seed=1),
    ],
    ids=["parts", "batches"],
)
def test_recovers_from_killed_worker(dask, run, tmp_path):
    dask.wait_for_workers(2, timeout=300)
    dask.register_plugin(KillWorkerPlugin(tmp_path / "killed"), name="kill-worker")
    fit = run(executor=dask)
    assert (tmp_path / "killed").exists()
    assert_same_draws(fit, run())
