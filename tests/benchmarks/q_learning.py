"""Z-learning through the service, beside Q-learning, on a grid world (Todorov, PNAS 2009).

Q-learning needs actions. Each state's are the circular shifts of its optimal distribution, at cost
q + KL, so that both learners seek the same cost-to-go. The error is max |v - v*| / max v*.
"""

import itertools
import random
from pathlib import Path

import numpy as np
from harness import Model, compare, klplan_server
from problems import Floats

SIDE, TARGET, MOST_SAMPLES = 10, 0.1, 2_000_000
WALLS = {(3, y) for y in range(7)} | {(6, y) for y in range(3, SIDE)}
CELLS = [cell for cell in itertools.product(range(SIDE), repeat=2) if cell not in WALLS]
# A cell's eight neighbours and itself. State 0 is the goal.
NEAR = [[i for i, (u, v) in enumerate(CELLS) if max(abs(u - x), abs(v - y)) <= 1] for x, y in CELLS]
TASK = "first_exit: {}\nterminal: [{states: [0]}]\ncost: 1\n"


def tilted(values: Floats, state: int) -> Floats:
    near = values[NEAR[state]].clip(max=1e6)  # What is not learned yet is infinite.
    weights: Floats = np.exp(near.min() - near)
    return weights / float(weights.sum())


def error(values: Floats, exact: Floats) -> float:
    return float(abs(values - exact).max() / exact.max())


def make_chain(server: str, name: str) -> Model:
    model = Model(server, name)
    model("create", text="chain: {}")
    rows = [f"{x},{y},{1 / len(near)}" for x, near in enumerate(NEAR) for y in near]
    model("upload", text="\n".join(["state,next_state,probability", *rows]))
    return model


def z_samples(model: Model, exact: Floats, greedy: bool, draws: random.Random) -> int:
    """The behaviour follows the served policy, which learns after each batch."""
    values, state, samples = exact + np.inf, 0, 0
    while error(values, exact) > TARGET and samples < MOST_SAMPLES:
        behaviour = [tilted(values if greedy else 0 * exact, x).tolist() for x in range(len(CELLS))]
        rows = ["state,next_state,behavior_probability"]
        for _ in range(max(50, samples // (100 if greedy else 20))):
            state = state or draws.randrange(1, len(CELLS))
            ((after, chance),) = draws.choices(
                list(zip(NEAR[state], behaviour[state], strict=True)), behaviour[state]
            )
            rows.append(f"{state},{after},{chance}")
            state, samples = after, samples + 1
        model("upload", "--role", "experience", text="\n".join(rows))
        model("solve", text=TASK + "method: z_learning")
        values = np.array(model.values())
    return samples


def q_samples(exact: Floats, constant: float, exploring: float, draws: random.Random) -> int:
    laws = [[np.roll(tilted(exact, x), a) for a in range(len(near))] for x, near in enumerate(NEAR)]
    costs = [[1 + float(law @ np.log(law * law.size)) for law in own] for own in laws]
    sums = [[law.cumsum().tolist() for law in own] for own in laws]
    table = [[0.0] * len(near) for near in NEAR]
    state = 0
    for sample in range(MOST_SAMPLES):
        if sample % 500 == 0 and error(np.array([min(row) for row in table]), exact) <= TARGET:
            return sample
        state = state or draws.randrange(1, len(CELLS))
        row = table[state]
        action = draws.randrange(len(row)) if draws.random() < exploring else row.index(min(row))
        (after,) = draws.choices(NEAR[state], cum_weights=sums[state][action])
        target = costs[state][action] + min(table[after])
        row[action] += constant / (constant + sample) * (target - row[action])
        state = after
    return MOST_SAMPLES


def benchmark(folder: Path, repeats: int) -> None:
    draws = random.Random(1)
    repeats *= 3  # The counts vary widely.
    with klplan_server(folder / "q-learning") as server:
        solved = make_chain(server, "exact")
        solved("solve", text=TASK)
        exact = np.array(solved.values())
        for name, greedy, exploring in (("passive", False, 1), ("greedy", True, 0.1)):
            theirs = min(
                (
                    [q_samples(exact, constant, exploring, draws) for _ in range(repeats)]
                    for constant in (40_000, 200_000, 1_000_000)
                ),
                key=sum,
            )
            models = [make_chain(server, f"{name}{i}") for i in range(repeats)]
            ours = [z_samples(model, exact, greedy, draws) for model in models]
            work = f"Z-learning, {name}, to an error of {TARGET}"
            compare(work, "samples", ours, f"Q-learning, epsilon {exploring}", theirs)
