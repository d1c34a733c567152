"""Gymnasium, pip and grpcurl, as the manual uses them."""

import json
import os
import re
import subprocess
import sys

import pytest
from conftest import ROOT, install


def run(*command, **options):
    return subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE, **options).stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_gymnasium_example_swings_up(server, source, tmp_path):
    environment = dict(os.environ)
    if source == "git":
        install(f"git+file://{ROOT}#subdirectory=client/python", tmp_path / "site")
        environment["PYTHONPATH"] = str(tmp_path / "site")
    out = run(sys.executable, ROOT / "examples/gymnasium/pendulum.py", env=environment)
    episodes = re.findall(r"return +(\S+), final angle +(\S+)", out)
    assert len(episodes) == 10
    assert max(abs(float(angle)) for _, angle in episodes) < 0.01
    assert sum(float(total) for total, _ in episodes) / 10 > -200  # At random: about -1200.


def test_grpcurl_creates_uploads_solves_and_queries_by_reflection(server):
    out = run(ROOT / "tests/end_to_end/run-page", ROOT / "docs/grpcurl.md")
    answer = json.loads(out[out.rindex("{") :])
    # The Riccati equation of x' = 0.9 x + 0.1 u, at the cost 0.1 (x^2 + u^2), around level 1.
    discount, curvature = 0.99005, 0.0
    for _ in range(500):
        gain = discount * curvature * 0.09 / (0.1 + discount * curvature * 0.01)
        curvature = 0.1 + 0.1 * gain**2 + discount * curvature * (0.9 - 0.1 * gain) ** 2
    assert answer["action"] == pytest.approx([1 + 0.5 * gain], abs=0.005)
    assert answer["status"] == "ANSWER_STATUS_FINE"
