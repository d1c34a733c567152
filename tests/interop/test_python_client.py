"""The Python client, against a real server and beside the command line."""

import io
import json
import os
import pty
import select
import shutil
import signal
import socket
import subprocess
import sys
import termios
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT, serving

import klplan

MODEL = ROOT / "examples/cpp/model.yaml"
TASK = ROOT / "examples/cpp/task.yaml"
STATES = ["theta", "omega"]


def cli(*arguments):
    return subprocess.check_output(["klplan", *map(str, arguments)], text=True)


@pytest.fixture
def client(server):
    with klplan.Client() as connected:
        yield connected


@pytest.fixture
def model(client):
    created = client.create("arm", MODEL)
    created.upload(pd.read_csv(io.StringIO(cli("sample", "pendulum", MODEL, "--count", 300))))
    return created


def test_a_policy_gives_the_command_lines_answers_and_keeps_its_version(model):
    policy = model.solve(TASK)
    assert model.solve({"cost": 1, "average": None, "starts": [[0, 0]]}).version == 2
    expected = json.loads(cli("query", "arm", 3, 0.1, "--version", 1, "--json"))
    answer = policy.answer(np.array([3, 0.1]))
    assert [*answer.action, answer.cost_to_go] == [*expected["action"], expected["cost_to_go"]]

    states = np.random.default_rng(0).uniform(-12, 12, (25_000, 2))
    answers = policy.answers(pd.DataFrame(states[:, ::-1], columns=STATES[::-1]))
    for row in (0, 999, 1000, 24_999):
        assert answers.actions[row] == policy(states[row]) == policy(states[row : row + 1])
    assert (np.array(answers.statuses) == "outside_range").tolist() == list(abs(states[:, 1]) > 9)

    policy.export("python.klplan")
    cli("export", "arm", "--version", 1)
    assert Path("python.klplan").read_bytes() == Path("arm.klplan").read_bytes()


def test_a_frame_is_read_as_its_csv_file_would_be(client):
    rows = 100_000  # Several messages.
    degrees = 90 * np.sin(np.arange(rows) / 50)
    log = pd.DataFrame({"ms": np.arange(rows) * 10.0, "Angle": degrees, "TORQUE": degrees / 50})
    log.loc[1::2, "Angle"] = log.loc[::2, "TORQUE"] = np.nan
    log["episode"] = np.where(log.index < 500, "a", "b")
    log["note"] = "text"
    log.to_csv("log.csv")
    theta = {"name": "theta", "periodic": True, "column": "angle", "scale": np.pi / 180}
    spec = {
        "dt": 0.02,
        "time": {"column": "ms", "scale": 0.001},
        "state": [theta, {"name": "omega", "rate_of": "theta"}],
        "action": [{"name": "torque", "values": np.array([-2, 2])}],
    }
    by_frame = client.create("frame", spec).upload(log.set_index("ms"))["tables"][0]
    client.create("file", spec)
    by_file = json.loads(cli("upload", "file", "log.csv", "--json"))["tables"][0]
    assert by_frame | {"source": ""} == by_file | {"source": ""}
    samples = [client.call("SampleTransitions", model_id=name) for name in ("frame", "file")]
    assert samples[0] == samples[1]


def test_dates_and_arrays_give_the_same_steps(client):
    seconds = np.arange(41) / 100
    states = np.column_stack([np.sin(seconds), np.cos(seconds)])
    frame = pd.DataFrame(states, pd.Timestamp("2024-05-31") + pd.to_timedelta(seconds, "s"), STATES)
    by_dates = client.create("dates", MODEL).upload(frame.assign(torque=seconds))
    by_arrays = client.create("arrays", MODEL).upload_arrays(states, seconds, time=seconds)
    assert by_dates["transitions"] == by_arrays["transitions"] == 20


def test_mistakes_are_named_and_change_nothing(client, model):
    log = {"theta": [0, 1], "omega": [0, 1], "torque": [0, 1]}
    Path("twice.yaml").write_text("cost: 1\ncost: 2\naverage:")
    Path("big.yaml").write_text("#" * 1_100_000)
    for attempt, message in [
        (lambda: model.upload(log, {"theta": [0]}), 'no column "omega"'),
        (lambda: model.upload(log | {"timestamp": [0, 20]}), '"timestamp" may be one'),
        (lambda: model.upload(log | {"theta_next": [1, 2]}), "looks like a successor"),
        (lambda: model.upload(log | {"omega": ["fast", "slow"]}), "not all numbers"),
        (lambda: model.upload(log, log | {"time": [1, 0]}), "table 2: time runs backwards"),
        (lambda: model.upload(log | {"torque": [0]}), "has 1 rows"),
        (lambda: model.upload_arrays(np.zeros((2, 9))), r"shape \(2, 9\)"),
        (lambda: model.solve({"cost": "1", "discount": {}}), "discount"),
        (lambda: model.solve("twice.yaml"), "given twice"),
        (lambda: model.solve("big.yaml"), "limit of 1 MiB"),
        (lambda: model.solve({"cost": "log(omega)", "average": {}}), "not finite"),
        (lambda: model.policy(), "no policy"),
        (lambda: client.model("leg"), 'no model "leg"'),
    ]:
        with pytest.raises((ValueError, klplan.Error), match=message):
            attempt()
    assert model.show()["transitions"] == 300


