"""Checks shortest paths on public data: DIMACS graphs/*.gr.xz, and Moving AI grids/*.map.scen."""

import argparse
import json
import lzma
import tempfile
from pathlib import Path

import numpy as np
from graphs import race, serve
from harness import Model, klplan_server
from scipy.sparse import csr_matrix
from scipy.sparse.csgraph import breadth_first_order

MOST_SCENARIOS = 200


def check_roads(file: Path, scratch: Path) -> None:
    with lzma.open(file, "rt") as lines:
        nodes = int(lines.readline().split()[2])
        edges = np.loadtxt(lines, dtype=int) - 1
    half = csr_matrix((np.ones(len(edges)), edges.T), (nodes, nodes))
    graph = (half + half.T).sign()
    race(f"Shortest paths, {file.name}", graph, repeats=3)
    order, before = breadth_first_order(graph, 0)
    hops = np.zeros(nodes)
    for node in order[1:]:
        hops[node] = hops[before[node]] + 1
    serve(scratch, file, 1, hops)


def check_scenarios(file: Path, server: str) -> None:
    model = Model(server, file.stem)
    model("create", text="graph: {}")
    model("upload", file.with_suffix(""))
    scenarios = [line.split()[4:] for line in file.read_text().splitlines()[1:] if line.strip()]
    chosen = scenarios[:: len(scenarios) // MOST_SCENARIOS + 1]
    for x, y, goal_x, goal_y, length in chosen:
        model("solve", text=f"shortest_path: {{goals: ['{goal_x}:{goal_y}']}}")
        found = json.loads(model("query", f"{x}:{y}", "--json"))["cost_to_go"]
        if abs(found - float(length)) > 1e-5 * float(length):  # They are given to six digits.
            raise ValueError(f"{file}: {x}:{y} to {goal_x}:{goal_y} is {found}, not {length}.")
    print(f"{file.name}: {len(chosen)} of its {len(scenarios)} scenarios were tried, and match.")


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
data = parser.parse_args().folder
roads, grids = sorted(data.glob("graphs/*.gr.xz")), sorted(data.glob("grids/*.map.scen"))
if not roads and not grids:
    parser.error(f"{data} has neither.")
with tempfile.TemporaryDirectory() as folder, klplan_server(Path(folder) / "data") as address:
    for road in roads:
        check_roads(road, Path(folder))
    for grid in grids:
        check_scenarios(grid, address)
