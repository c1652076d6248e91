"""A density that costs 1 ms a point, on one worker and on two, in wall time.

With `--busy` the density spins, and so needs two idle cores beside the scheduler's. Otherwise it sleeps, as a call to
another machine would.
"""

import argparse
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial

import essaim
from densities import POSTERIORS
from distributed import Client, LocalCluster

SECONDS_PER_POINT = 1e-3
POSTERIOR = POSTERIORS[1]


def slow_log_density(busy, points):
    if busy:
        end = time.thread_time() + SECONDS_PER_POINT * len(points)
        while time.thread_time() < end:
            pass
    else:
        time.sleep(SECONDS_PER_POINT * len(points))
    return POSTERIOR.log_density(points)


@contextmanager
def start_dask_workers(worker_count):
    addresses = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with LocalCluster(n_workers=worker_count, threads_per_worker=1, **addresses) as cluster, Client(cluster) as client:
        # Workers import what they need before the clock starts.
        client.run(lambda: (essaim.__version__, POSTERIOR.name))
        yield client


CONFIGURATIONS = {
    "dask-parts": (start_dask_workers, 2),
    "dask-batches": (start_dask_workers, 1),
    "process-batches": (ProcessPoolExecutor, 1),
}


def time_sampling(create_executor, worker_count, parts, busy):
    options = {"bounds": [prior.bounds for prior in POSTERIOR.priors], "method": "pmc", "ess": 4000, "seed": 1}
    with create_executor(worker_count) as executor:
        start_time = time.perf_counter()
        essaim.sample(
            partial(slow_log_density, busy), cost=SECONDS_PER_POINT, executor=executor, parts=parts, **options
        )
        return time.perf_counter() - start_time


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--busy", action="store_true")
    parser.add_argument("--configuration", action="append", choices=CONFIGURATIONS)
    arguments = parser.parse_args()
    for configuration in arguments.configuration or CONFIGURATIONS:
        create_executor, parts = CONFIGURATIONS[configuration]
        one_worker_seconds, two_worker_seconds = (
            time_sampling(create_executor, worker_count, parts, arguments.busy) for worker_count in (1, 2)
        )
        speedup = one_worker_seconds / two_worker_seconds
        times = f"{one_worker_seconds:.1f} s on one worker, {two_worker_seconds:.1f} s on two"
        print(f"{configuration:16} {times}: {speedup:.2f} times", flush=True)


if __name__ == "__main__":
    main()
