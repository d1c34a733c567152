"""One version of a policy, which the server evaluates."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from klplan._connection import Connection
from klplan._messages import CLASSES, add_doubles, make, to_dict
from klplan._tables import Floats

_STATES_PER_BATCH = 1_000
_POLICY_FILE_MAGIC = b"\x89KLPLAN\n"
_QUERY = CLASSES["klplan.v1.QueryRequest"]
_BATCH = CLASSES["klplan.v1.QueryBatchRequest"]
_STATUS_NAMES = {
    value.number: value.name.removeprefix("ANSWER_STATUS_").lower()
    for value in CLASSES["klplan.v1.Answer"].DESCRIPTOR.fields_by_name["status"].enum_type.values
}


@dataclass(frozen=True)
class Answer:
    action: Floats
    cost_to_go: float
    status: str  # "fine", "outside_data", "outside_range", "forbidden", "terminal", "past_horizon".


@dataclass(frozen=True)
class Answers:
    """A row or an entry for each state."""

    actions: Floats
    costs_to_go: Floats
    statuses: list[str]


class Policy:
    """Gives actions for states. It stays on its version, whatever is solved later.

    With a delay, a query needs `recent_actions`: the last ceil(delay / dt), oldest first. Under a
    finite horizon it needs `time`, the seconds since its start.
    """

    def __init__(self, connection: Connection, model_id: str, info: Any) -> None:
        self.version: int = info.policy_version
        self.info = to_dict(info)  # The model, the task, and the reports of the fit and the solve.
        self.timeout: float | None = 10  # Seconds for each call.
        self._connection = connection
        self._name = {"model_id": model_id, "policy_version": self.version}
        self._states = [state.name for state in info.model.state]
        self._actions = len(info.model.action)

    def __call__(
        self, state: ArrayLike, *, recent_actions: ArrayLike = (), time: float | None = None
    ) -> Floats:
        """The action for a state, or a row of actions for each row of states, under any status."""
        if np.ndim(state) == 2:
            return self.answers(state, recent_actions=recent_actions, time=time).actions
        return self.answer(state, recent_actions=recent_actions, time=time).action

    def answer(
        self, state: ArrayLike, *, recent_actions: ArrayLike = (), time: float | None = None
    ) -> Answer:
        numbers = _flat(_in_order(state, self._states))
        request = _QUERY(
            **self._name, state=numbers, recent_actions=_flat(recent_actions), time=time
        )
        reply = self._connection.call("Query", request, self.timeout)
        return Answer(np.array(reply.action), reply.cost_to_go, _STATUS_NAMES[reply.status])

    def answers(
        self, states: ArrayLike, *, recent_actions: ArrayLike = (), time: float | None = None
    ) -> Answers:
        """`states` has a row for each. A data frame's columns are taken by the states' names."""
        rows = np.asarray(_in_order(states, self._states), dtype=float)
        if rows.ndim != 2 or rows.shape[1] != len(self._states):
            raise ValueError(f"states has the shape {rows.shape}, not (N, {len(self._states)}).")
        recent = np.asarray(recent_actions, dtype=float)
        whole = CLASSES["klplan.v1.QueryBatchResponse"]()
        for begin in range(0, len(rows), _STATES_PER_BATCH):
            part = slice(begin, begin + _STATES_PER_BATCH)
            request = _BATCH(**self._name, time=time)
            add_doubles(request, "states", rows[part])
            add_doubles(request, "recent_actions", recent.reshape(len(rows), -1)[part])
            whole.MergeFrom(self._connection.call("QueryBatch", request, self.timeout))
        return Answers(
            np.fromiter(whole.actions, float).reshape(len(rows), self._actions),
            np.fromiter(whole.costs_to_go, float),
            [_STATUS_NAMES[status] for status in whole.statuses],
        )

    def look_up(self, state: str | int, *, step: int = 0, path: bool = False) -> dict[str, Any]:
        """A finite model's answer: the fields of FiniteAnswer, `cost_to_go` and `status`."""
        request = _QUERY(**self._name, state_name=str(state), time=step, path=path)
        reply = self._connection.call("Query", request, self.timeout)
        outcome = {"cost_to_go": reply.cost_to_go, "status": _STATUS_NAMES[reply.status]}
        return to_dict(reply.finite) | outcome

    def export(self, path: str | os.PathLike[str]) -> None:
        """Writes the file that `klplan export` writes. Replaces no file of another kind."""
        if Path(path).is_file():
            with Path(path).open("rb") as file:
                if file.read(len(_POLICY_FILE_MAGIC)) not in (b"", _POLICY_FILE_MAGIC):
                    raise ValueError(
                        f"{path} exists and is not a policy file. Choose another name."
                    )
        request = make("klplan.v1.ExportPolicyRequest", **self._name)
        whole = b"".join(piece.chunk for piece in self._connection.read("ExportPolicy", request))
        partial = Path(f"{path}.{os.getpid()}.part")
        partial.write_bytes(whole)
        partial.replace(path)


def _in_order(states: Any, names: list[str]) -> Any:
    return states[names] if hasattr(states, "keys") else states


def _flat(numbers: ArrayLike) -> list[float]:
    return list(np.asarray(numbers, dtype=float).ravel().tolist())
