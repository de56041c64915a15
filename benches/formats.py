"""Reading other tools' files, and merging, against perf report, inferno and go tool pprof.

Usage, as root: formats.py [--rounds N] [--dwell PATH] [PART...]
It needs Debian's linux-perf, time, clang and golang-go, and inferno from crates.io. The part `inputs` only makes the
files that the others read, which stay in target/bench/formats.
"""

import json
from collections.abc import Callable
from pathlib import Path

from harness import SCRATCH, run_parts
from record import PERF_REPORT, run
from views import compare, workload

INPUTS = SCRATCH / "formats"
# A name, the program, and the options of perf record.
RECORDINGS = [
    ("flat", "sqlite", ""),
    ("dwarf", "sqlite", "--call-graph dwarf"),
    ("frames", "clang", "-g"),
    ("dwarf-z", "clang", "-F 997 --call-graph dwarf,65528 -z"),
]
PROFILES = 1000


def made(name: str, make: Callable[[Path], object]) -> Path:
    """An input, which is made only once."""
    path = INPUTS / name
    if not path.exists():
        INPUTS.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_suffix(".part")
        make(unfinished)
        unfinished.rename(path)
    return path


def recording(kind: str, name: str, options: str) -> Path:
    command = f"perf record -q -e cpu-clock --no-bpf-event {options}"
    return made(f"{name}-{kind}.data", lambda path: run(f"{command} -o {path} -- {workload(name)}"))


def script(kind: str, name: str, options: str) -> Path:
    data = recording(kind, name, options)
    return made(f"{name}-{kind}.txt", lambda path: run(f"perf script --no-inline -i {data} > {path}"))


def repeated(source: Path, megabytes: int) -> Path:
    text = source.read_bytes()

    def write(path: Path) -> None:
        with path.open("wb") as file:
            file.writelines(text for _ in range(megabytes * 10**6 // len(text) + 1))

    return made(f"{source.stem}-{megabytes}.txt", write)


def scripts() -> list[Path]:
    sqlite, clang = script(*RECORDINGS[1]), script(*RECORDINGS[3])
    return [sqlite, clang, repeated(sqlite, 1000), repeated(clang, 1000)]


def fleet() -> Path:
    """Overlapping quarters of a recording of SQLite, each as pprof."""

    def write(folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        run(f"./dwell record -q -- {workload('sqlite')}")
        quarter = json.loads(run("./dwell report --json -n 1"))["duration"] // 4
        for index in range(PROFILES):
            start = 3 * quarter * index // PROFILES
            run(f"./dwell export --format pprof --from {start}ns --to {start + quarter}ns -o {folder}/{index}.pb.gz")

    return made("fleet", write)


def inputs(_rounds: int) -> None:
    for arguments in RECORDINGS:
        recording(*arguments)
    scripts()
    fleet()


def perf_data(rounds: int) -> None:
    """perf is spared inlined functions and call graphs. dwell is not."""
    for path in (recording(*arguments) for arguments in RECORDINGS):
        compare(path.name, {"dwell": f"./dwell report {path}", "perf": f"{PERF_REPORT} -i {path}"}, rounds)


def perf_script(rounds: int) -> None:
    """Both write folded stacks, and have one CPU."""
    for path in scripts():
        readers = {"dwell": "./dwell export --format folded", "inferno": "inferno-collapse-perf -n 1"}
        commands = {name: f"taskset -c 0 {reader} {path} > /dev/null" for name, reader in readers.items()}
        compare(f"{path.name}, {path.stat().st_size / 1e6:.0f} MB", commands, rounds)


def merge(rounds: int) -> None:
    files = f"{fleet()}/*.pb.gz"
    commands = {
        "dwell": f"./dwell merge {files} -o all.dwell",
        "go tool pprof": f"go tool pprof -symbolize=none -proto -output all.pb.gz {files}",
    }
    compare(f"{PROFILES} profiles", commands, rounds)


PARTS: dict[str, Callable[[int], None]] = {
    "inputs": inputs,
    "perf-data": perf_data,
    "perf-script": perf_script,
    "merge": merge,
}


if __name__ == "__main__":
    run_parts(__doc__, PARTS)
