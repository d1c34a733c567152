"""From nothing to a policy, and one query of it, beside Stable-Baselines3's SAC."""

import timeit
from collections.abc import Callable
from pathlib import Path

import gymnasium as gym
import numpy as np
from gym_pendulum import state_of, write_inputs
from harness import (
    compare,
    controller,
    klplan_server,
    measure,
    peak_mebibytes,
    sample,
    seconds,
    server_command,
    started,
    train,
)
from numpy.typing import NDArray
from stable_baselines3 import SAC


def mean_return(act: Callable[[NDArray[np.float32]], object]) -> float:
    environment = gym.make("Pendulum-v1")
    total = 0.0
    for seed in range(100):
        observation, _ = environment.reset(seed=seed)
        for _ in range(200):
            observation, reward, *_ = environment.step(np.asarray(act(observation)))
            total += float(reward)
    return total / 100


def benchmark(folder: Path, repeats: int) -> None:
    sac = SAC("MlpPolicy", "Pendulum-v1", learning_rate=1e-3, seed=0, device="cpu")
    learning = [seconds(lambda: sac.learn(20_000))]
    their_return = mean_return(lambda seen: sac.predict(seen, deterministic=True)[0])
    seen = np.ones(3, np.float32)
    timings = timeit.repeat(
        lambda: sac.predict(seen, deterministic=True), number=2000, repeat=repeats
    )
    predicting = [1e6 * timing / 2000 for timing in timings]

    pendulum = write_inputs(folder)
    cart_pole = sample("cart-pole", folder / "cart-pole.csv", 2000)
    acrobot = sample("acrobot", folder / "acrobot.csv", 4000)
    with klplan_server(folder / "learning") as server:
        ours = [train(server, f"pendulum{i}", *pendulum) for i in range(repeats)]
        with controller(server, "pendulum0") as act:
            our_return = mean_return(lambda seen: act(state_of(seen)))
        note = f"return {our_return:.1f}, against {their_return:.1f}"
        compare("Upload to served policy, Pendulum-v1", "s", ours, "SAC", learning, note)
    for name, inputs in (("cart-pole", cart_pole), ("acrobot", acrobot)):
        with started(*server_command(folder / name)) as (server, process):
            ours = [train(server, f"model{i}", *inputs) for i in range(repeats)]
            note = f"the server peaked at {peak_mebibytes(process):.0f} MiB"
        compare(f"The same, {name}", "s", ours, "that SAC run", learning, note)
    for name, inputs in (("2-D", pendulum), ("4-D", cart_pole)):
        ours = [1e6 * timing for timing in measure("query", *inputs, repeats)]
        compare(f"Query in process, {name}", "us", ours, "SAC's predict", predicting)
