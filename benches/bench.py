"""`dwell bench` beside hyperfine: the cost of a run, verdicts under drifting load, and cycles.

Usage: bench.py [--rounds N] [--dwell PATH] [PART...]
It needs hyperfine and a C compiler. The verdict parts run four benchmarks for each round.
"""

import json
import math
import multiprocessing
import random
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from harness import ROOT, Figures, interleave, parse_arguments, print_table, release_dwell

EMPTY_RUNS = 1000
# About 5 ms of work, and as many runs for hyperfine as dwell has time for on an idle machine.
STEPS = 4_000_000
BUDGET = "0.5s"
HYPERFINE_RUNS = 50
SEQUENCES = ["add rax, rbx", "imul rax, rax", "mov rax, [rax]", "vfmadd231ps ymm0, ymm1, ymm2"]


def output(*words: str | Path) -> Any:
    return json.loads(subprocess.run(words, check=True, capture_output=True).stdout)


def hyperfine(*words: str) -> Any:
    with tempfile.NamedTemporaryFile() as file:
        flags = ["-N", "--style=none", "--export-json", file.name]
        subprocess.run(["hyperfine", *flags, *words], check=True, capture_output=True)
        return json.loads(Path(file.name).read_text())


def cost(dwell: Path, rounds: int) -> None:
    def figures(tool: Callable[..., Any]) -> Figures:
        start = time.monotonic()
        result = tool(f"--runs={EMPTY_RUNS}", "/bin/true")["results"][0]
        return {
            "elapsed per run (µs)": (time.monotonic() - start) / EMPTY_RUNS * 1e6,
            "reported median (µs)": result["median"] * 1e6,
        }

    tools = {"dwell bench": partial(output, dwell, "bench", "--json"), "hyperfine -N": partial(hyperfine)}
    print_table("/bin/true", interleave({name: partial(figures, tool) for name, tool in tools.items()}, rounds))


def drifting_load(seed: int) -> None:
    """Keeps one CPU busy for a part of the time, and changes that part every few tenths of a second."""
    chance = random.Random(seed)
    while True:
        duty, until = chance.random(), time.monotonic() + chance.uniform(0.1, 0.6)
        while (start := time.monotonic()) < until:
            while time.monotonic() < start + duty * 0.002:
                pass
            time.sleep((1 - duty) * 0.002)


def hyperfine_verdicts(*commands: str) -> dict[str, str]:
    """hyperfine gives no verdict, so its output is read in the two usual ways."""
    first, last = hyperfine(f"--runs={HYPERFINE_RUNS}", *commands)["results"]
    change = math.log(last["mean"] / first["mean"])
    deviation = math.hypot(*(result["stddev"] / result["mean"] for result in (first, last)))
    margins = {"hyperfine, by its ±": deviation, "hyperfine, by a t-test": 1.98 * deviation / HYPERFINE_RUNS**0.5}
    direction = "slower" if change > 0 else "faster"
    return {name: direction if abs(change) > margin else "same" for name, margin in margins.items()}


def verdicts(ratio: float, dwell: Path, rounds: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        chain = Path(folder) / "chain"
        subprocess.run(["cc", "-O2", ROOT / "benches" / "workloads" / "chain.c", "-o", chain], check=True)
        commands = [f"{chain} {STEPS}", f"{chain} {round(STEPS * ratio)}"]
        said: dict[str, list[str]] = {}

        def judge(tool: Callable[..., dict[str, str]]) -> Figures:
            for name, verdict in tool(*commands).items():
                said.setdefault(name, []).append(verdict)
            return {}

        def dwell_verdict(*commands: str) -> dict[str, str]:
            return {"dwell bench": output(dwell, "bench", "--json", "--budget", BUDGET, *commands)["verdict"]}

        seeds = range(multiprocessing.cpu_count())
        loads = [multiprocessing.Process(target=drifting_load, args=(seed,), daemon=True) for seed in seeds]
        for load in loads:
            load.start()
        interleave({"dwell": partial(judge, dwell_verdict), "hyperfine": partial(judge, hyperfine_verdicts)}, 4 * rounds)
        for load in loads:
            load.terminate()
    kinds = ["faster", "same", "slower"]
    counts = {name: {kind: float(all_said.count(kind)) for kind in kinds} for name, all_said in sorted(said.items())}
    print_table(f"{ratio}× the work", counts)


def cycles(dwell: Path, rounds: int) -> None:
    def figures(sequence: str) -> Figures:
        result = output(dwell, "bench", "--json", "--asm", sequence)["results"][0]
        return {figure: result[figure] for figure in ("latency", "throughput")}

    print_table("cycles", interleave({f"`{sequence}`": partial(figures, sequence) for sequence in SEQUENCES}, rounds))


PARTS: dict[str, Callable[[Path, int], None]] = {
    "cost": cost,
    "unchanged": partial(verdicts, 1.0),
    "slower": partial(verdicts, 1.05),
    "cycles": cycles,
}


def main() -> None:
    arguments = parse_arguments(__doc__, list(PARTS))
    dwell = arguments.dwell or release_dwell()
    for part in arguments.parts:
        PARTS[part](dwell, arguments.rounds)


if __name__ == "__main__":
    main()
