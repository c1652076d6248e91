"""Runs the model in a directory on JAGS, CmdStan, stanli and nutpie."""

import json
import os
import platform
import re
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import nutpie
import pandas as pd
import stanli
from numpy.typing import NDArray
from nutpie.compile_stan import CompiledStanModel

from draws import Draws
from processes import CACHE_DIRECTORY, ROOT, run_command

CHAIN_COUNT = 4
CMDSTAN = "cmdstan=2.39"
OPTIMIZATION_FLAGS = ["STANCFLAGS=--O1", "O=3", "CXXFLAGS_OPTIM=-march=native", "STAN_NO_RANGE_CHECKS=true"]


@dataclass(frozen=True)
class PeerRun:
    draws: Draws
    setup: float  # CPU seconds building the graph and warming up
    sampling: float  # CPU seconds drawing


def run_jags(directory: Path, case: dict[str, Any], glm: bool) -> PeerRun:
    request = {"monitor": case["monitor"], "chains": CHAIN_COUNT, "glm": glm, **case["jags"]}
    (directory / "request.json").write_text(json.dumps(request))
    run_command(["Rscript", ROOT / "benchmarks/jags.R"], directory)
    response = json.loads((directory / "response.json").read_text())
    values = np.fromfile(directory / "draws.bin").reshape(len(response["names"]), CHAIN_COUNT, -1)
    return PeerRun(Draws(response["names"], values), response["setup"], response["sampling"])


def compile_stan(binary: Path) -> None:
    prefix, object_directory = CACHE_DIRECTORY / "stan", CACHE_DIRECTORY / "stan-objects"
    cmdstan = prefix / "bin/cmdstan"
    if not cmdstan.exists():
        run_command(["micromamba", "create", "--yes", "--prefix", prefix, "--channel", "conda-forge", CMDSTAN])
    # CmdStan's own main.o cannot serve: Eigen aligns its memory differently under -march=native.
    if not object_directory.exists():
        object_directory.mkdir()
        shutil.copy(cmdstan / "src/cmdstan/main.cpp", object_directory)
    header = object_directory / "stan/model/model_header.hpp.gch"
    make = ["make", "-C", cmdstan, *OPTIMIZATION_FLAGS, f"CMDSTAN_MAIN={object_directory / 'main.cpp'}"]
    # Inherited flags are dropped, as an -O2 among them would override -O3.
    run_command(
        [*make, f"PRECOMPILED_MODEL_HEADER={header}", header, binary],
        PATH=f"{prefix / 'bin'}{os.pathsep}{os.environ['PATH']}",
        CXX=f"{platform.machine()}-conda-linux-gnu-c++",
        CXXFLAGS=f"-I {object_directory}",
        CPPFLAGS="-DNDEBUG",
    )


def write_stan_inputs(directory: Path) -> None:
    """Stan's JSON has no missing values, so its models take -1 for one."""
    for name in ["data", "inits"]:
        (directory / f"stan-{name}.json").write_text((directory / f"{name}.json").read_text().replace("null", "-1"))


def run_stan(directory: Path, case: dict[str, Any]) -> PeerRun:
    compile_stan(directory / "model")
    write_stan_inputs(directory)
    arguments = [
        *("sample", f"num_warmup={case['stan']['warmup']}", f"num_samples={case['stan']['draws']}"),
        *("algorithm=hmc", f"metric={case['stan_metric']}", "data", "file=stan-data.json", "init=stan-inits.json"),
        *("random", "seed=1", "output", "file=stan.csv", "refresh=0"),
    ]
    chains, setup, sampling = [], 0.0, 0.0
    for chain in range(1, CHAIN_COUNT + 1):
        _, seconds = run_command([directory / "model", f"id={chain}", *arguments], directory)
        output = directory / "stan.csv"
        chains.append(pd.read_csv(output, comment="#", usecols=lambda name: name.split(".")[0] in case["monitor"]))
        warmup_time, sampling_time = map(
            float, re.findall(r" (\S+) seconds \((?:Warm-up|Sampling)\)", output.read_text())
        )
        setup += seconds * warmup_time / (warmup_time + sampling_time)
        sampling += seconds * sampling_time / (warmup_time + sampling_time)
    columns = (column.split(".") for column in chains[0].columns)
    names = [f"{name}[{','.join(indices)}]" if indices else name for name, *indices in columns]
    return PeerRun(Draws(names, np.stack([chain.to_numpy().T for chain in chains], axis=1)), setup, sampling)


def time_sampler(
    sample: Callable[[int], dict[str, NDArray[np.float64]]], draw_count: int, loading_seconds: float
) -> PeerRun:
    """`sample` warms up and returns arrays by chain and draw. A run with a few draws measures warm-up."""
    start = time.process_time()
    sample(CHAIN_COUNT)
    warmup_seconds = time.process_time() - start
    arrays = sample(draw_count)
    sampling_seconds = max(0.0, time.process_time() - start - 2 * warmup_seconds)
    columns = {
        f"{name}[{','.join(str(position + 1) for position in index)}]" if index else name: array[(..., *index)]
        for name, array in arrays.items()
        for index in np.ndindex(array.shape[2:])
    }
    draws = Draws(list(columns), np.stack(list(columns.values())))
    return PeerRun(draws, loading_seconds + warmup_seconds, sampling_seconds)


def run_stanli(directory: Path, case: dict[str, Any]) -> PeerRun:
    write_stan_inputs(directory)
    start = time.process_time()
    model = stanli.Model(
        stan_file=str(directory / "model.stan"), data=str(directory / "stan-data.json"), fast_math=True
    )
    options = {"chains": CHAIN_COUNT, "parallel_chains": 1, "warmup": case["stan"]["warmup"], "seed": 1, "refresh": 0}

    def sample(draw_count: int) -> dict[str, NDArray[np.float64]]:
        fit = model.sample(samples=draw_count, metric=case["stan_metric"], **options)
        return {name: fit.draws(name) for name in case["monitor"]}

    return time_sampler(sample, case["stan"]["draws"], time.process_time() - start)


def run_nutpie(directory: Path, case: dict[str, Any]) -> PeerRun:
    """Uses the low-rank metric. The density is stanli's, through its BridgeStan interface, which needs no download."""
    write_stan_inputs(directory)
    bridge = stanli.bridgestan_model(stan_file=str(directory / "model.stan"), data=str(directory / "stan-data.json"))
    library = nutpie._lib.StanLibrary(bridge.lib_path)
    data = json.loads(bridge.data)
    start = time.process_time()
    model = CompiledStanModel(code="", library=library, data=None, model=None, dims={}, _coords={}).with_data(**data)
    options = {"chains": CHAIN_COUNT, "cores": 1, "tune": case["stan"]["warmup"], "seed": 1, "progress_bar": False}

    def sample(draw_count: int) -> dict[str, NDArray[np.float64]]:
        trace = nutpie.sample(model, draws=draw_count, low_rank_modified_mass_matrix=True, save_warmup=False, **options)
        return {name: trace.posterior[name].to_numpy() for name in case["monitor"]}

    return time_sampler(sample, case["stan"]["draws"], time.process_time() - start)
