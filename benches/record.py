"""dwell record against tuned perf, at equal rates.

Usage, as root: record.py [--rounds N] [--dwell PATH] [PART...]
It needs Debian's linux-perf, clang, redis-server and redis-tools.
"""

import contextlib
import json
import os
import re
import resource
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from harness import ROOT, Figures, interleave, parse_arguments, print_table, release_dwell
from workloads import SOURCES, amalgamation, program

PERF = "perf record -q -o perf.data -e cpu-clock -F 997 -B -N --no-bpf-event --call-graph dwarf,65528 -z -m 16M"
# perf can see waits only through a sample at every context switch.
PERF_WAITS = f"{PERF.replace('65528', '8192')} -e context-switches/period=1/"
PERF_REPORT = "perf report --stdio --no-inline -g none"
DWELL = "./dwell record"
SETTINGS = {"root": "", "ordinary user": "./confine user", "container": "./confine container"}
ROOTS = re.compile(r"\b(_start|main|start_thread|__libc_start\w+|_*clone3?|_dl_start\w*)\b")
REDIS_PORT = 46379


def run(command: str) -> str:
    return subprocess.run(command, shell=True, check=True, capture_output=True, text=True, errors="replace").stdout


def report(options: str = "") -> dict:
    return json.loads(run(f"./dwell report --json {options}"))


def children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def clean() -> None:
    for name in ["profile.dwell", "profile.dwell.old", "perf.data", "times"]:
        Path(name).unlink(missing_ok=True)


def profile(recorder: str, workload: str, reporter: str = "true") -> Figures:
    """Runs the workload under the recorder, and then the reporter."""
    clean()
    before = children_cpu()
    run(f"{recorder} ./stopwatch times {workload} && {reporter}")
    done = time.monotonic()
    start, end, cpu = map(float, Path("times").read_text().split())
    figures = {"run (s)": end - start}
    if recorder:
        figures |= {"exit to report (s)": done - end, "own CPU (s)": children_cpu() - before - cpu}
    return figures


def with_dwell(options: str, workload: str) -> Figures:
    figures = profile(f"{DWELL} {options} --", workload, "./dwell report")
    cpu = report("--metric cpu --limit 1")
    size = Path("profile.dwell").stat().st_size
    return figures | {"bytes a sample": size / cpu["samples"], "whole stacks (%)": 100 - 100 * cpu["truncated"] / cpu["samples"]}


def with_perf(workload: str) -> Figures:
    figures = profile(f"{PERF} --", workload, PERF_REPORT)
    stacks = run("perf script --no-inline -F ip,sym --max-stack 20000").strip().split("\n\n")
    whole = sum(bool(ROOTS.search(stack)) for stack in stacks)
    size = Path("perf.data").stat().st_size
    return figures | {"bytes a sample": size / len(stacks), "whole stacks (%)": 100 * whole / len(stacks)}


def compare(title: str, workload: Callable[[], str], rounds: int) -> None:
    command = workload()
    contenders = {
        "plain": partial(profile, "", command),
        "perf": partial(with_perf, command),
        "dwell": partial(with_dwell, "", command),
        "dwell, timer (at the tick's rate)": partial(with_dwell, "--sampler timer", command),
    }
    print_table(title, interleave(contenders, rounds))


def rustfmt() -> str:
    sources = " ".join(str(path) for path in sorted(ROOT.glob("crates/*/src/lib.rs")))
    return f"{run('rustup which rustfmt').strip()} --edition 2024 --emit stdout {f'{sources} ' * 8} > /dev/null"


def shares(rounds: int) -> None:
    def worst_error(prefix: str) -> Figures:
        clean()
        phases = {name: float(value) for name, value in map(str.split, run(f"{prefix} {DWELL} -- ./shares phases 0.5").splitlines())}
        seen = {row["name"]: row["share"] for row in report("--thread shares")["rows"]}
        total = sum(phases.values())
        return {"worst error (points)": max(100 * abs(seen.get(name, 0) - value / total) for name, value in phases.items())}

    print_table("six phases", interleave({name: partial(worst_error, prefix) for name, prefix in SETTINGS.items()}, rounds))


