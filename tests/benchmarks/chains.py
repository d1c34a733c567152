"""The linear solves of finite chains, beside SciPy's direct and Krylov solvers."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from harness import compare, seconds
from problems import Floats, Problem, from_successors, grid_neighbours, random_moves
from scipy.sparse import csr_matrix, diags, identity
from scipy.sparse.linalg import LinearOperator, SuperLU, bicgstab, eigs, gmres, splu

Solvers = dict[str, Callable[[], Floats]]


def chains() -> Iterator[tuple[str, csr_matrix, Floats]]:
    """Costs are low enough that z does not underflow for the peer."""
    random = np.random.default_rng(2)
    for side in (300, 1000):
        neighbours = grid_neighbours(side)
        walk = from_successors(neighbours, random.uniform(1, 2, neighbours.shape), side * side)
        row, column = np.divmod(np.arange(side * side), side)
        bowl = np.hypot(row - side / 3, column - side / 2) ** 2 / side**2
        yield f"{side} x {side} grid", walk, bowl * (30 / side) ** 2
    for states in (100_000, 1_000_000):
        yield f"{states:,} random states", random_moves(states, 1, 8), random.uniform(size=states)


def factor(matrix: csr_matrix) -> SuperLU:
    """The quickest of SuperLU's settings on these matrices."""
    options = {"SymmetricMode": True, "PanelSize": 4}
    return splu(matrix.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options=options)


def first_exit_solvers(problem: Problem, direct: bool) -> Solvers:
    matrix = (
        identity(problem.ends.size)
        - diags(np.exp(-problem.costs) * (1 - problem.ends)) @ problem.moves
    )
    solvers: Solvers = {"SuperLU": lambda: factor(matrix).solve(problem.ends)} if direct else {}
    # From zero, BiCGSTAB breaks down on a right side this sparse.
    limits = {"x0": np.full(problem.ends.size, 1e-2), "rtol": 1e-13}
    solvers["BiCGSTAB"] = lambda: bicgstab(matrix, problem.ends, maxiter=200, **limits)[0]
    solvers["GMRES"] = lambda: gmres(matrix, problem.ends, maxiter=5, **limits)[0]
    return solvers


def average_solvers(problem: Problem, direct: bool) -> Solvers:
    matrix = diags(np.exp(-problem.costs)) @ problem.moves
    ones = np.ones(problem.costs.size)

    def largest(operator: csr_matrix | LinearOperator, vectors: int) -> Floats:
        found: Floats = abs(eigs(operator, 1, v0=ones, ncv=vectors, tol=1e-11)[1][:, 0])
        return found / float(found.max())

    def shifted(vectors: int) -> Floats:
        inverse = factor(identity(ones.size) - matrix).solve
        return largest(LinearOperator(matrix.shape, inverse, dtype=float), vectors)

    if direct:
        return {f"ARPACK, shifted, {n} vectors": partial(shifted, n) for n in (8, 12, 20)}
    return {f"ARPACK, {n} vectors": partial(largest, matrix, n) for n in (4, 8, 20)}


def race(work: str, problem: Problem, criterion: str, solvers: Solvers, repeats: int) -> None:
    """The peer is the quickest solver whose cost-to-go is within 1e-6 of ours everywhere."""
    runs = [problem.solve(criterion) for _ in range(repeats)]
    trials = []
    for name, solver in solvers.items():
        found: list[Floats] = []
        taken = seconds(partial(lambda solve, into: into.append(solve()), solver, found))
        with np.errstate(all="ignore"):
            error = np.nan_to_num(abs(-np.log(found[0]) - runs[0][1]).max(), nan=np.inf)
        trials.append((error > 1e-6, taken, error, name))
    _, _, error, name = min(trials)
    theirs = [seconds(solvers[name]) for _ in range(repeats)]
    note = f"the values agree to {error:.0e}"
    compare(work, "s", [taken for taken, _ in runs], name, theirs, note)


def benchmark(_folder: Path, repeats: int) -> None:
    for name, moves, costs in chains():
        grid = "grid" in name  # A direct solver fills a random matrix in.
        ends = np.zeros(costs.size)
        ends[: 1 if grid else costs.size // 100] = 1
        exiting = Problem(moves, costs, ends)
        race(
            f"First exit, {name}", exiting, "first_exit", first_exit_solvers(exiting, grid), repeats
        )
        endless = Problem(moves, costs, 0 * ends)
        race(f"Average cost, {name}", endless, "average", average_solvers(endless, grid), repeats)
