"""The views against perf's: their speed, their agreement, and how often diff cries wolf.

Usage: views.py [--rounds N] [--dwell PATH] [PART...]
It needs Debian's linux-perf, time, graphviz, clang and libsnappy-dev, and gprof2dot from PyPI.
"""

import itertools
import json
import re
import statistics
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

from harness import ROOT, Figures, interleave, print_table, run_parts
from record import PERF, run
from workloads import SOURCES, amalgamation, program

LARGE_VIEWS = [
    "report",
    "tree",
    "tree --inverted",
    "butterfly",
    "samples",
    "annotate",
    "graph",
    "flame",
    "flame --inverted",
    "diff old.dwell",
    "flame --diff old.dwell",
]
REAL_VIEWS = [
    "report",
    "report --json",
    "tree --json",
    "butterfly",
    "samples",
    "annotate",
    "graph",
    "flame",
    "diff profile.dwell",
    "view --no-open",
    "view --no-open --base profile.dwell",
    "export --format pprof",
    "export --format callgrind",
    "merge -o all.dwell profile.dwell",
]


def timed(command: str) -> Figures:
    """The peak is that of the largest process."""
    start = time.monotonic()
    line = ["time", "-f", "%M", "-o", "peak", "bash", "-o", "pipefail", "-c", command]
    subprocess.run(line, check=True, capture_output=True)
    return {"time (s)": time.monotonic() - start, "peak (MB)": int(Path("peak").read_text()) * 1024 / 1e6}


def compare(title: str, commands: dict[str, str], rounds: int) -> None:
    print_table(title, interleave({name: partial(timed, line) for name, line in commands.items()}, rounds))


def workload(name: str) -> str:
    if name == "sqlite":
        return f"{program('sqlite')} < {SOURCES / 'sqlite.sql'}"
    return f"clang -O0 -g -c {amalgamation()} -o /dev/null"


def against_perf(name: str, function: str, rounds: int) -> None:
    """Each tool reads its own recording of the workload, taken at the same rate."""
    run(f"./dwell record -q -- {workload(name)}; {PERF} -- {workload(name)}")
    commands = {
        "dwell annotate": f"./dwell annotate -f {function}",
        "dwell annotate --all": f"./dwell annotate -f {function} --all",
        "perf annotate": f"perf annotate --stdio -s {function} | grep {function}",
        "dwell graph": "./dwell graph -o graph.svg",
        "perf script, gprof2dot, dot": "perf script --no-inline | gprof2dot -f perf | dot -Tsvg -o perf.svg",
    }
    compare(name, commands, rounds)


def large(shape: str, rounds: int) -> None:
    """One million samples on 100,000 distinct stacks."""
    generate = ["cargo", "run", "-q", "--release", "-p", "dwell-profile", "--example", "synthetic", "--", shape]
    for seed, name in enumerate(["old.dwell", "new.dwell"]):
        Path(name).write_bytes(subprocess.check_output([*generate, str(seed)], cwd=ROOT))
    compare(shape, {view: f"./dwell {view} new.dwell" for view in LARGE_VIEWS}, rounds)


def real(rounds: int) -> None:
    """Each kind of profile of clang. Those of heap and count are far larger than a recording."""
    kinds = ["record", "heap", "count"]
    for kind in kinds:
        run(f"./dwell {kind} -q -o {kind}.dwell -- {workload('clang')}")

    def on_each(view: str) -> Figures:
        lines = {kind: f"./dwell {view} profile.dwell".replace("profile.dwell", f"{kind}.dwell") for kind in kinds}
        return {f"{kind} (s)": timed(f"{line} > /dev/null")["time (s)"] for kind, line in lines.items()}

    print_table("clang", interleave({view: partial(on_each, view) for view in REAL_VIEWS}, rounds))


def self_percentage(picture: str, function: str, pattern: str) -> float:
    """The self share that a picture states for a function, summed over its boxes."""
    groups = ElementTree.parse(picture).iterfind(".//{*}title/..")
    texts = ("\n".join(group.itertext()) for group in groups)
    stated = (re.search(pattern, text) for text in texts if text.startswith(function))
    return sum(float(match[1]) for match in stated if match)


def snappy(rounds: int) -> None:
    """The self share of the function that perf finds hottest while Snappy compresses SQLite's source."""
    run(f"cc -O2 -g {SOURCES / 'snappy.c'} -o snappy -lsnappy")
    command = f"./snappy < {amalgamation()}"

    def by_perf() -> tuple[float, str]:
        lines = run(f"{PERF} -- {command} && perf report --stdio -q --no-children --no-inline -g none -F overhead,sym")
        share, _, name = lines.split(None, 2)
        return float(share.rstrip("%")), name.splitlines()[0].strip()

    def by_dwell() -> Figures:
        run(f"./dwell record -q -- {command} && ./dwell graph -m cpu && ./dwell flame -m cpu")
        report = json.loads(run("./dwell report -m cpu --sort self --json"))
        own = sum(row["self"] for row in report["rows"] if row["name"].startswith(hottest))
        return {
            "report (%)": 100 * own / report["total"],
            "graph (%)": self_percentage("graph.svg", hottest, r"([\d.]+)% self"),
            "flame (%)": self_percentage("flame.svg", hottest, r"self ([\d.]+)%"),
        }

    _, hottest = by_perf()
    print_table(hottest, interleave({"perf": lambda: {"report (%)": by_perf()[0]}, "dwell": by_dwell}, rounds))


def unchanged(name: str, rounds: int) -> None:
    """Compares every pair among `rounds` recordings of one workload."""
    for index in range(rounds):
        run(f"./dwell record -q -o {index}.dwell -- {workload(name)}")
    pairs = itertools.combinations(range(rounds), 2)
    diffs = [json.loads(run(f"./dwell diff --json {old}.dwell {new}.dwell")) for old, new in pairs]
    flagged = [sum(row["significant"] or row["self_significant"] for row in diff["rows"]) for diff in diffs]
    figures: Figures = {
        "pairs": len(diffs),
        "rows a pair": statistics.mean(len(diff["rows"]) for diff in diffs),
        "pairs with a flag": sum(count > 0 for count in flagged),
        "flags a pair": statistics.mean(flagged),
        "largest change in total (%)": max(100 * abs(diff["after"] / diff["before"] - 1) for diff in diffs),
    }
    print_table("unchanged", {name: figures})


PARTS: dict[str, Callable[[int], None]] = {
    "sqlite": partial(against_perf, "sqlite", "sqlite3VdbeExec"),
    "wide": partial(large, "wide"),
    "deep": partial(large, "deep"),
    "real": real,
    "snappy": snappy,
    "unchanged-sqlite": partial(unchanged, "sqlite"),
    "unchanged-clang": partial(unchanged, "clang"),
}


if __name__ == "__main__":
    run_parts(__doc__, PARTS)
