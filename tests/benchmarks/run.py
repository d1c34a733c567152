"""Runs klplan and each peer on the same work, and prints how many times better klplan is."""

import argparse
import importlib
import tempfile
from pathlib import Path

PARTS = (
    "learning",
    "fit",
    "mdp",
    "chains",
    "graphs",
    "car",
    "q_learning",
    "transport",
    "updates",
    "wide",
)

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--only", choices=PARTS, action="append")
parser.add_argument("--repeats", type=int, default=3)
options = parser.parse_args()
print("| Work | klplan | Peer | Ratio (range) | Note |\n|---|---|---|---|---|")
with tempfile.TemporaryDirectory() as folder:
    for part in options.only or PARTS:
        importlib.import_module(part).benchmark(Path(folder), options.repeats)
