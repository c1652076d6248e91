"""The figures of docs/pmc.md: the schemes compared, the evaluations on hard posteriors, and a comparison with NumPy."""

import json
import statistics
import subprocess
import time
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import gammaln, logsumexp, softmax

from processes import BINARY_DIRECTORY, ROOT, run_command

EXAMPLE = ROOT / "examples/censored-exponential"
SCHEMES = ["mixture", "importance", "local", "completion", "rao-blackwell"]
PARTICLE_COUNT, ROUND_COUNT, SEED_COUNT, REPEAT_COUNT = 1000, 30, 20, 5
PRIOR_SHAPE, PRIOR_RATE = 0.1, 0.1
EXACT_MEAN, EXACT_LOG_EVIDENCE = 1.284348, -8.672645


def build_command(scheme: str, seed: int) -> list[str | Path]:
    options = [
        f"--scheme={scheme}",
        f"--particles={PARTICLE_COUNT}",
        f"--rounds={ROUND_COUNT}",
        f"--seed={seed}",
        "--threads=1",
    ]
    return [BINARY_DIRECTORY / "essaim", "run", "model.bug", "--data=data.json", "--monitor=theta", "--json", *options]


def run_scheme(scheme: str, seed: int) -> dict[str, Any]:
    """Exit status 3 (an unreliable result) is not an error here."""
    return json.loads(subprocess.run(build_command(scheme, seed), cwd=EXAMPLE, capture_output=True, check=False).stdout)


def logsumexp_rows(terms: np.ndarray) -> np.ndarray:
    """In place, which is several times faster than scipy's logsumexp."""
    row_maxima = terms.max(axis=1, keepdims=True)
    terms -= row_maxima
    return np.log(np.exp(terms, out=terms).sum(axis=1)) + row_maxima[:, 0]


def run_numpy_rao_blackwell(seed: int) -> tuple[float, float]:
    """The posterior mean and the log evidence. A completion enters only by its sum of excesses over the limit."""
    data = json.loads((EXAMPLE / "data.json").read_text())
    censored = sum(data["censored"])
    shape = PRIOR_SHAPE + len(data["t"])
    rate = PRIOR_RATE + sum(data["limit"] if t is None else t for t in data["t"])
    log_prior_constant = PRIOR_SHAPE * np.log(PRIOR_RATE) - gammaln(PRIOR_SHAPE)
    rng = np.random.default_rng(seed)
    previous_theta = rng.gamma(shape - censored, 1 / rate, PARTICLE_COUNT)
    thetas, log_weights = [], []
    for _ in range(ROUND_COUNT):
        excess = rng.exponential(size=(PARTICLE_COUNT, censored)).sum(axis=1) / previous_theta
        theta = rng.gamma(shape, 1 / (rate + excess))
        log_transition = censored * np.log(previous_theta) - previous_theta * excess
        log_numerator = logsumexp_rows(np.outer(-theta, excess) - log_transition)
        log_denominator = logsumexp_rows(
            np.outer(-theta - previous_theta, excess) + (shape * np.log(rate + excess) - log_transition)
        )
        log_weight = (
            log_numerator - log_denominator - censored * np.log(previous_theta) + log_prior_constant + gammaln(shape)
        )
        thetas.append(theta)
        log_weights.append(log_weight)
        previous_theta = rng.choice(theta, PARTICLE_COUNT, p=softmax(log_weight))
    pooled = np.concatenate(log_weights)
    return float(softmax(pooled) @ np.concatenate(thetas)), float(logsumexp(pooled) - np.log(pooled.size))


def root_mean_square(values: list[float]) -> float:
    return float(np.sqrt(np.mean(np.square(values))))


def format_scheme_row(scheme: str) -> str:
    results = [run_scheme(scheme, seed) for seed in range(1, SEED_COUNT + 1)]
    results = [result for result in results if result["reliable"]]
    ess_fractions = [
        round_stats["ess"] / round_stats["particles"]
        for result in results
        for round_stats in result["rounds"]
        if round_stats["kept"]
    ]
    means = [result["parameters"][0] for result in results]
    evidences = [result["log_evidence"] for result in results]
    errors = [
        [mean["mean"] - EXACT_MEAN for mean in means],
        [mean["mcse"] for mean in means],
        [evidence["estimate"] - EXACT_LOG_EVIDENCE for evidence in evidences],
        [evidence["se"] for evidence in evidences],
    ]
    cells = [
        f"`{scheme}`",
        f"{statistics.mean(ess_fractions):.0%}",
        *(f"{root_mean_square(values):.4f}" for values in errors),
    ]
    return f"| {' | '.join(cells)} | {len(results)} |"


def format_evaluations_row(directory: Path) -> str:
    arguments = [
        BINARY_DIRECTORY / "essaim",
        "run",
        "model.bug",
        "--data=data.json",
        "--method=pmc",
        "--ess=4000",
        "--json",
    ]
    counts = [
        json.loads(run_command([*arguments, f"--seed={seed}"], directory)[0])["evaluations"]
        for seed in range(1, SEED_COUNT + 1)
    ]
    return f"| `{directory.name}` | {statistics.geometric_mean(counts):,.0f} |"


def main() -> None:
    print(*map(format_scheme_row, SCHEMES), sep="\n")
    print(*map(format_evaluations_row, sorted((ROOT / "benchmarks/posteriors").iterdir())), sep="\n")
    essaim_times, peer_times = [], []
    for seed in range(1, REPEAT_COUNT + 1):
        essaim_times.append(run_command(build_command("rao-blackwell", 1), EXAMPLE)[1])
        start_time = time.process_time()
        mean, log_evidence = run_numpy_rao_blackwell(seed)
        peer_times.append(time.process_time() - start_time)
        print(f"NumPy: mean {mean:.3f}, log evidence {log_evidence:.3f}")
    essaim_seconds, numpy_seconds = min(essaim_times), min(peer_times)
    ratio = numpy_seconds / essaim_seconds
    print(f"CPU seconds: Essaim {essaim_seconds:.3f}, NumPy {numpy_seconds:.3f}, ratio {ratio:.1f}")


if __name__ == "__main__":
    main()
