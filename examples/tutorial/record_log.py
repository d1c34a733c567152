"""Prints the log of a simulated pendulum rig that is driven at random: record_log.py SEED

Like many a real rig, it has an encoder and no tachometer, and it logs degrees and milliseconds.
"""

import math
import random
import sys

PERIOD_MS = 20
COUNTS_PER_TURN = 16384

random.seed(sys.argv[1])
theta = omega = 0.0
print("# Pendulum rig, random torque")
print("time_ms,theta_deg,torque,mode")
for row in range(3000):
    # A push along the motion in every other ten seconds takes it over the top.
    push = math.copysign(3, omega) if row % 1000 < 500 else 0
    torque = round(max(-3.5, min(3.5, push + random.uniform(-2, 2))), 2)
    counts = round(theta / math.tau * COUNTS_PER_TURN) % COUNTS_PER_TURN
    print(f"{row * PERIOD_MS},{counts * 360 / COUNTS_PER_TURN:.3f},{torque},explore")
    for _ in range(PERIOD_MS):
        omega += (torque - 0.5 * omega - 9.81 * math.sin(theta)) / 1000
        theta += omega / 1000