def test_a_delay_needs_the_recent_actions(client, model):
    spec = model.show()["spec"] | {"delay": 0.04}
    client.call("UpdateModel", model_id="arm", spec=spec)
    policy = model.solve(TASK)
    expected = json.loads(cli("query", "arm", 3.1, 0, 1, -2, "--json"))["action"]
    assert policy([3.1, 0], recent_actions=[[1], [-2]]) == expected
    assert policy([[0, 0], [3.1, 0]], recent_actions=[[0, 0], [1, -2]])[1] == expected
    with pytest.raises(klplan.Error, match="last 2 actions") as refusal:
        policy([3.1, 0])
    assert refusal.value.code == "INVALID_ARGUMENT"


def test_a_solve_shows_progress_on_a_terminal_only_and_ctrl_c_cancels_it(model):
    def solve(cells):
        task = {"cost": "cos(theta)", "average": {}, "solver": {"cells": [cells, cells]}}
        # A job that a shell starts in the background inherits an ignored SIGINT.
        heed = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
        script = f"{heed}; import klplan; klplan.Client().model('arm').solve({task})"
        return [sys.executable, "-c", script]

    assert b"planning" not in subprocess.run(solve(64), capture_output=True, check=True).stderr
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    with subprocess.Popen(solve(2000), stderr=terminal) as process:
        os.close(terminal)
        shown = b""
        while b"planning" not in shown:
            shown += os.read(screen, 1000)
        process.send_signal(signal.SIGINT)
    assert "cancelled" in cli("solves", "arm")


def test_a_graph_with_many_named_nodes(client):
    names = [f"stop {i}" for i in range(10_000)]
    edges = pd.DataFrame({"From": names[:-1], "to": names[1:], "weight": 2})
    graph = client.create("line", {"graph": {"directed": False}})
    graph.upload(edges)
    policy = graph.solve({"shortest_path": {"goals": ["stop 0"]}})
    assert policy.look_up("stop 9999")["cost_to_go"] == pytest.approx(2 * 9999)
    assert policy.look_up("stop 2", path=True)["path"] == ["stop 2", "stop 1", "stop 0"]


def test_the_forest_mdp_has_its_known_values(client):
    rows = [(x, "wait", 0, 0.1, cost) for x, cost in enumerate([0, 0, -4])]
    rows += [(x, "wait", min(x + 1, 2), 0.9, cost) for x, cost in enumerate([0, 0, -4])]
    rows += [(x, "cut", 0, 1, -x) for x in range(3)]
    table = pd.DataFrame(rows, columns=["state", "action", "next_state", "probability", "cost"])
    forest = client.create("forest", {"mdp": {}})
    with pytest.raises(ValueError, match="reward"):
        forest.upload(table.rename(columns={"cost": "reward"}))
    forest.upload(table)
    policy = forest.solve({"discounted": {"factor": 0.9}})
    answers = [policy.look_up(x) for x in range(3)]
    assert [a["cost_to_go"] for a in answers] == pytest.approx([-26.244, -29.484, -33.484])
    assert [a["action"] for a in answers] == ["wait"] * 3


def test_tls_a_token_and_the_loss_of_a_replica(tmp_path):
    credentials = tmp_path / "a/credentials.json"
    with serving(tmp_path / "a", "--secure") as (address, _):
        with pytest.raises(klplan.Error, match="may have TLS"):
            klplan.Client(address).call("ListModels")
        klplan.Client(address, credentials).create("arm", MODEL)
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    with serving(tmp_path / "a", "--secure") as a, serving(tmp_path / "b", "--secure") as b:
        addresses = f"{a[0]},{b[0].replace('127.0.0.1', 'localhost')}"
        models = [klplan.Client(addresses, credentials).model("arm") for _ in range(8)]
        a[1].kill()
        assert [model.show()["model_id"] for model in models] == ["arm"] * 8


def carry(listener, port, most_bytes):
    """Relays one connection to a loopback port, and drops it after so many bytes."""
    with listener.accept()[0] as near, socket.create_connection(("127.0.0.1", port)) as far:
        while most_bytes > 0:
            source = select.select([near, far], [], [], 60)[0][0]
            data = source.recv(65536)
            if not data:
                return
            (far if source is near else near).sendall(data)
            most_bytes -= len(data)


def test_a_large_upload_that_is_cut_off_is_sent_again_whole(server):
    edges = 200_000  # About 3 MB.
    port = int(server.rpartition(":")[2])
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(1) as relay:
        listener.settimeout(60)
        connections = [relay.submit(carry, listener, port, most) for most in (2e6, 1e9)]
        replica = f"127.0.0.1:{listener.getsockname()[1]}"
        with klplan.Client(f"{replica},{replica}") as client:
            graph = client.create("line", {"graph": {}})
            upload = graph.upload({"from": np.arange(edges), "to": np.arange(edges) + 1})
            assert connections[0].done()
            assert (upload["upload_id"], upload["transitions"]) == (1, edges)
            assert graph.show()["transitions"] == edges
