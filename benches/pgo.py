"""`dwell pgo` beside the same recipe done by hand, on real programs, timed on other work than their training.

Usage: pgo.py [--rounds N] [--dwell PATH] [PROJECT...]
It needs gcc, clang-19, llvm-19, bolt-19, libclang-rt-19-dev, libjemalloc-dev, redis-tools, dpkg-dev, and deb-src
entries for `apt-get source`. Builds are kept in target/bench/pgo; remove a project's folder there to build it again.
"""

import json
import os
import re
import shutil
import statistics
import subprocess
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from harness import SCRATCH, Figures, interleave, parse_arguments, print_table, release_dwell
from workloads import SOURCES, amalgamation

HOME = SCRATCH / "pgo"
INPUTS = SOURCES / "pgo"
CRATE = "pulldown-cmark-0.13.0"
REDIS = "-h 127.0.0.1 -p 16399"
BOTH_ROUTES = ("instrumentation", "count")
MARKDOWN_BYTES = 10_000_000
NORMAL_95 = 1.96
RATE = r"([0-9.]+) requests per second"


@dataclass(frozen=True)
class Project:
    """Shell commands that run in a copy of the source. `build` takes the recipe's flags from $FLAGS."""

    source: str
    compiler: str
    build: str
    clean: str
    artifact: str
    train: str
    other: str
    serve: str = ""
    routes: tuple[str, ...] = ("instrumentation",)


def lua(compiler: str) -> Project:
    # A fixed seed for string hashes makes the training repeatable.
    build = f'make -C src lua CC={compiler} MYCFLAGS="-DLUA_USE_POSIX \'-Dluai_makeseed(L)=1\' $FLAGS" MYLDFLAGS="$FLAGS"'
    runs = (f"setarch -R src/lua - < {INPUTS}/{name}.lua" for name in ["train", "other"])
    return Project("lua", compiler, build, "make clean", "src/lua", *runs, routes=BOTH_ROUTES)


def sqlite(compiler: str) -> Project:
    build = f"{compiler} -O2 $FLAGS sqlite.c sqlite3.c -o sqlite -lm"
    runs = (f"./sqlite < {script}" for script in ["train.sql", INPUTS / "other.sql"])
    return Project("sqlite", compiler, build, "true", "sqlite", *runs, routes=BOTH_ROUTES)


PROJECTS = {
    "lua-gcc": lua("gcc"),
    "lua-clang": lua("clang-19"),
    "sqlite-gcc": sqlite("gcc"),
    "sqlite-clang": sqlite("clang-19"),
    "pulldown-cmark": Project(
        "crate",
        "rustc",
        'RUSTFLAGS="$FLAGS" cargo build --release',
        "cargo clean",
        "target/release/pulldown-cmark",
        "target/release/pulldown-cmark -T < train.md",
        "target/release/pulldown-cmark -T < other.md",
    ),
    "redis": Project(
        "redis",
        "gcc",
        'make -C src redis-server USE_SYSTEM_JEMALLOC=yes CFLAGS="$FLAGS" LDFLAGS="$FLAGS"',
        "make distclean",
        "src/redis-server",
        f"redis-benchmark {REDIS} -q -P 64 -n 200000 -r 10000 -t set,get,incr,lpush,lpop",
        f"redis-benchmark {REDIS} -q -P 64 -n 100000 -r 1000 -d 64 -t sadd,hset,zadd,mset",
        "exec src/redis-server --bind 127.0.0.1 --port 16399 --save ''",
    ),
}


def shell(command: str, folder: Path, flags: str = "") -> str:
    environment = os.environ | {"FLAGS": flags}
    done = subprocess.run(command, shell=True, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"`{command}` failed:\n{done.stderr[-4000:]}")
    return done.stdout


