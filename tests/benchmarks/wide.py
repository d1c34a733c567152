"""Calls that have no peer, through the command line and Python, on small and large inputs."""

import importlib
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from harness import ROOT, Model, klplan_server, run, sample, seconds
from problems import grid_neighbours

Calls = Iterator[tuple[str, Callable[[], object]]]


def continuous(server: str, folder: Path, plant: str, rows: int) -> Calls:
    spec, data, task = sample(plant, folder / "data.csv", rows, "--noise", 0.1)
    model = Model(server, plant)
    model("create", spec)
    model("upload", data)
    model("solve", task)
    state = [0.1] * len(pd.read_csv(data, nrows=0).filter(like="next_").columns)
    log = folder / "log.csv"
    log.write_text(model("simulate", plant, "--seconds", 60, "--csv"))
    yield "`query`", partial(model, "query", *state)
    yield "`predict`", partial(model, "predict", *state, 0)
    yield "`retrodict`", partial(model, "retrodict", *state, 0)
    yield "`trajectory` for 5 s", partial(model, "trajectory", *state, "--seconds", 5)
    yield "`distribution` for 5 s", partial(model, "distribution", *state, "--seconds", 5)
    yield "`replay` of a minute", partial(model, "replay", log)
    yield "`export`", partial(model, "export", folder / f"{plant}.klplan")
    yield "`report`", partial(model, "report", folder / f"{plant}.html")
    yield "`suggest`", partial(model, "suggest")
    yield "`values`", partial(model, "values")


def room(server: str, folder: Path, side: int) -> Calls:
    states = side * side
    neighbours = grid_neighbours(side)
    walk = {"state": np.repeat(np.arange(states), 4), "next_state": neighbours.ravel()}
    pd.DataFrame(walk).to_csv(folder / "walk.csv", index=False)
    random = np.random.default_rng(1)
    starts = np.repeat(np.arange(1, states - 1), 20)
    shown = {
        "state": starts,
        "next_state": neighbours[starts, random.integers(4, size=starts.size)],
    }
    pd.DataFrame(shown).to_csv(folder / "expert.csv", index=False)
    model = Model(server, f"room{side}")
    model("create", text="chain: {}")

    def leave(first: int, last: int) -> str:
        ends = f"{{states: [0], cost: {first}}}, {{states: [{states - 1}], cost: {last}}}"
        return f"first_exit: {{}}\nterminal: [{ends}]\n"

    def solve(name: str, task: str) -> Callable[[], object]:
        return partial(model, "solve", "--task", name, text=task)

    yield "`upload` of a chain", partial(model, "upload", folder / "walk.csv")
    yield "`solve`, first exit", solve("default", leave(0, 9) + "cost: 0.001")
    solve("other", leave(9, 0) + "cost: 0.001")()
    yield "`solve`, a mix of two", solve("mix", "compose: [{task: default}, {task: other}]")
    model("upload", folder / "expert.csv", "--role", "expert")
    yield "`solve`, inverse", solve("imitate", leave(0, 0) + "method: inverse")
    yield "`trajectory`", partial(model, "trajectory", states // 2)
    yield "`distribution` for 20 steps", partial(model, "distribution", states // 2, "--steps", 20)
    yield "`values`", partial(model, "values")


def python(client: Any, folder: Path, rows: int) -> Calls:
    spec, data, task = sample("pendulum", folder / "data.csv", rows, "--noise", 0.1)
    frame = pd.read_csv(data)
    model = client.create(f"python{rows}", spec)
    yield "`upload` of a DataFrame", partial(model.upload, frame)
    yield "`solve`", partial(model.solve, task)
    policy = model.policy()
    states = frame[["theta", "omega"]].to_numpy()
    yield "`answers` for every row", partial(policy.answers, states)
    yield "1,000 single queries", lambda: [policy(state) for state in states[:1000]]


def fleet(package: Any, folder: Path, models: int) -> Calls:
    """A tenth of the models have a policy."""
    spec, data, _ = sample("pendulum", folder / "data.csv", 100)
    frame = pd.read_csv(data)
    task = {"cost": "1 + cos(theta)", "discounted": {"rate": 1}, "solver": {"cells": [32, 32]}}
    with klplan_server(folder / f"fleet{models}") as server, package.Client(server) as client:
        yield "Creating them", lambda: [client.create(f"m{i}", spec) for i in range(models)]
        for i in range(0, models, 10):
            client.model(f"m{i}").upload(frame)
            client.model(f"m{i}").solve(task)
        yield "`list`", partial(run, "klplan", "--server", server, "list")

    def restart() -> None:
        with klplan_server(folder / f"fleet{models}") as server:
            Model(server, "m0")("query", 0, 0)

    yield "Restart to the first answer", restart


def show(inputs: str, small: Calls, large: Calls) -> None:
    timings = [{name: seconds(call) for name, call in calls} for calls in (small, large)]
    print(f"\n| {inputs} | Small | Large |\n|---|---|---|")
    for name, taken in timings[0].items():
        print(f"| {name} | {taken:.3f} s | {timings[1][name]:.3f} s |", flush=True)


def benchmark(folder: Path, _repeats: int) -> None:
    offline = ["--quiet", "--no-index", "--no-deps", "--no-build-isolation"]
    install = [sys.executable, "-m", "pip", "install", *offline, "--root-user-action=ignore"]
    subprocess.run([*install, f"--target={folder}/site", f"{ROOT}/client/python"], check=True)
    sys.path.insert(0, f"{folder}/site")
    package = importlib.import_module("klplan")
    with klplan_server(folder / "wide") as server, package.Client(server) as client:
        show(
            "A pendulum on 300 rows, and a cart-pole on 200,000",
            continuous(server, folder, "pendulum", 300),
            continuous(server, folder, "cart-pole", 200_000),
        )
        show("Grids of 900 and 250,000 states", room(server, folder, 30), room(server, folder, 500))
        show(
            "Python, on 1,000 and 1,000,000 rows",
            python(client, folder, 1000),
            python(client, folder, 1_000_000),
        )
    show("100 and 10,000 models", fleet(package, folder, 100), fleet(package, folder, 10_000))
