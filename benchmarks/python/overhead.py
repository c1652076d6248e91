"""The overhead of Python, in CPU time on one thread: against the command line, and over many refits."""

import json
import resource
import shutil
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import essaim
import numpy as np

from simulate import write_data

ROOT = Path(__file__).resolve().parents[2]
OPTIONS = {"ess": 4000, "seed": 1, "threads": 1}
REPEAT_COUNT = 9
REFIT_COUNT = 1000


def measure_cpu_seconds(task):
    def get_cpu_time():
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.process_time() + children.ru_utime + children.ru_stime

    before = get_cpu_time()
    task()
    return get_cpu_time() - before


def compare_with_command(directory):
    """Both end with the table, and write no files. Python starts from arrays, as its users do."""
    monitor = json.loads((directory / "case.json").read_text())["monitor"]
    data = {name: np.array(value, float) for name, value in json.loads((directory / "data.json").read_text()).items()}
    command = [ROOT / "target/release/essaim", "run", directory / "model.bug", "--data", directory / "data.json"]
    command += [f"--monitor={name}" for name in monitor] + [f"--{name}={value}" for name, value in OPTIONS.items()]
    variants = [
        lambda: subprocess.run(command, check=True, capture_output=True),
        lambda: essaim.run(directory / "model.bug", data, monitor=monitor, **OPTIONS).summary(),
    ]
    command_seconds, python_seconds = np.min(
        [[measure_cpu_seconds(variant) for variant in variants] for _ in range(REPEAT_COUNT)], axis=0
    )
    times = f"command {1e3 * command_seconds:7.1f} ms   Python {1e3 * python_seconds:7.1f} ms"
    print(f"{directory.name:20} {times}   {python_seconds / command_seconds:.2f}", flush=True)


def time_refits():
    """Medians of the wall time, which is what the engine records."""
    model = essaim.Model("""model {
      for (i in 1:length(y)) { y[i] ~ dnorm(mu, tau) }
      mu ~ dnorm(0, 0.01)
      tau ~ dgamma(1, 1)
    }""")
    datasets = [{"y": y} for y in np.random.default_rng(1).normal(size=(REFIT_COUNT, 20))]
    call_times, engine_times = [], []
    for seed, data in enumerate(datasets):
        start_time = time.perf_counter()
        fit = model.run(data, seed=seed, threads=1)
        call_times.append(time.perf_counter() - start_time)
        engine_times.append(fit.results["seconds"])
    call_times, engine_times = 1e3 * np.array(call_times), 1e3 * np.array(engine_times)
    overhead = np.median(call_times - engine_times)
    print(f"a refit: {np.median(call_times):.3f} ms, of which {overhead:.3f} ms is outside the engine's run")
    run_many_seconds = measure_cpu_seconds(lambda: essaim.run_many(model, datasets, seed=0, threads=1))
    print(f"a refit in run_many: {1e3 * run_many_seconds / REFIT_COUNT:.3f} ms")


if __name__ == "__main__":
    for source in sorted((ROOT / "benchmarks/models").iterdir()):
        with TemporaryDirectory() as temporary_directory:
            directory = shutil.copytree(source, Path(temporary_directory) / source.name)
            write_data(source.name, directory)
            compare_with_command(directory)
    time_refits()
