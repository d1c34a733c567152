"""Runs klplan's programs, and prints comparisons."""

import json
import statistics
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BIN = ROOT / "build/bin"


def run(program: str, *arguments: object, text: str | None = None) -> str:
    command = [str(BIN / program), *map(str, arguments)]
    return subprocess.run(command, check=True, text=True, input=text, stdout=subprocess.PIPE).stdout


def measure(*arguments: object) -> list[float]:
    return [float(word) for word in run("klplan-bench", *arguments).split()]


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


@contextmanager
def started(*command: object) -> Iterator[tuple[str, int]]:
    """Starts a server whose first line of output has its address. Yields that and its process."""
    with subprocess.Popen(
        list(map(str, command)), text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ) as process:
        try:
            assert process.stdout
            words = process.stdout.readline().split()
            threading.Thread(target=process.stdout.read, daemon=True).start()  # Or it would block.
            yield next(w for w in words if "127.0.0.1" in w).strip(","), process.pid
        finally:
            process.kill()


@contextmanager
def listening(*command: object) -> Iterator[str]:
    with started(*command) as (address, _):
        yield address


def server_command(folder: Path) -> list[object]:
    return [BIN / "klplan-server", "--listen", "127.0.0.1:0", "--data-dir", folder]


@contextmanager
def klplan_server(folder: Path) -> Iterator[str]:
    with listening(*server_command(folder)) as address:
        yield address


def peak_mebibytes(process: int) -> float:
    return int(Path(f"/proc/{process}/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024


def sample(plant: str, file: Path, rows: int, *options: object) -> tuple[Path, Path, Path]:
    """Writes transitions of a plant of examples/. Returns its model, that file and its task."""
    model = ROOT / "examples" / plant / "model.yaml"
    file.write_text(run("klplan", "sample", plant, model, "--count", rows, *options))
    return model, file, model.with_name("task.yaml")


@dataclass
class Model:
    """A model on a server, driven through the command line."""

    server: str
    name: str

    def __call__(self, verb: str, *arguments: object, text: str | None = None) -> str:
        """Any `text` is given as the last file."""
        words = ["--server", self.server, verb, self.name, *arguments]
        return run("klplan", *words, *([] if text is None else ["-"]), text=text)

    def values(self) -> list[float]:
        return [float(line.rpartition(",")[2]) for line in self("values").splitlines()[1:]]


def train(server: str, model_id: str, model: Path, data: Path, task: Path) -> float:
    """Returns the seconds from the upload to a served policy."""
    run("klplan", "--server", server, "create", model_id, model)
    uploading = seconds(lambda: run("klplan", "--server", server, "upload", model_id, data))
    return uploading + seconds(lambda: run("klplan", "--server", server, "solve", model_id, task))


@contextmanager
def controller(server: str, model_id: str) -> Iterator[Callable[[Sequence[float]], list[float]]]:
    command = [str(BIN / "klplan"), "--server", server, "query", model_id, "--json"]
    with subprocess.Popen(command, text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as cli:

        def act(state: Sequence[float]) -> list[float]:
            assert cli.stdin and cli.stdout
            print(*state, file=cli.stdin, flush=True)
            return [float(value) for value in json.loads(cli.stdout.readline())["action"]]

        yield act


def compare(
    work: str, unit: str, ours: Sequence[float], peer: str, theirs: Sequence[float], note: str = ""
) -> None:
    """Prints medians, and how many times better klplan is, with the range over repeats."""
    pairs = list(zip(ours, list(theirs) * (len(ours) // len(theirs)), strict=True))
    ratios = [a / b if unit.endswith("/s") else b / a for a, b in pairs]
    print(
        f"| {work} | {statistics.median(ours):.4g} {unit} | "
        f"{peer}: {statistics.median(theirs):.4g} {unit} | "
        f"{statistics.median(ratios):.4g} ({min(ratios):.3g} to {max(ratios):.3g}) | {note} |",
        flush=True,
    )
