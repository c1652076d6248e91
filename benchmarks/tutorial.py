"""The tutorial's examples by MCMC and PMC, against the exact answers that its table already holds."""

import json
import re
from pathlib import Path
from tempfile import TemporaryDirectory

from processes import BINARY_DIRECTORY, ROOT, run_command

HEADINGS = ["example", "mean of", "exact", "MCMC", "PMC", "exact log evidence", "PMC"]


def measure_example(example: str, variable: str, mean: str, log_evidence: str, directory: Path) -> list[str]:
    run_command([BINARY_DIRECTORY / "essaim", "example", example], directory)
    data = next(path for path in (directory / example).iterdir() if path.name != "model.bug")
    command = [
        BINARY_DIRECTORY / "essaim",
        "race",
        "model.bug",
        "--data",
        data,
        "--ess=4000",
        "--seed=1",
        "--threads=1",
    ]
    entrants = json.loads(run_command([*command, "--json"], directory / example)[0])["entrants"]
    summaries = [
        next(summary for summary in entrant["parameters"] if summary["name"] == variable) for entrant in entrants
    ]
    evidence = entrants[1]["log_evidence"]
    return [
        *(
            f"`{example}`",
            f"`{variable}`",
            mean,
            *(f"{summary['mean']:.4f} ± {summary['mcse']:.4f}" for summary in summaries),
        ),
        *(log_evidence, f"{evidence['estimate']:.3f} ± {evidence['se']:.3f}"),
    ]


def build_table() -> list[list[str]]:
    page = (ROOT / "docs/tutorial.md").read_text()
    exact = re.findall(r"^\| `(\S+)` \| `(\S+)` \| (\S+) \|[^|]*\|[^|]*\| (\S+) \|", page, re.MULTILINE)
    with TemporaryDirectory() as temporary_directory:
        return [HEADINGS, *(measure_example(*cells, Path(temporary_directory)) for cells in exact)]
