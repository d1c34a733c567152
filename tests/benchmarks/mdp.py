"""Discounted MDPs to an error of 1e-3, beside QuantEcon."""

from functools import partial
from pathlib import Path

import numpy as np
from harness import compare, measure, seconds
from problems import Problem, from_successors, grid_neighbours, random_moves
from quantecon.markov import DiscreteDP
from scipy.sparse import csr_matrix

ANGLES, SPEEDS, TORQUES = 200, 201, 9
DISCOUNT, ERROR = 0.99, 1e-3


def pendulum() -> Problem:
    grids = np.meshgrid(
        np.linspace(-np.pi, np.pi, ANGLES, endpoint=False),
        np.linspace(-8, 8, SPEEDS),
        np.linspace(-2, 2, TORQUES),
        indexing="ij",
    )
    theta, omega, torque = (grid.ravel() for grid in grids)
    speed = np.clip(omega + 0.05 * (15 * np.sin(theta) + 3 * torque), -8, 8)
    row, down = np.divmod((theta + 0.05 * speed + np.pi) / (2 * np.pi) * ANGLES, 1)
    column, across = np.divmod((speed + 8) / 16 * (SPEEDS - 1) * (1 - 1e-12), 1)
    pairs = np.arange(theta.size)
    corners = [(i, j) for i in (0, 1) for j in (0, 1)]
    chances = np.concatenate([abs(1 - i - down) * abs(1 - j - across) for i, j in corners])
    reached = np.concatenate([(row + i) % ANGLES * SPEEDS + column + j for i, j in corners])
    transitions = csr_matrix((chances, (np.tile(pairs, 4), reached.astype(int))))
    costs = theta**2 + 0.1 * omega**2 + 0.001 * torque**2
    return Problem(transitions, costs, np.zeros(ANGLES * SPEEDS))


def random_mdp(states: int, actions: int, successors: int) -> Problem:
    costs = np.random.default_rng(2).uniform(size=states * actions)
    return Problem(random_moves(states, actions, successors), costs, np.zeros(states))


def slippery_grid(side: int) -> Problem:
    """A move goes astray to either side one time in ten. The cost grows away from the centre."""
    neighbours = grid_neighbours(side)
    successors = neighbours[:, [[(a + i) % 4 for i in (0, 1, 3)] for a in range(4)]].reshape(-1, 3)
    moves = from_successors(successors, np.ones(successors.shape) * [8, 1, 1], side * side)
    row, column = np.divmod(np.arange(side * side), side)
    costs = np.hypot(row - side / 2, column - side / 2) / side
    return Problem(moves, np.repeat(costs, 4), np.zeros(side * side))


def race(work: str, problem: Problem, repeats: int) -> list[float]:
    """Returns the peer's times, at its best number of sweeps between improvements."""
    rows, states = problem.moves.shape
    mdp = DiscreteDP(
        -problem.costs, problem.moves, DISCOUNT, *np.divmod(np.arange(rows), rows // states)
    )
    solve = partial(mdp.solve, "modified_policy_iteration", epsilon=ERROR, max_iter=10_000)
    exact = -solve(epsilon=1e-7).v
    fastest = min((5, 10, 20, 40, 80), key=lambda sweeps: seconds(partial(solve, k=sweeps)))
    ours, theirs = [], []
    for _ in range(repeats):
        taken, values = problem.solve("discounted", DISCOUNT, ERROR)
        ours.append(taken)
        theirs.append(seconds(partial(solve, k=fastest)))
    note = f"our values are within {abs(values - exact).max():.1e} of its exact ones"
    compare(work, "s", ours, "QuantEcon", theirs, note)
    return theirs


def benchmark(folder: Path, repeats: int) -> None:
    problem = pendulum()
    theirs = race("MDP, Pendulum-v1, 200 x 201 states, 9 actions", problem, repeats)
    ours = [measure("mdp", folder / "values.txt")[0] for _ in range(repeats)]
    exact = problem.solve("discounted", DISCOUNT)[1]
    error = abs(np.loadtxt(folder / "values.txt")[: exact.size] - exact).max()
    note = f"within {error:.1e} of the exact values"
    compare("The same, as a continuous model's lattice", "s", ours, "QuantEcon", theirs, note)
    race("MDP, 100,000 random states, 10 actions", random_mdp(100_000, 10, 5), repeats)
    race("MDP, 1,000,000 random states, 4 actions", random_mdp(1_000_000, 4, 3), repeats)
    race("MDP, 1000 x 1000 grid, 4 actions", slippery_grid(1000), repeats)
