"""Runs contenders in shuffled, interleaved rounds, so that a machine's drift hits them all alike."""

import argparse
import os
import random
import shutil
import statistics
import subprocess
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SCRATCH = ROOT / "target" / "bench"

Figures = dict[str, float]


def parse_arguments(description: str | None, parts: list[str]) -> argparse.Namespace:
    """The flags that every benchmark takes."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--dwell", type=Path, help="a binary to measure instead of a fresh release build")
    parser.add_argument("parts", nargs="*", default=parts, metavar="|".join(parts))
    return parser.parse_args()


def release_dwell() -> Path:
    """Builds dwell as users get it."""
    subprocess.run(["cargo", "build", "--quiet", "--release", "--locked", "-p", "dwell"], cwd=ROOT, check=True)
    return ROOT / "target" / "release" / "dwell"


def run_parts(description: str | None, parts: Mapping[str, Callable[[int], None]]) -> None:
    """Runs the parts that the command line names, in a temporary folder that holds ./dwell."""
    arguments = parse_arguments(description, list(parts))
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(arguments.dwell or release_dwell(), Path(folder, "dwell"))
        os.chdir(folder)
        for part in arguments.parts:
            parts[part](arguments.rounds)


def interleave(contenders: Mapping[str, Callable[[], Figures]], rounds: int) -> dict[str, Figures]:
    """The median of each figure that each contender returns."""
    runs: dict[str, list[Figures]] = {name: [] for name in contenders}
    order = random.Random(1)
    for _ in range(rounds):
        for name in order.sample(list(contenders), len(contenders)):
            runs[name].append(contenders[name]())
    return {
        name: {figure: statistics.median(run[figure] for run in done) for figure in done[0]}
        for name, done in runs.items()
    }


def print_table(title: str, results: Mapping[str, Figures]) -> None:
    """Prints the results as a Markdown table, with one row for each contender."""
    figures = list(dict.fromkeys(figure for result in results.values() for figure in result))
    print(f"| {title} | {' | '.join(figures)} |\n{'|---' * (len(figures) + 1)}|")
    for name, result in results.items():
        cells = (f"{result[figure]:.4g}" if figure in result else "" for figure in figures)
        print(f"| {name} | {' | '.join(cells)} |")
    print(flush=True)
