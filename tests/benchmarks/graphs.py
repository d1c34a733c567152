"""Shortest paths on a million nodes, beside SciPy's Dijkstra."""

from functools import partial
from pathlib import Path

import numpy as np
from harness import Model, compare, peak_mebibytes, seconds, server_command, started
from problems import Floats, Problem, grid_neighbours
from scipy.sparse import csr_matrix, triu
from scipy.sparse.csgraph import dijkstra

SIDE = 1001


def race(work: str, graph: csr_matrix, repeats: int) -> Floats:
    """Times the distances to the first node of a symmetric graph, and returns them."""
    ends = np.zeros(graph.shape[0])
    ends[0] = 1
    peer = partial(dijkstra, graph, indices=0, return_predecessors=True, min_only=True)
    exact: Floats = peer()[0]
    runs = [Problem(graph, 0 * ends, ends).solve("shortest_path") for _ in range(repeats)]
    theirs = [seconds(peer) for _ in range(repeats)]
    note = f"the distances differ by {abs(runs[0][1] - exact).max():.1g}"
    compare(work, "s", [taken for taken, _ in runs], "Dijkstra", theirs, note)
    return exact


def serve(folder: Path, file: Path, goal: int, exact: Floats) -> None:
    """Prints what the whole service takes, from the file to the served distances."""
    with started(*server_command(folder / f"{file.name}-data")) as (server, process):
        model = Model(server, "graph")
        model("create", text="graph: {}")
        uploading = seconds(partial(model, "upload", file))
        solving = seconds(partial(model, "solve", text=f"shortest_path: {{goals: [{goal}]}}"))
        found = np.array(model.values())
        peak = peak_mebibytes(process)
    if not np.allclose(found, exact, rtol=1e-12, atol=0):
        raise ValueError(f"The served distances of {file} are wrong.")
    print(
        f"| The same, served | upload {uploading:.2f} s, solve {solving:.2f} s | | | "
        f"{found.size:,} distances, greatest {found.max():.10g}, sum {found.sum():,.0f}; "
        f"the server peaked at {peak:.0f} MiB |"
    )


def benchmark(folder: Path, repeats: int) -> None:
    nodes = SIDE * SIDE
    pairs = np.repeat(np.arange(nodes), 4), grid_neighbours(SIDE).ravel()
    edges = triu(csr_matrix((np.ones(4 * nodes), pairs)), 1)
    real = np.random.default_rng(1).uniform(1, 10, edges.nnz)
    for name, weights in (("unit", edges.data), ("real", real)):
        edges.data = weights
        work = f"Shortest paths, {SIDE} x {SIDE} grid, {name} weights"
        exact = race(work, csr_matrix(edges + edges.T), repeats)
        file = folder / f"{name}.txt"
        np.savetxt(file, np.c_[edges.row, edges.col, weights], "%d %d %.17g")
        serve(folder, file, 0, exact)
