"""Builds, encodes, parses and sorts many small objects."""

import json
import re

WORD = re.compile(r"[a-z]+")
kept = []
for batch in range(12):
    rows = [{"id": n, "name": f"item {n} of {batch}", "tags": [str(n % 7), "x" * (n % 40)]} for n in range(40_000)]
    rows = json.loads(json.dumps(rows))
    rows.sort(key=lambda row: (WORD.findall(row["name"]), row["tags"]))
    kept.append(rows[::8])
