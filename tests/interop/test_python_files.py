"""The Python client reads and writes files as the command line does."""

import io
import itertools
import json
import subprocess
import time
from pathlib import Path

import pandas as pd
import pytest
from conftest import ROOT

import klplan

SCALARS = [
    *["1.10", "010", "08", "0x10", "0o7", "0b1", "1_000", "1:30"],
    *["1e-6", "1E3", "+1", "+-1", "-.5", "5.", "1e999", "1e-999", "0e-999"],
    *[".inf", ".nan", "inf", "off", "On", "yES", "Y", "n", "true", "FALSE"],
    *["1", "0", "null", "Null", "nULL", "~", "2024-05-31", "=", "x", "é"],
    *["", "''", "'null'", '"1.10"', "'on'", "' 1'", "!!str 010", "!!float 1", "!!null null"],
    *["[1]", "{a: 1}", "1 # comment", "\t2", "\N{NO-BREAK SPACE}3", "|\n    4", "a\n    b"],
]
MODEL_TEMPLATE = "dt: 0.1\naction: [{{name: u, min: -1, max: 1}}]\nstate:\n- name: x\n  {}: {}\n"
ACTION = "action: [{name: u, min: -1, max: 1}]\n"
MODEL_DOCUMENTS = [
    "dt: 1\nstate: [&x {name: x, min: -1, max: 2}, {<<: *x, name: y}]\n" + ACTION,
    "dt: 1\nstate: [{name: x, <<: [{min: 1}, {min: 2, max: 3, <<: {max: 4}}]}]\n" + ACTION,
    "dt: 1\nstate: [{name: x, <<: [1]}]\n" + ACTION,
    "dt: &a 1\ndelay: &a 2\nstate: [{name: x, min: *a, max: 3}]\n" + ACTION,
    "dt: 1\nstate: &a [*a]\n" + ACTION,
    "dt: *missing\nstate: {name: x}\n" + ACTION,
    "DT: 1\nState: [{name: x}, {NAME: v, rateOf: x}]\n" + ACTION,
    "dt: 1\nDt: 2\nstate: {name: x}\n" + ACTION,
    "dt: 1\nstate: {name: 'no'}\naction: {name: on, drives: {no: 1.10}}\n",
    "dt: 1\nstate: {name: x}\naction: {name: u, drives: {x: 1, 'x': 2}}\n",
    "dt: 1\nstate: {name: x}\naction: {name: u, values: [010, 1e1, 2], drives: }\n",
    "\N{BYTE ORDER MARK}dt: 1\r\nstate: {name: x}\r" + ACTION,
    "---\n---\ngraph:\n---\n",
    "graph:\n---\nchain:\n",
    "graph:\nchain:\n",
    "graph: {directed: yes}\nunknown: 1\n",
    "",
]


def run_cli(*arguments):
    """Returns the JSON output, or None for a failure."""
    result = subprocess.run(["klplan", *arguments, "--json"], capture_output=True, text=True)
    return json.loads(result.stdout) if result.returncode == 0 else None


@pytest.fixture
def client(server):
    with klplan.Client() as connected:
        yield connected


def test_a_model_file_is_read_or_refused_identically(client):
    keys = ["min", "periodic", "column"]
    generated = [MODEL_TEMPLATE.format(*pair) for pair in itertools.product(keys, SCALARS)]
    accepted_count = 0
    mismatches = []
    for index, text in enumerate(generated + MODEL_DOCUMENTS):
        Path("model.yaml").write_bytes(text.encode())
        expected = run_cli("create", f"cli{index}", "model.yaml")
        expected = expected and client.model(f"cli{index}").show()["spec"]
        try:
            actual = client.create(f"python{index}", "model.yaml").show()["spec"]
        except (ValueError, klplan.Error):
            actual = None
        accepted_count += actual is not None
        if actual != expected:
            mismatches.append((text, actual, expected))
    assert not mismatches
    assert accepted_count > 60


@pytest.mark.filterwarnings("ignore:.*cannot reach a goal")
def test_state_names_in_a_task_keep_their_spelling(client):
    names = ["1.10", "1.1", "010", "8", "off", "False", "1e-6", "1e-06", "1:30", "90"]
    rows = [f"start,{name},{distance}" for distance, name in enumerate(names, 1)]
    Path("edges.csv").write_text("\n".join(["from,to,weight", *rows]))
    model = client.create("map", {"graph": {"directed": True}})
    assert run_cli("upload", "map", "edges.csv")
    for distance, name in enumerate(names, 1):
        Path("task.yaml").write_text(f"shortest_path: {{goals: [{name}]}}")
        policy = model.solve("task.yaml")
        assert policy.look_up("start")["cost_to_go"] == distance
        assert run_cli("solve", "map", "task.yaml")["policy_version"] == policy.version


@pytest.mark.parametrize(
    "text",
    [
        "starts: [&a [" + "0," * 20_000 + "]" + ",*a" * 20_000 + "]",
        "<<: [&a0 {cost: 1}"
        + "".join(f", &a{i + 1} {{<<: [*a{i}, *a{i}]}}" for i in range(60))
        + "]",
    ],
    ids=["wide", "exponential"],
)
def test_excessive_alias_expansion_is_refused_quickly(client, text):
    Path("task.yaml").write_text(text)
    model = client.create("map", {"graph": {}})
    start_time = time.process_time()
    with pytest.raises(ValueError, match="aliases expand to more than 4 MiB"):
        model.solve("task.yaml")
    assert time.process_time() - start_time < 2


def test_export_replaces_only_a_policy_file(client):
    model_path = ROOT / "examples/cpp/model.yaml"
    model = client.create("arm", model_path)
    rows = subprocess.check_output(["klplan", "sample", "pendulum", model_path, "--count", "300"])
    model.upload(pd.read_csv(io.BytesIO(rows)))
    policy = model.solve(ROOT / "examples/cpp/task.yaml")
    for _ in range(2):
        policy.export("arm.klplan")
    Path("run.csv").write_bytes(rows)
    with pytest.raises(ValueError, match="not a policy file"):
        policy.export("run.csv")
    assert Path("run.csv").read_bytes() == rows
