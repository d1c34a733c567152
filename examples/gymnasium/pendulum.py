"""Learns Gymnasium's Pendulum-v1 from ten seconds of random torque. Needs a running server."""

import gymnasium as gym
import numpy as np

import klplan

env = gym.wrappers.TransformObservation(
    gym.make("Pendulum-v1"), lambda seen: np.array([np.arctan2(seen[1], seen[0]), seen[2]]), None
)
torques = np.random.default_rng(0).uniform(-2, 2, (200, 1))
states = [env.reset(seed=1000)[0], *(env.step(torque)[0] for torque in torques)]

angle, speed = {"name": "theta", "periodic": True}, {"name": "omega", "min": -8, "max": 8}
spec = {"dt": 0.05, "state": [angle, speed], "action": [{"name": "torque", "min": -2, "max": 2}]}
model = klplan.Client().create("gym-pendulum", spec)
model.upload_arrays(states[:-1], torques, states[1:])
cost = "theta^2 + 0.1*omega^2 + 0.001*torque^2"
policy = model.solve({"cost": cost, "discounted": {"rate": 0.02}})

for seed in range(10):
    state, total = env.reset(seed=seed)[0], 0.0
    for _ in range(200):
        state, reward, *_ = env.step(policy(state))
        total += float(reward)
    print(f"return {total:7.1f}, final angle {state[0]:6.3f}")
model.delete()
