"""How the time of a gradient grows with the data."""

from pathlib import Path
from tempfile import TemporaryDirectory

from processes import BINARY_DIRECTORY, ROOT, run_command
from simulate import SIMULATORS, write_data

SCALE = 10
# A shared machine is slow for seconds at a time, so each model is timed in widely spaced passes.
PASS_COUNT = 5


def time_gradient_microseconds(name: str, scale: int) -> float:
    with TemporaryDirectory() as temporary_directory:
        write_data(name, Path(temporary_directory), scale)
        model = ROOT / "benchmarks/models" / name / "model.bug"
        return (
            float(run_command([BINARY_DIRECTORY / "kernels", model, Path(temporary_directory) / "data.json"])[0]) / 1e3
        )


def build_table() -> list[list[str]]:
    rows = [["model", "µs", f"µs on {SCALE} times the data", "ratio"]]
    passes = [
        {name: (time_gradient_microseconds(name, 1), time_gradient_microseconds(name, SCALE)) for name in SIMULATORS}
        for _ in range(PASS_COUNT)
    ]
    for name in SIMULATORS:
        small, large = map(min, zip(*(times[name] for times in passes), strict=True))
        rows.append([name, *(f"{value:.3g}" for value in [small, large, large / small])])
    return rows
