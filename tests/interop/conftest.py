"""A server, and the Python package as it installs from a wheel."""

import os
import re
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BIN = ROOT / "build/bin"
PIP = [sys.executable, "-m", "pip", "--quiet", "--no-cache-dir"]
OFFLINE = ["--no-index", "--no-deps", "--no-build-isolation"]


def install(requirement, folder):
    options = ["--root-user-action=ignore", "--target", folder]
    subprocess.run([*PIP, "install", *OFFLINE, *options, requirement], check=True)


def pytest_configure(config):
    config.scratch = tempfile.TemporaryDirectory()
    config.add_cleanup(config.scratch.cleanup)
    folder = Path(config.scratch.name)
    subprocess.run([*PIP, "wheel", *OFFLINE, "-w", folder, ROOT / "client/python"], check=True)
    install(next(folder.glob("klplan-*.whl")), folder / "site")
    sys.path.insert(0, str(folder / "site"))
    os.environ["PYTHONPATH"] = str(folder / "site")


@contextmanager
def serving(folder, *flags):
    """Yields a server's address and its process."""
    command = [BIN / "klplan-server", "--listen", "127.0.0.1:0", "--data-dir", folder, *flags]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            found = (re.search(r"127\.0\.0\.1:\d+", line) for line in process.stderr)
            yield next(filter(None, found))[0], process
        finally:
            process.kill()


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Its address. The test runs in an empty folder, with the programs on its PATH."""
    with serving(tmp_path / "data") as (address, _):
        monkeypatch.setenv("KLPLAN_SERVER", address)
        monkeypatch.setenv("PATH", f"{BIN}:{os.environ['PATH']}")
        monkeypatch.chdir(tmp_path)
        yield address
