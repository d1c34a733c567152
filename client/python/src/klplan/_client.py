"""The server, and a model on it."""

import os
import uuid
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike
from tqdm.auto import tqdm

from klplan._connection import Connection, Error, code_name
from klplan._messages import CLASSES, METHODS, Spec, make, to_dict
from klplan._policy import Policy
from klplan._tables import Frame, Table, array_columns, frame_table
from klplan._yaml import read_yaml


def _read_spec(spec: Spec, type_name: str) -> Mapping[str, Any]:
    if isinstance(spec, Mapping):
        return spec
    return read_yaml(Path(spec), CLASSES[type_name].DESCRIPTOR)


def _request(method: str, /, **fields: Any) -> Any:
    if method not in METHODS:
        raise ValueError(f'There is no method "{method}". The methods are {sorted(METHODS)}.')
    request = make(METHODS[method][1].input_type, **fields)
    if hasattr(request, "request_id") and not request.request_id:
        request.request_id = uuid.uuid4().hex
    return request


def _bar(**options: Any) -> Any:
    """A progress bar, on a terminal or in a notebook only."""
    return tqdm(disable=None, leave=False, **options)


class Model:
    """A model on the server. Get one from `Client.create` or `Client.model`."""

    def __init__(self, connection: Connection, model_id: str) -> None:
        self.id = model_id
        self._connection = connection

    def _call(self, method: str, /, **fields: Any) -> Any:
        return self._connection.call(method, _request(method, model_id=self.id, **fields))

    def show(self) -> dict[str, Any]:
        return to_dict(self._call("GetModel"))

    def delete(self) -> None:
        """Deletes it, with its uploads and policies."""
        self._call("DeleteModel")

    def upload(
        self,
        *frames: Frame,
        labels: Sequence[str] = (),
        delay: float | None = None,
        role: str = "dynamics",
    ) -> dict[str, Any]:
        """Stores all the frames or none. Each has the columns that a CSV file would have.

        Returns how many rows were used, and why any were not.
        """
        spec = self._call("GetModel").spec
        return self._send(
            [frame_table(frame, spec) for frame in frames], labels=labels, delay=delay, role=role
        )

    def upload_arrays(
        self,
        states: ArrayLike,
        actions: ArrayLike | None = None,
        next_states: ArrayLike | None = None,
        *,
        time: ArrayLike | None = None,
        labels: Sequence[str] = (),
        delay: float | None = None,
    ) -> dict[str, Any]:
        """Stores transitions or, without `next_states`, one run whose rows are at `time` seconds.

        Arrays have a row for each step, in the model's order and units.
        """
        spec = self._call("GetModel").spec
        names = [state.name for state in spec.state]
        columns = (
            array_columns("states", states, names)
            | array_columns("actions", actions, [action.name for action in spec.action])
            | array_columns("next_states", next_states, [f"next_{name}" for name in names])
            | array_columns("time", time, ["time"])
        )
        return self._send([Table(columns)], labels=labels, delay=delay)

    def _send(self, tables: Sequence[Table], **options: Any) -> dict[str, Any]:
        first = _request("CreateUpload", model_id=self.id, **options)
        first.more = True

        def messages(bar: Any) -> Iterator[Any]:
            bar.reset()
            yield first
            for number, table in enumerate(tables, 1):
                for piece in table.pieces(f"table {number}"):
                    yield type(first)(table=piece, more=True)
                    bar.update(max((len(column.values) for column in piece.columns), default=0))
            yield type(first)(more=False)

        with _bar(desc="uploading", total=sum(map(len, tables)), unit=" rows") as bar:
            return to_dict(self._connection.send("CreateUpload", lambda: messages(bar)))

    def solve(
        self, spec: Spec, *, task: str = "default", labels: Sequence[str] = (), serve: bool = True
    ) -> Policy:
        """Fits if need be, solves, and waits. Ctrl-C cancels the solve."""
        solve = self._call(
            "StartSolve",
            spec=_read_spec(spec, "klplan.v1.TaskSpec"),
            task=task,
            labels=labels,
            no_serve=not serve,
        )
        watch = _request("WatchSolve", solve_id=solve.solve_id)
        try:
            with _bar(bar_format="{desc} [{elapsed}]") as bar:
                for solve in self._connection.watch("WatchSolve", watch):
                    bar.set_description_str(solve.progress or "waiting")
        except KeyboardInterrupt:
            self._connection.call("CancelSolve", _request("CancelSolve", solve_id=watch.solve_id))
            raise
        if solve.error_code:
            raise Error(code_name(solve.error_code), solve.error)
        for warning in (*solve.fit.warnings, *solve.report.warnings):
            warnings.warn(warning, stacklevel=2)
        return self.policy(version=solve.policy_version)

    def policy(self, *, task: str = "default", version: int | None = None) -> Policy:
        """A version, by default the one that the task serves now."""
        info = self._call("GetPolicy", task=task, policy_version=version)
        if info.defect:
            warnings.warn(
                f"Version {info.policy_version} has a defect. {info.defect}", stacklevel=2
            )
        return Policy(self._connection, self.id, info)


class Client:
    """A connection to `address`, or to several replicas with commas between.

    By default that is $KLPLAN_SERVER, or else 127.0.0.1:50051. A server with TLS needs the path of
    a `credentials` file, by default $KLPLAN_CREDENTIALS.
    """

    def __init__(
        self, address: str | None = None, credentials: str | os.PathLike[str] | None = None
    ) -> None:
        file = credentials or os.getenv("KLPLAN_CREDENTIALS")
        self._connection = Connection(
            address or os.getenv("KLPLAN_SERVER") or "127.0.0.1:50051", Path(file) if file else None
        )

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *exception: object) -> None:
        self._connection.close()

    def create(self, model_id: str, spec: Spec) -> Model:
        self.call("CreateModel", model_id=model_id, spec=_read_spec(spec, "klplan.v1.ModelSpec"))
        return Model(self._connection, model_id)

    def model(self, model_id: str) -> Model:
        self.call("GetModel", model_id=model_id)
        return Model(self._connection, model_id)

    def call(self, method: str, /, **fields: Any) -> dict[str, Any]:
        """Makes any call that takes one request, as in `call("Fit", model_id="arm")`.

        The messages of a streamed response are merged.
        """
        request = _request(method, **fields)
        description = METHODS[method][1]
        if description.client_streaming:
            raise ValueError(f"{method} takes a stream. Use the methods of Model and Policy.")
        if not description.server_streaming:
            return to_dict(self._connection.call(method, request))
        whole = make(description.output_type)
        for piece in self._connection.read(method, request):
            if "names" in whole.DESCRIPTOR.fields_by_name:  # Each piece has them again.
                whole.ClearField("names")
            whole.MergeFrom(piece)
        return to_dict(whole)
