"""New data: storing it, beside pandas, fitting it in bounded memory, and solving again."""

import json
import os
import sqlite3
from contextlib import closing
from functools import partial
from pathlib import Path

import pandas as pd
from harness import (
    Model,
    compare,
    klplan_server,
    peak_mebibytes,
    sample,
    seconds,
    server_command,
    started,
)


def store_by_pandas(file: Path, database: Path) -> None:
    with closing(sqlite3.connect(database)) as connection:
        pd.read_csv(file).to_sql("transitions", connection, index=False)


def uploads(folder: Path, repeats: int) -> None:
    for plant in ("van-der-pol", "cart-pole"):
        spec, file, _ = sample(plant, folder / "million.csv", 1_000_000, "--noise", 0.1)
        os.sync()  # Or the disk would still be writing that file.
        ours, theirs = [], []
        with klplan_server(folder / f"uploads-{plant}") as server:
            for i in range(repeats):
                model = Model(server, f"model{i}")
                model("create", spec)
                ours.append(seconds(partial(model, "upload", file)))
                theirs.append(seconds(partial(store_by_pandas, file, folder / f"{plant}{i}.db")))
        work = f"Upload of 1,000,000 rows, {file.stat().st_size / 1e6:.0f} MB"
        compare(work, "s", ours, "pandas", theirs)


def fit_memory(folder: Path) -> None:
    for rows in (300_000, 3_000_000):
        spec, file, _ = sample("van-der-pol", folder / "rows.csv", rows, "--noise", 0.1)
        with klplan_server(folder / f"fit{rows}") as server:
            Model(server, "model")("create", spec)
            Model(server, "model")("upload", file)
        with started(*server_command(folder / f"fit{rows}")) as (server, process):
            taken = seconds(partial(Model(server, "model"), "fit"))
            note = f"the server peaked at {peak_mebibytes(process):.0f} MiB"
        print(f"| Fit of {rows:,} stored rows, 2-D | {taken:.3g} s | | | {note} |")


def solves(folder: Path, repeats: int) -> None:
    with klplan_server(folder / "solves") as server:
        for plant, rows in (("pendulum", 300), ("van-der-pol", 1000), ("cart-pole", 2000)):
            spec, first, task = sample(plant, folder / "first.csv", rows, "--noise", 0.1)
            _, more, _ = sample(plant, folder / "more.csv", rows // 10, "--noise", 0.1, "--seed", 2)
            times: dict[Path, list[float]] = {first: [], more: []}
            for i in range(repeats):
                model = Model(server, f"{plant}{i}")
                model("create", spec)
                for file, taken in times.items():
                    model("upload", file)
                    report = json.loads(model("solve", task, "--json"))
                    taken.append(report["fit"]["seconds"] + report["seconds"])
            work = f"Fit and solve after 10% more data, {plant}"
            compare(work, "s", times[more], "the first", times[first])


def benchmark(folder: Path, repeats: int) -> None:
    uploads(folder, repeats)
    fit_memory(folder)
    solves(folder, repeats)
