"""Gymnasium's Pendulum-v1, as klplan is told of it."""

from pathlib import Path

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

MODEL = """dt: 0.05
state: [{name: theta, periodic: true}, {name: omega, min: -8, max: 8}]
action: [{name: torque, min: -2, max: 2}]
"""
TASK = """cost: 20*(theta^2 + 0.1*omega^2 + 0.001*torque^2)
discounted: {rate: 0.02}
"""


def state_of(observation: NDArray[np.float32]) -> list[float]:
    return [float(np.arctan2(observation[1], observation[0])), float(observation[2])]


def write_inputs(folder: Path) -> tuple[Path, Path, Path]:
    """The model, one episode of random actions, and the task."""
    environment = gym.make("Pendulum-v1")
    environment.action_space.seed(0)
    observation, _ = environment.reset(seed=1000)
    rows = ["theta,omega,torque"]
    for _ in range(201):
        action = environment.action_space.sample()
        rows.append(",".join(map(str, [*state_of(observation), action[0]])))
        observation, *_ = environment.step(action)
    model, data, task = folder / "model.yaml", folder / "episode.csv", folder / "task.yaml"
    model.write_text(MODEL)
    data.write_text("\n".join(rows))
    task.write_text(TASK)
    return model, data, task
