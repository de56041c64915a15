"""The page against speedscope: how soon each draws a flame graph, and how soon the page follows a filter.

Usage: page.py [--rounds N] [--dwell PATH] [PART...]
It needs chromium and `npm ci`.
"""

import json
import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path

from harness import ROOT, Figures, interleave, print_table, run_parts
from workloads import SOURCES, program


def in_browser(task: str, file: str) -> Figures:
    """The milliseconds that page.js measures, in a browser of its own."""
    return json.loads(subprocess.check_output(["node", ROOT / "benches" / "page.js", task, Path(file).resolve()]))


def compare(title: str, rounds: int) -> None:
    """Measures profile.dwell. Speedscope gets it as folded stacks, which spares it the samples' times."""
    for command in ["view --no-open", "export --format folded -o profile.folded"]:
        subprocess.run(["./dwell", *command.split()], check=True, capture_output=True)
    files = {"dwell": "profile.html", "speedscope": "profile.folded"}
    results = interleave({name: partial(in_browser, name, file) for name, file in files.items()}, rounds)
    for name, file in files.items():
        results[name]["file, MB"] = Path(file).stat().st_size / 1e6
    print_table(title, results)
    print_table(f"{title}: ms to follow a range", interleave({"dwell": partial(in_browser, "filter", files["dwell"])}, rounds))


def sqlite(rounds: int) -> None:
    """Ten seconds of SQLite."""
    again = (SOURCES / "sqlite.sql").read_text() + "DROP TABLE orders;\n"
    record = ["./dwell", "record", "-q", "--duration", "10", "--", program("sqlite")]
    subprocess.run(record, input=again * 5, text=True, stdout=subprocess.DEVNULL, check=True)
    compare("sqlite", rounds)


def large(shape: str, rounds: int) -> None:
    """One million samples on 100,000 distinct stacks."""
    generate = ["cargo", "run", "-q", "-p", "dwell-profile", "--example", "synthetic", "--", shape, "1"]
    Path("profile.dwell").write_bytes(subprocess.check_output(generate, cwd=ROOT))
    compare(shape, rounds)


PARTS: dict[str, Callable[[int], None]] = {"sqlite": sqlite, "wide": partial(large, "wide")}


if __name__ == "__main__":
    run_parts(__doc__, PARTS)
