"""Queries over gRPC on loopback, beside servers that do no work."""

import os
import statistics
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from gym_pendulum import write_inputs
from harness import BIN, Model, compare, klplan_server, listening, measure, sample, train


@contextmanager
def kept_busy(server: str, folder: Path, uploading: bool) -> Iterator[None]:
    model, small, task = sample("cart-pole", folder / "small.csv", 2000)
    _, large, _ = sample("cart-pole", folder / "large.csv", 200_000)
    over = threading.Event()

    def repeat(scratch: Model, *steps: tuple[str, Path]) -> None:
        # These commands stand for other machines, so they get only the time that is left over.
        os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
        while not over.is_set():
            for verb, file in (("create", model), *steps):
                scratch(verb, file)
            scratch("delete")

    with ThreadPoolExecutor() as pool:
        works = [pool.submit(repeat, Model(server, "solved"), ("upload", small), ("solve", task))]
        if uploading:
            works.append(pool.submit(repeat, Model(server, "uploaded"), ("upload", large)))
        try:
            time.sleep(1)
            yield
        finally:
            over.set()
    for work in works:
        work.result()


def benchmark(folder: Path, repeats: int) -> None:
    model, data, task = write_inputs(folder)
    with (
        klplan_server(folder / "transport") as klplan,
        listening(BIN / "klplan-bench", "echo") as echo,
        listening(sys.executable, Path(__file__).with_name("python_echo.py")) as python,
    ):
        train(klplan, "bench", model, data, task)

        def alternate(peer: str, *load: object) -> list[list[tuple[float, ...]]]:
            """[ours, theirs], each with the repeats of queries a second, of p50 and of p99."""
            runs = [measure("calls", at, model, *load) for at in [klplan, peer] * repeats]
            return [list(zip(*runs[side::2], strict=True)) for side in (0, 1)]

        for mode in ("unary", "stream"):
            for pace, rate, seconds in (("back to back", 0, 1), ("at 100 Hz", 100, 3)):
                ours, theirs = alternate(echo, mode, 1, rate, seconds)
                for index, name in ((1, "p50"), (2, "p99")):
                    work = f"{name}, {mode}, {pace}"
                    compare(work, "us", ours[index], "C++ echo", theirs[index])
            for name, peer in (("Python echo", python), ("C++ echo", echo)):
                ours, theirs = alternate(peer, mode, 16, 0, 1)
                compare(f"Queries, {mode}, 16 clients", "/s", ours[0], name, theirs[0])
        ours, theirs = alternate(echo, "stream", 1, 0.5, 8)
        compare("p50, stream, after 2 s idle", "us", ours[1], "C++ echo", theirs[1])

        in_process = [1 / taken for taken in measure("query", model, data, task, repeats)]
        batched = [measure("calls", klplan, model, "batch", 1, 0, 1)[0] for _ in range(repeats)]
        compare("Queries in batches of 1,000, one client", "/s", batched, "in process", in_process)

        paced = ("stream", 1, 1000, 3)
        idle = alternate(echo, *paced)[0][2]
        for name, uploading in (("solves", False), ("solves and uploads", True)):
            with kept_busy(klplan, folder, uploading):
                ours, theirs = alternate(echo, *paced)
            note = f"the C++ echo meanwhile: {statistics.median(theirs[2]):.0f} us"
            compare(f"p99 at 1 kHz, beside {name}", "us", ours[2], "idle", idle, note)
