"""Measures Essaim and writes the tables of docs/speed.md and docs/tutorial.md."""

import argparse
import re
import subprocess

from cpuinfo import get_cpu_info

import growth
import kernels
import suite
import tutorial
from processes import ROOT
from simulate import SIMULATORS
from simulate_large import LARGE_SIMULATORS

PARTS = ["suite", "large", "kernels", "growth", "tutorial"]


def replace_section(page: str, marker: str, text: str) -> None:
    """Replaces what lies between a marker and the next `<!-- end -->`."""
    print(text)
    path = ROOT / page
    section_pattern = re.compile(f"(?<=<!-- {marker} -->\n).*?(?=<!-- end -->)", re.DOTALL)
    updated_text, match_count = section_pattern.subn(lambda _: f"\n{text}\n\n", path.read_text(), count=1)
    if not match_count:
        raise SystemExit(f"{path} has no pair of markers for {marker}")
    path.write_text(updated_text)


def publish_table(page: str, part: str, rows: list[list[str]], processor: str) -> None:
    """The first row holds the headings."""
    rows = [rows[0], ["---"] + ["--:"] * (len(rows[0]) - 1), *rows[1:]]
    table = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    replace_section(page, part, f"{table}\nMeasured by `benchmarks/run {part}`, on one core: {processor}.")


def format_headline(rows: list[list[str]]) -> str:
    """The suite's ratios on the widest instructions."""
    column = next(index for index, heading in enumerate(rows[0]) if heading.startswith("best peer"))
    *ratios, mean = (float(row[column]) for row in rows[1:])
    return (
        f"On {len(ratios)} models it is {mean:.0f} times as fast as the best of CmdStan, stanli and nutpie on a Stan "
        f"model rewritten for speed, as a geometric mean.\nThe ratios run from {min(ratios):.1f} to {max(ratios):.0f}."
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="benchmarks/run", description=__doc__)
    parser.add_argument("part", nargs="?", choices=PARTS, help="default: all")
    parser.add_argument(
        "--model",
        action="append",
        choices=SIMULATORS | LARGE_SIMULATORS,
        help="time this model alone, and write no page",
    )
    parser.add_argument("--fresh", action="store_true", help="time the peers again, even if their times are cached")
    parser.add_argument("--peer", action="append", choices=suite.PEERS, help="time this peer alone; default: all")
    arguments = parser.parse_args()
    selection = suite.PeerSelection(arguments.peer or list(suite.PEERS), arguments.fresh)
    parts = [arguments.part] if arguments.part else PARTS

    subprocess.run(["cargo", "build", "--release", "-p", "essaim-cli", "-p", "essaim-benchmarks"], cwd=ROOT, check=True)
    processor = get_cpu_info()
    if arguments.model:
        for name in arguments.model:
            model_suite = suite.SMALL_SUITE if name in SIMULATORS else suite.LARGE_SUITE
            suite.measure_model(model_suite, name, processor["flags"], selection)
        return
    brand = processor["brand_raw"]
    if "suite" in parts:
        rows = suite.build_table(suite.SMALL_SUITE, list(SIMULATORS), processor["flags"], selection)
        publish_table("docs/speed.md", "suite", rows, brand)
        replace_section("README.md", "headline", format_headline(rows))
    if "large" in parts:
        rows = suite.build_table(suite.LARGE_SUITE, list(LARGE_SIMULATORS), processor["flags"], selection)
        publish_table("docs/speed.md", "large", rows, brand)
    if "kernels" in parts:
        publish_table("docs/speed.md", "kernels", kernels.build_table(processor["flags"]), brand)
    if "growth" in parts:
        publish_table("docs/speed.md", "growth", growth.build_table(), brand)
    if "tutorial" in parts:
        publish_table("docs/tutorial.md", "tutorial", tutorial.build_table(), brand)


if __name__ == "__main__":
    main()
