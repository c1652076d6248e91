"""The paths of the binaries, and the CPU time of subprocesses."""

import os
import resource
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BINARY_DIRECTORY = ROOT / "target/release"
CACHE_DIRECTORY = ROOT / "target/benchmarks"
SINGLE_THREAD_ENVIRONMENT = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def run_command(command: list[str | Path], directory: Path = ROOT, **variables: str) -> tuple[str, float]:
    """Returns the output of a command, and the CPU seconds that it and its children used."""
    environment = os.environ | SINGLE_THREAD_ENVIRONMENT | variables
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    process = subprocess.run(command, cwd=directory, env=environment, capture_output=True, text=True, check=False)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    if process.returncode:
        raise SystemExit(f"{command[0]} failed in {directory}:\n{process.stdout}{process.stderr}")
    return process.stdout, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def measure_peak_megabytes(command: list[str | Path], directory: Path) -> float:
    """Returns the peak resident memory of a command. GNU time starts it, since a child inherits this process's peak."""
    run_command(["/usr/bin/time", "--format=%M", "--output=peak.txt", *command], directory)
    return int((directory / "peak.txt").read_text()) / 1024


def detect_instruction_sets(flags: list[str]) -> dict[str, str]:
    """The heading and the value of ESSAIM_SIMD for each set that a processor has, widest first."""
    known = [("avx512_vbmi2", "AVX-512", "avx512"), ("avx2", "AVX2", "avx2")]
    return {heading: name for flag, heading, name in known if flag in flags} or {"native": "native"}
