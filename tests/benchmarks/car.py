"""A car on a hill on 200 x 200 states: the linear solve beside policy and value iteration.

The published problem's equations are not given, so this is a reconstruction. The chain is the
unpushed car under noise. The MDP is the same car with a choice of pushes u, at u^2 / 2 a second.
"""

from pathlib import Path

import numpy as np
from harness import compare
from problems import Floats, Problem, from_successors
from scipy.sparse import csr_matrix, vstack

SIDE, STEP, COST_RATE, TOLERANCE = 200, 0.1, 1, 1e-6
PUSHES = np.linspace(-4, 4, 17)
PLACES, SPEEDS = np.linspace(-3, 3, SIDE), np.linspace(-7, 7, SIDE)
PLACE, SPEED = (grid.ravel() for grid in np.meshgrid(PLACES, SPEEDS, indexing="ij"))


def moves(push: float) -> csr_matrix:
    """Unit noise acts on the speed, and spans four cells. The place is interpolated."""
    slope = 2 * PLACE * np.exp(-(PLACE**2) / 2)
    along = 1 / np.hypot(1, slope)
    mean = SPEED + STEP * (push - 9.8 * slope * along - 0.5 * SPEED)
    cell = SPEEDS[1] - SPEEDS[0]
    columns = np.rint((mean - SPEEDS[0]) / cell)[:, None] + np.arange(-16, 17)
    bell = np.exp(-((SPEEDS[0] + columns * cell - mean[:, None]) ** 2) / (2 * STEP))
    reached = (PLACE + STEP * SPEED * along - PLACES[0]) / (PLACES[1] - PLACES[0])
    row, share = np.divmod(reached.clip(0, SIDE - 1.001)[:, None], 1)
    nearer = (row * SIDE + columns.clip(0, SIDE - 1)).astype(np.int64)
    weights = np.hstack([bell * (1 - share + 1e-12), bell * (share + 1e-12)])
    return from_successors(np.hstack([nearer, nearer + SIDE]), weights, SIDE * SIDE)


def cost_of_following(mdp: Problem, values: Floats) -> float:
    """The mean cost, on the MDP, of its best response to these values."""
    best = (mdp.costs + mdp.moves @ values).reshape(-1, PUSHES.size).argmin(axis=1)
    rows = np.arange(values.size) * PUSHES.size + best
    loop, change = mdp.moves[rows], 1.0
    while change > TOLERANCE:
        later = (mdp.costs[rows] + loop @ values) * (1 - mdp.ends)
        change, values = abs(later - values).max(), later
    return float(values.mean())


def benchmark(_folder: Path, repeats: int) -> None:
    states = SIDE * SIDE
    ends = ((abs(PLACE - 2.4) < 0.4) & (abs(SPEED) < 1)).astype(float)
    chain = Problem(moves(0), np.full(states, STEP * COST_RATE), ends)
    by_state = np.arange(states * PUSHES.size).reshape(PUSHES.size, states).T.ravel()
    pushed = csr_matrix(vstack([moves(push) for push in PUSHES]))[by_state]
    mdp = Problem(pushed, np.tile(STEP * (COST_RATE + PUSHES**2 / 2), states), ends)
    linear = [chain.solve("first_exit") for _ in range(repeats)]
    ours = cost_of_following(mdp, linear[0][1])
    for name, criterion in (("policy", "first_exit"), ("value", "value_iteration")):
        taken, values = mdp.solve(criterion, tolerance=TOLERANCE)
        note = f"the policies cost {ours:.4f} and {cost_of_following(mdp, values):.4f}"
        times = [seconds for seconds, _ in linear]
        compare("Car on a hill, linear solve", "s", times, f"our {name} iteration", [taken], note)
