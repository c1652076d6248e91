"""Essaim against its peers: CPU seconds on one thread until the worst variable has a target bulk ESS."""

import hashlib
import json
import math
import shutil
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from draws import Draws
from peers import run_jags, run_nutpie, run_stan, run_stanli
from processes import (
    BINARY_DIRECTORY,
    CACHE_DIRECTORY,
    ROOT,
    detect_instruction_sets,
    measure_peak_megabytes,
    run_command,
)
from simulate import write_data

MAX_STANDARD_ERRORS = 5
# Each peer with the key of its run lengths in case.json. It skips a model without that key.
PEERS = {
    "JAGS": (partial(run_jags, glm=False), "jags"),
    "JAGS-glm": (partial(run_jags, glm=True), "jags"),
    "Stan": (run_stan, "stan"),
    "stanli": (run_stanli, "stan"),
    "nutpie": (run_nutpie, "stan"),
}
MEMORY_HEADING = "Essaim's peak MB"


@dataclass(frozen=True)
class Suite:
    directory: Path
    target_ess: int
    seed_count: int
    measures_memory: bool


@dataclass(frozen=True)
class PeerSelection:
    """The peers to time. The others appear only if their times are cached."""

    names: list[str]
    ignores_cache: bool


SMALL_SUITE = Suite(ROOT / "benchmarks/models", target_ess=4000, seed_count=5, measures_memory=False)
LARGE_SUITE = Suite(ROOT / "benchmarks/large", target_ess=1000, seed_count=3, measures_memory=True)


def prepare_case(suite: Suite, name: str, directory: Path, flags: list[str]) -> Path:
    """Writes a model and its data to `directory`, and returns the path of the peers' cached times for these inputs."""
    shutil.copytree(suite.directory / name, directory, dirs_exist_ok=True)
    write_data(name, directory)
    inputs = [path.read_text() for path in sorted(directory.iterdir())]
    return CACHE_DIRECTORY / "peers" / f"{name}-{hashlib.sha256(repr((flags, inputs)).encode()).hexdigest()[:16]}.json"


def time_peers(
    suite: Suite, directory: Path, case: dict[str, Any], cache_path: Path, selection: PeerSelection
) -> dict[str, Any]:
    """Returns each peer's seconds, minimum ESS and means, from the cache if they are in it."""
    peers = json.loads(cache_path.read_text()) if cache_path.exists() and not selection.ignores_cache else {}
    cache_path.parent.mkdir(exist_ok=True)
    for peer, (run_peer, key) in PEERS.items():
        if peer in peers or peer not in selection.names or key not in case:
            continue
        try:
            peer_run = run_peer(directory, case)
        except RuntimeError as error:
            print(f"{peer} failed: {error}", file=sys.stderr)
            continue
        ess = peer_run.draws.compute_min_ess()
        seconds = peer_run.setup + peer_run.sampling * suite.target_ess / ess
        peers[peer] = {"seconds": seconds, "ess": ess, "means": peer_run.draws.compute_means()}
        cache_path.write_text(json.dumps(peers))
    return peers


def build_command(suite: Suite, monitor: list[str], seed: int, output_directory: Path) -> list[str | Path]:
    options = [f"--ess={suite.target_ess}", f"--seed={seed}", "--threads=1", f"--out={output_directory}"]
    monitors = [f"--monitor={name}" for name in monitor]
    return [BINARY_DIRECTORY / "essaim", "run", "model.bug", "--data=data.json", *monitors, *options]


def time_essaim(
    suite: Suite, directory: Path, monitor: list[str], means: dict[str, list[float]], instructions: str
) -> float:
    """Returns the median over the seeds. A wrong or unreliable result aborts the benchmark."""
    times = []
    for seed in range(1, suite.seed_count + 1):
        output_directory = directory / f"{instructions}-{seed}"
        command = build_command(suite, monitor, seed, output_directory)
        _, seconds = run_command(command, directory, ESSAIM_SIMD=instructions)
        chains = pd.read_csv(output_directory / "draws.csv").groupby(".chain")
        draws = Draws(list(means), np.stack([chain[list(means)].to_numpy().T for _, chain in chains], axis=1))
        for name, (mean, error) in draws.compute_means().items():
            expected, expected_error = means[name]
            if not abs(mean - expected) <= MAX_STANDARD_ERRORS * math.hypot(error, expected_error):
                raise SystemExit(f"{name} has mean {mean:.5g} with seed {seed}, but {expected:.5g} by the peers")
        times.append(seconds * max(1, suite.target_ess / draws.compute_min_ess()))
    return median(times)


def measure_model(suite: Suite, name: str, flags: list[str], selection: PeerSelection) -> dict[str, float]:
    with TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        cache_path = prepare_case(suite, name, directory, flags)
        case = json.loads((directory / "case.json").read_text())
        peers = time_peers(suite, directory, case, cache_path, selection)
        means = max(peers.values(), key=lambda peer: peer["ess"])["means"]
        essaim_times = {
            f"Essaim, {heading}": time_essaim(suite, directory, case["monitor"], means, instructions)
            for heading, instructions in detect_instruction_sets(flags).items()
        }
        command = build_command(suite, case["monitor"], 1, directory / "memory")
        memory = {MEMORY_HEADING: measure_peak_megabytes(command, directory)} if suite.measures_memory else {}
    peer_times = {peer: peers[peer]["seconds"] for peer in PEERS if peer in peers}
    best = min(peer_times.values())
    ratios = {
        f"best peer / {heading.removeprefix('Essaim, ')}": best / seconds for heading, seconds in essaim_times.items()
    }
    row = peer_times | essaim_times | ratios | memory
    print(name, *(f"{heading}: {value:.3g}" for heading, value in row.items()), sep="; ", flush=True)
    return row


def format_cell(value: float | None) -> str:
    return "" if value is None else np.format_float_positional(value, precision=3, fractional=False, trim="-")


def build_table(suite: Suite, names: list[str], flags: list[str], selection: PeerSelection) -> list[list[str]]:
    rows = {name: measure_model(suite, name, flags, selection) for name in names}
    keys = dict.fromkeys([*PEERS, *rows[names[0]]])
    headings = [key for key in keys if any(key in row for row in rows.values())]
    complete = [key for key in headings if all(key in row for row in rows.values())]
    rows["**geometric mean**"] = {key: geometric_mean(row[key] for row in rows.values()) for key in complete}
    return [
        ["model", *headings],
        *([name, *(format_cell(row.get(key)) for key in headings)] for name, row in rows.items()),
    ]