def switching_recorders() -> dict[str, str]:
    return {"plain": "", "perf, with waits": f"{PERF_WAITS} --", "dwell": f"{DWELL} --", "dwell, timer": f"{DWELL} --sampler timer --"}


def ping_pong(rounds: int) -> None:
    for title, prefix in [("ping-pong", ""), ("ping-pong on one CPU", "taskset -c 0")]:
        workload = f"{prefix} ./shares ping-pong 100000"
        contenders = {name: partial(profile, recorder, workload) for name, recorder in switching_recorders().items()}
        print_table(title, interleave(contenders, rounds))


@contextlib.contextmanager
def redis_server(prefix: str) -> Iterator[subprocess.Popen]:
    clean()
    command = f"exec {prefix} redis-server --bind 127.0.0.1 --port {REDIS_PORT} --save ''"
    with subprocess.Popen(command, shell=True, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        next(line for line in server.stdout or [] if "Ready to accept" in line)
        try:
            yield server
        finally:
            run(f"redis-cli -p {REDIS_PORT} shutdown nosave")


def redis(rounds: int) -> None:
    def load(prefix: str, attach: str = "") -> Figures:
        with redis_server(prefix) as server:
            dwell = subprocess.Popen(f"exec {attach} -q -p {server.pid}", shell=True) if attach else None
            start = time.monotonic()
            run(f"redis-benchmark -p {REDIS_PORT} -t set,get -n 60000 -q")
            took = time.monotonic() - start
        if dwell:
            dwell.wait()
        return {"run (s)": took}

    contenders = {name: partial(load, recorder) for name, recorder in switching_recorders().items()}
    contenders["dwell, attached"] = partial(load, "", DWELL)
    for name in ["ordinary user", "container"]:
        contenders[f"dwell, attached, {name}"] = partial(load, SETTINGS[name], f"{SETTINGS[name]} {DWELL}")
    print_table("Redis", interleave(contenders, rounds))


def idle(rounds: int) -> None:
    def cost(options: str) -> Figures:
        seconds = 10
        figures = profile(f"/usr/bin/time -o memory -f %M {DWELL} {options} --", f"./shares pool {seconds} 1000")
        return {"core used (%)": 100 * figures["own CPU (s)"] / seconds, "peak (MB)": int(Path("memory").read_text()) / 1000}

    contenders = {"dwell": partial(cost, ""), "dwell, timer": partial(cost, "--sampler timer")}
    print_table("1,000 idle threads and a busy one", interleave(contenders, rounds))


def steady(_: int) -> None:
    loop = f"sh -c 'for i in $(seq 15); do {program('sqlite')} < {SOURCES / 'sqlite.sql'}; done'"
    print_table("SQLite, 15 times", {"dwell": with_dwell("", loop)})
    print_table("one loop for 20 s", {"dwell": with_dwell("", "./shares compute 20")})


PARTS: dict[str, Callable[[int], None]] = {
    "shares": shares,
    "sqlite": partial(compare, "SQLite", lambda: f"{program('sqlite')} < {SOURCES / 'sqlite.sql'}"),
    "clang": partial(compare, "clang", lambda: f"clang -O0 -g -c {amalgamation()} -o /dev/null"),
    "rust": partial(compare, "rustfmt", rustfmt),
    "cpu-bound": partial(compare, "a fixed loop", lambda: "./shares fixed-work"),
    "deep": partial(compare, "10,000 frames", lambda: "./stacks deep 1 10000"),
    "ping-pong": ping_pong,
    "redis": redis,
    "idle": idle,
    "steady": steady,
}


def main() -> None:
    arguments = parse_arguments(__doc__, list(PARTS))
    binaries = {name: program(name) for name in ["stopwatch", "confine", "shares", "stacks"]}
    binaries["dwell"] = arguments.dwell or release_dwell()
    # An ordinary user must be able to run and write here.
    with tempfile.TemporaryDirectory() as folder:
        for name, binary in binaries.items():
            shutil.copy(binary, Path(folder, name))
        os.chmod(folder, 0o1777)
        os.chdir(folder)
        for part in arguments.parts:
            PARTS[part](arguments.rounds)


if __name__ == "__main__":
    main()
