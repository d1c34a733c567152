"""Data frames whose unused columns would change the problem."""

import unicodedata
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import pytest

import klplan

SPEC: dict[str, Any] = {
    "dt": 0.1,
    "state": [{"name": "x"}],
    "action": [{"name": "u", "min": -1, "max": 1}],
}


@pytest.fixture
def client(server: str) -> Iterator[klplan.Client]:
    with klplan.Client() as connected:
        yield connected


def simulate_lag(row_count: int) -> pd.DataFrame:
    actions = np.random.default_rng(1).uniform(-1, 1, row_count)
    states = np.zeros(row_count + 1)
    for row, action in enumerate(actions):
        states[row + 1] = 0.95 * states[row] + 0.1 * action
    return pd.DataFrame({"x": states[:-1], "u": actions, "new_x": states[1:], "note": "text"})


@pytest.mark.parametrize("row_count", [300, 20_000])
def test_an_unused_time_is_rejected(client: klplan.Client, row_count: int) -> None:
    frame = simulate_lag(row_count)
    milliseconds = 20 * np.arange(row_count)
    dates = pd.to_datetime(milliseconds, unit="ms")
    model = client.create("lag", SPEC)
    for stamps in (milliseconds, dates, dates.astype(str)):
        with pytest.raises(klplan.Error, match='"Zeit" increases like a time stamp'):
            model.upload(frame.assign(Zeit=stamps))
    assert model.upload(frame.assign(n=frame.index))["transitions"] == row_count - 1
    untimed = client.create("untimed", SPEC | {"time": {"column": "none"}})
    assert untimed.upload(frame.assign(time=milliseconds))["transitions"] == row_count - 1


def test_unused_successors_are_rejected(client: klplan.Client) -> None:
    with pytest.raises(klplan.Error, match='"new_x" look like successor'):
        client.create("lag", SPEC).upload(simulate_lag(5000).sample(frac=1, random_state=1))


def test_a_header_matches_in_any_unicode_form(client: klplan.Client) -> None:
    header = "H\u00f6he"
    model = client.create("lag", SPEC | {"state": [{"name": "x", "column": header}]})
    frame = simulate_lag(100).rename(columns={"x": unicodedata.normalize("NFD", header)})
    assert model.upload(frame)["transitions"] == 99
