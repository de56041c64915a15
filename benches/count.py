"""Measures `dwell count` against callgrind and cachegrind: slowdown, instruction totals and cache misses.

A round takes about 30 minutes, nearly all of it Valgrind's. The parts that end in `-cache` simulate caches.
"""

import json
import math
import os
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from harness import Figures, interleave, print_table, run_parts
from workloads import SOURCES, amalgamation

Command = list[str | Path]

# dwell's default geometry.
CACHES = ["--cache-sim=yes", "--I1=32768,8,64", "--D1=32768,8,64", "--LL=8388608,16,64"]
CALLGRIND: Command = ["valgrind", "--tool=callgrind", "--callgrind-out-file=counts"]
CACHEGRIND: Command = ["valgrind", "--tool=cachegrind", "--cachegrind-out-file=counts"]
DWELL: Command = ["./dwell", "count", "-o", "counts.dwell"]
PLAIN = {"alone": [], "callgrind": CALLGRIND, "dwell": [*DWELL, "--"]}
SIMULATED = {
    "alone": [],
    "callgrind": CALLGRIND + CACHES,
    "cachegrind": CACHEGRIND + CACHES,
    "dwell": [*DWELL, "--cache", "--"],
}
# Valgrind's events that add up to each of dwell's metrics.
EVENTS = {"instructions": "Ir", "i1-misses": "I1mr", "d1-misses": "D1mr D1mw", "ll-misses": "ILmr DLmr DLmw"}
# Valgrind hides AVX-512 and a few other extensions, so the C library must choose its routines without them.
HIDDEN = "-AVX512F,-AVX512VL,-AVX512BW,-AVX512DQ,-AVX512CD,-FSRM"
ENVIRONMENT = {**os.environ, "PYTHONHASHSEED": "0", "GLIBC_TUNABLES": f"glibc.cpu.hwcaps={HIDDEN}"}
speedups: dict[str, list[float]] = {}


def workload(name: str) -> Command:
    """The command line of a distribution's own program, with work for a little over a second."""
    if name == "lua":
        return ["lua5.4", SOURCES / "count" / "mixed.lua"]
    if name == "sqlite":
        return ["sqlite3", ":memory:", (SOURCES / "sqlite.sql").read_text().replace("1000000)", "300000)")]
    if name == "zstd":
        return ["zstd", "-c", "-15", "--single-thread", "--no-asyncio", amalgamation()]
    if name == "python":
        return ["/usr/bin/python3", "-c", (SOURCES / "objects.py").read_text().replace("range(12)", "range(5)")]
    compiler = subprocess.check_output(["g++", "-print-prog-name=cc1plus"], text=True).strip()
    subprocess.run(["g++", "-E", SOURCES / "count" / "templates.cpp", "-o", "templates.ii"], check=True)
    return [compiler, "-quiet", "-O0", "templates.ii", "-o", "templates.s"]


def totals(tool: str) -> Figures:
    """What the tool has just counted, in millions."""
    if tool == "dwell":
        metrics = json.loads(subprocess.check_output(["./dwell", "report", "--json", "counts.dwell"]))["metrics"]
        return {metric["name"]: metric["total"] / 1e6 for metric in metrics if metric["name"] in EVENTS}
    fields = dict(line.split(":", 1) for line in Path("counts").read_text().splitlines() if ":" in line)
    counts = dict(zip(fields["events"].split(), map(int, fields["summary"].split())))
    present = {name: events.split() for name, events in EVENTS.items() if events.split()[0] in counts}
    return {name: sum(counts[event] for event in events) / 1e6 for name, events in present.items()}


def run(tool: str, command: Command) -> Figures:
    """The seconds until the tool has written its file, and its totals."""
    start, quiet = time.perf_counter(), subprocess.DEVNULL
    subprocess.run(command, stdin=quiet, stdout=quiet, stderr=quiet, env=ENVIRONMENT, check=True)
    return {"seconds": time.perf_counter() - start, **(totals(tool) if tool != "alone" else {})}


def compare(name: str, tools: dict[str, Command], rounds: int) -> None:
    """Each tool's slowdown and its time over dwell's, and how far dwell's totals are from callgrind's."""
    command = workload(name)
    results = interleave({tool: partial(run, tool, prefix + command) for tool, prefix in tools.items()}, rounds)
    own, peer = results["dwell"], results["callgrind"]
    differences = {metric: 100 * (own[metric] / peer[metric] - 1) for metric in EVENTS if metric in own}
    for figures in results.values():
        figures["slowdown"] = figures["seconds"] / results["alone"]["seconds"]
        figures["over dwell"] = figures["seconds"] / own["seconds"]
    print_table(name, {**results, "dwell against callgrind, %": differences})
    speedups.setdefault("with caches" if tools is SIMULATED else "plain", []).append(peer["over dwell"])


if __name__ == "__main__":
    names = ["lua", "sqlite", "zstd", "python", "compiler"]
    parts: dict[str, Callable[[int], None]] = {name: partial(compare, name, PLAIN) for name in names}
    run_parts(__doc__, parts | {f"{name}-cache": partial(compare, name, SIMULATED) for name in names})
    for kind, ratios in speedups.items():
        print(f"Geometric mean against callgrind, {kind}: {math.prod(ratios) ** (1 / len(ratios)):.1f}")
