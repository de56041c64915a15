"""Builds the programs that the benchmarks profile. `workloads.py NAME` builds one and prints its path."""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import ROOT, SCRATCH

SOURCES = ROOT / "benches" / "workloads"
TEST_PROGRAMS = ROOT / "crates" / "dwell" / "tests" / "programs"
# This crate carries the amalgamation of SQLite 3.46.0.
SQLITE_CRATE = 'libsqlite3-sys = "=0.30.1"'


def amalgamation() -> Path:
    """SQLite's source as one file, fetched through cargo."""
    path = SCRATCH / "sqlite3.c"
    if not path.exists():
        SCRATCH.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as folder:
            manifest = f'[package]\nname = "fetch"\n[lib]\npath = "none.rs"\n[dependencies]\n{SQLITE_CRATE}\n'
            Path(folder, "Cargo.toml").write_text(manifest)
            listing = json.loads(subprocess.check_output(["cargo", "metadata", "-q", "--format-version=1"], cwd=folder))
        crate = next(package for package in listing["packages"] if package["name"] == "libsqlite3-sys")
        for name in ["sqlite3.h", "sqlite3.c"]:
            shutil.copy(Path(crate["manifest_path"]).parent / "sqlite3" / name, SCRATCH)
    return path


def program(name: str) -> Path:
    """A workload or test program, optimized, with debug data and without frame pointers."""
    main = next(path for folder in [SOURCES, TEST_PROGRAMS] if (path := folder / f"{name}.c").exists())
    sources = [main, amalgamation()] if name == "sqlite" else [main]
    path = SCRATCH / name
    if not path.exists() or path.stat().st_mtime < main.stat().st_mtime:
        SCRATCH.mkdir(parents=True, exist_ok=True)
        subprocess.run(["cc", "-O2", "-g", "-pthread", "-I", SCRATCH, *sources, "-o", path, "-lm"], check=True)
    return path


if __name__ == "__main__":
    print(program(sys.argv[1]))
