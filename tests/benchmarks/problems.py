"""Finite problems as sparse matrices, and klplan's time on them."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from harness import measure
from numpy.typing import NDArray
from scipy.sparse import csr_matrix

Floats = NDArray[np.float64]


@dataclass
class Problem:
    """A row for each state, or for each of a state's actions. Costs are by row."""

    moves: csr_matrix
    costs: Floats
    ends: Floats  # By state, 1 where a run ends, at no cost.

    def solve(
        self, criterion: str, discount: float = 1, tolerance: float = 0
    ) -> tuple[float, Floats]:
        """Returns klplan's seconds, in process, and its values."""
        rows, states = self.moves.shape
        graph = criterion == "shortest_path"
        entry_costs = self.moves.data if graph else np.zeros(self.moves.nnz)
        arrays = {
            "starts": self.moves.indptr.astype(np.uint32),
            "columns": self.moves.indices.astype(np.uint32),
            "weights": self.moves.data,
            "costs": entry_costs if rows == states else self.costs,
            "state_costs": self.costs if rows == states else np.zeros(states),
            "exits": np.where(self.ends > 0, 0, np.nan),
        }
        if rows > states:
            arrays["first_choice"] = np.arange(0, rows + 1, rows // states, dtype=np.uint32)
        with tempfile.TemporaryDirectory() as folder:
            for name, array in arrays.items():
                array.tofile(Path(folder) / name)
            seconds, _ = measure("finite", folder, criterion, discount, tolerance)
            return seconds, np.fromfile(Path(folder) / "values")


def from_successors(successors: NDArray[np.int64], weights: Floats, states: int) -> csr_matrix:
    """Each row of the arrays is one row of the matrix, whose weights are scaled to sum to one."""
    rows = np.repeat(np.arange(len(successors)), successors.shape[1])
    shares = weights / weights.sum(axis=1, keepdims=True)
    return csr_matrix((shares.ravel(), (rows, successors.ravel())), (len(successors), states))


def random_moves(states: int, actions: int, successors: int) -> csr_matrix:
    random = np.random.default_rng(1)
    shape = (states * actions, successors)
    return from_successors(random.integers(states, size=shape), random.uniform(size=shape), states)


def grid_neighbours(side: int) -> NDArray[np.int64]:
    """Each cell's four neighbours. A wall leaves it where it is."""
    row, column = np.divmod(np.arange(side * side), side)
    steps = ((0, 1), (1, 0), (0, -1), (-1, 0))
    reached = [
        (row + i).clip(0, side - 1) * side + (column + j).clip(0, side - 1) for i, j in steps
    ]
    return np.stack(reached, axis=1)
