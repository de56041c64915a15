"""Measures `dwell heap` against heaptrack and massif: slowdown, time to the report, and the peak."""

import json
import os
import re
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from harness import Figures, interleave, print_table, run_parts
from workloads import SOURCES, program

Command = list[str | Path]

DWELL: Command = ["./dwell", "heap", "-o", "exact.dwell", "--"]
HEAPTRACK: Command = ["heaptrack", "-o", "trace"]
TOOLS: dict[str, Command] = {
    "alone": [],
    "heaptrack": HEAPTRACK,
    "dwell": DWELL,
    "dwell --sample 512K": ["./dwell", "heap", "-o", "sampled.dwell", "--sample", "512K", "--"],
}
# The two real programs then allocate the same in every run.
ENVIRONMENT = {**os.environ, "PYTHONMALLOC": "malloc", "PYTHONHASHSEED": "0"}
# The first takes seconds and is bound by memory. The second is short and allocates for every row.
SCRIPTS = ["sqlite", "strings"]
PAIRS = "20000000"


def workload(name: str) -> Command:
    """The command line of a workload. SQLite reads its script from standard input."""
    if name == "python":
        return ["/usr/bin/python3", SOURCES / "objects.py"]
    return [program("sqlite")] if name in SCRIPTS else [program("churn"), name[-1], PAIRS]


def timed(command: Command, name: str = "sqlite") -> Figures:
    """The seconds until a command has ended, which for a profiler includes finishing its file."""
    with open(SOURCES / f"{name if name in SCRIPTS else SCRIPTS[0]}.sql") as script:
        start = time.perf_counter()
        quiet = subprocess.DEVNULL
        subprocess.run(command, stdin=script, stdout=quiet, stderr=quiet, env=ENVIRONMENT, check=True)
        return {"seconds": time.perf_counter() - start}


def slowdown(name: str, rounds: int) -> None:
    """Each tool's slowdown, and its added time as a part of heaptrack's."""
    results = interleave({tool: partial(timed, prefix + workload(name), name) for tool, prefix in TOOLS.items()}, rounds)
    alone, peer = results["alone"]["seconds"], results["heaptrack"]["seconds"]
    for figures in results.values():
        figures["slowdown"] = figures["seconds"] / alone
        figures["of heaptrack's added time"] = (figures["seconds"] - alone) / (peer - alone)
    print_table(name, results)


def report(rounds: int) -> None:
    """The time from each tool's file to its report."""
    for name in ["sqlite", "python"]:
        timed(DWELL + workload(name))
        timed(HEAPTRACK + workload(name))
        trace = next(Path().glob("trace.*"))
        readers: dict[str, Command] = {
            "heaptrack_print": ["heaptrack_print", trace],
            "dwell report": ["./dwell", "report", "exact.dwell"],
        }
        results = interleave({tool: partial(timed, command) for tool, command in readers.items()}, rounds)
        for figures, path in zip(results.values(), [trace, Path("exact.dwell")]):
            figures["file KiB"] = path.stat().st_size / 1024
        print_table(name, results)


def peak(_rounds: int) -> None:
    """The peak in requested bytes. It is the same in every run, so one is enough."""
    for name in ["sqlite", "python"]:
        timed(DWELL + workload(name))
        own = json.loads(subprocess.check_output(["./dwell", "report", "--json", "exact.dwell"]))["total"]
        timed(["valgrind", "--tool=massif", "--peak-inaccuracy=0", "--depth=1", "--massif-out-file=massif", *workload(name)])
        peer = max(map(int, re.findall(r"mem_heap_B=(\d+)", Path("massif").read_text())))
        print(f"{name}: dwell {own:,} bytes, massif {peer:,} bytes, {own / peer - 1:+.4%}", flush=True)


if __name__ == "__main__":
    names = [*SCRIPTS, "python", "loop-1", "loop-2"]
    parts: dict[str, Callable[[int], None]] = {name: partial(slowdown, name) for name in names}
    run_parts(__doc__, {**parts, "report": report, "peak": peak})
