"""Times the engine's inner loops against their baselines, and unit transfers against NumPy."""

import json
import time
import timeit

import numpy as np

from processes import BINARY_DIRECTORY, detect_instruction_sets, run_command

CHAIN_COUNT = 10_000


def time_numpy_unit_transfer(category_count: int) -> float:
    """Returns the nanoseconds per transfer, over many chains. As in Essaim, each unit's category is stored."""
    rng = np.random.default_rng(1)
    rates = 1 + np.arange(category_count) % 10 / 2
    units = rng.integers(category_count, size=(CHAIN_COUNT, 4 * category_count), dtype=np.int16)
    chains = np.arange(CHAIN_COUNT)

    def transfer_unit() -> None:
        unit = rng.integers(units.shape[1], size=CHAIN_COUNT)
        donor, other = units[chains, unit], rng.integers(category_count - 1, size=CHAIN_COUNT)
        receiver = other + (other >= donor)
        # For Poisson distributions the ratio does not depend on the counts, so NumPy need not store them.
        units[chains, unit] = np.where(rng.random(CHAIN_COUNT) * rates[donor] < rates[receiver], receiver, donor)

    return 1e9 * min(timeit.repeat(transfer_unit, timer=time.process_time, number=20, repeat=10)) / (20 * CHAIN_COUNT)


def build_table(flags: list[str]) -> list[list[str]]:
    instruction_sets = detect_instruction_sets(flags)
    columns = [
        json.loads(run_command([BINARY_DIRECTORY / "kernels"], ESSAIM_SIMD=name)[0])
        for name in instruction_sets.values()
    ]
    rows = [["operation", "unit", "baseline", *instruction_sets]]
    for timings in zip(*columns, strict=True):
        operation, unit, baseline, _ = timings[0]
        rows.append([operation, unit, f"{baseline:g}", *(f"{timing[-1]:.3g}" for timing in timings)])
    for category_count in [10, 1000]:
        cells = [f"{time_numpy_unit_transfer(category_count):.3g}", *[""] * (len(instruction_sets) - 1)]
        rows.append([f"the same move in NumPy over {CHAIN_COUNT:,} chains, {category_count} kinds", "ns", "", *cells])
    return rows