def fetch(source: str, tree: Path) -> None:
    """Puts a project's source and inputs in an empty folder."""
    if source == "lua":
        shell("apt-get source --download-only lua5.4 && tar xf *.orig.tar.gz --strip-components=1", tree)
    elif source == "redis":
        shell("apt-get source redis && mv redis-*/* .", tree)
    elif source == "sqlite":
        for path in [amalgamation(), SCRATCH / "sqlite3.h", SOURCES / "sqlite.c"]:
            shutil.copy(path, tree)
        (tree / "train.sql").write_text((SOURCES / "sqlite.sql").read_text().replace("< 1000000", "< 100000"))
    else:
        shell(f"cargo info {'@'.join(CRATE.rsplit('-', 1))}", Path("/"))
        registry = Path(os.environ.get("CARGO_HOME", Path.home() / ".cargo")) / "registry" / "src"
        shutil.copytree(next(registry.glob(f"*/{CRATE}")), tree, dirs_exist_ok=True)
        shell("echo '[workspace]' >> Cargo.toml && cargo fetch", tree)
        examples = re.findall(r'original = r##"(.*?)"##', (tree / "tests/suite/spec.rs").read_text(), re.DOTALL)
        # An example that leaves a code block or a tag open would swallow those after it.
        closed = "\n".join(example for example in examples if not re.search("```|~~~|<", example))
        for name, text in [("train", closed), ("other", (tree / "README.md").read_text())]:
            (tree / f"{name}.md").write_text(text * (MARKDOWN_BYTES // len(text)))


def fresh_tree(project: Project, home: Path) -> Path:
    """Every recipe builds at one path, since a path can end up in the code."""
    tree = home / "tree"
    shutil.rmtree(tree, ignore_errors=True)
    tree.mkdir(parents=True)
    fetch(project.source, tree)
    return tree


def work(project: Project, command: str, tree: Path) -> float:
    """Seconds that a workload takes, or for a daemon the seconds of a million requests."""
    if not project.serve:
        start = time.monotonic()
        shell(f"{command} > /dev/null", tree)
        return time.monotonic() - start
    with subprocess.Popen(project.serve, shell=True, cwd=tree, stdout=subprocess.DEVNULL) as server:
        try:
            shell(f"timeout 10 sh -c 'until redis-cli {REDIS} ping; do sleep 0.02; done'", tree)
            return 1e6 / statistics.geometric_mean(map(float, re.findall(RATE, shell(command, tree))))
        finally:
            server.terminate()


def by_hand(project: Project, home: Path) -> None:
    """The recipe in each compiler's manual."""
    tree, raw = fresh_tree(project, home), home / "raw"
    shutil.rmtree(raw, ignore_errors=True)
    option = "-Cprofile" if project.compiler == "rustc" else "-fprofile"
    shell(project.build, tree, f"{option}-generate={raw}")
    work(project, project.train, tree)
    if project.compiler == "gcc":
        use = f"-fprofile-use={raw} -fprofile-correction"
    else:
        shell("llvm-profdata-19 merge -o merged.profdata *.profraw", raw)
        use = f"{option}-use={raw}/merged.profdata"
    shell(project.clean, tree)
    shell(project.build, tree, use)
    shutil.copy(tree / project.artifact, home / "by hand")


def by_dwell(project: Project, home: Path, dwell: Path, route: str) -> None:
    """One command. Its first build is the baseline, and --check sees the optimized one."""
    tree = fresh_tree(project, home)
    options = {
        "build": f"{project.build} && (test -e ../baseline || cp {project.artifact} ../baseline)",
        "artifact": project.artifact,
        "train": project.train,
        "verify": project.other,
        "check": f"cp {project.artifact} '../via {route}'",
        "via": route,
        "runs": "2",
    }
    if project.serve:
        options |= {"clean": project.clean, "serve": project.serve, "ready": f"redis-cli {REDIS} ping", "figure": RATE}
    flags = [f"--{name}={value}" for name, value in options.items()]
    (home / f"{route}.json").write_bytes(subprocess.check_output([dwell, "pgo", "--json", *flags], cwd=tree))


def machine_code(program: Path) -> bytes:
    return subprocess.check_output(["objcopy", "-O", "binary", "--only-section=.text", program, "/dev/stdout"])


def speedup(before: list[float], after: list[float]) -> Figures:
    """The median of the rounds' own ratios, which drift leaves alone, and the sign test's 95% interval for it."""
    ratios = sorted(old / new for old, new in zip(before, after))
    outside = max(0, round((len(ratios) - NORMAL_95 * len(ratios) ** 0.5) / 2) - 1)
    return {"speedup": statistics.median(ratios), "low": ratios[outside], "high": ratios[-1 - outside]}


def compare(name: str, rounds: int) -> None:
    project, home = PROJECTS[name], HOME / name
    tree = home / "tree"
    builds = ["baseline", "by hand", *(f"via {route}" for route in project.routes)]
    times: dict[str, list[float]] = {build: [] for build in builds}

    def figures(build: str) -> Figures:
        (tree / project.artifact).unlink()
        shutil.copy(home / build, tree / project.artifact)
        times[build].append(work(project, project.other, tree))
        return {"time (s)": times[build][-1]}

    results = interleave({build: partial(figures, build) for build in builds}, rounds)
    for build in builds[1:]:
        results[build] |= speedup(times["baseline"], times[build])
    results["instrumentation over by hand"] = speedup(times["by hand"], times["via instrumentation"])
    for route in project.routes:
        results[f"via {route}"]["functions"] = json.loads((home / f"{route}.json").read_text())["functions_profiled"]
    same = machine_code(home / "by hand") == machine_code(home / "via instrumentation")
    print_table(f"{name}, with {'the same' if same else 'other'} machine code by hand", results)


def main() -> None:
    arguments = parse_arguments(__doc__, list(PROJECTS))
    dwell = (arguments.dwell or release_dwell()).resolve()
    for name in arguments.parts:
        home = HOME / name
        if not (home / "by hand").exists():
            by_hand(PROJECTS[name], home)
        for route in PROJECTS[name].routes:
            if not (home / f"{route}.json").exists():
                by_dwell(PROJECTS[name], home, dwell, route)
        compare(name, arguments.rounds)


if __name__ == "__main__":
    main()
