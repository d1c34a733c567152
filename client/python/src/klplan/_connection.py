"""Calls to the server, by the names of their methods."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import grpc

from klplan._channel import open_channel
from klplan._messages import CLASSES, METHODS


class Error(Exception):
    """The server refused a call, or could not be reached. `code` is as in "NOT_FOUND"."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code

    def __str__(self) -> str:
        return str(self.args[1])


def code_name(number: int) -> str:
    return next(str(code.name) for code in grpc.StatusCode if code.value[0] == number)


class Connection:
    def __init__(self, address: str, credentials: Path | None) -> None:
        self._address = address
        self._secure = credentials is not None
        self._channel = open_channel(address, credentials)
        self._connected = False
        self._methods = {name: self._bind(*method) for name, method in METHODS.items()}

    def _bind(self, path: str, method: Any) -> Any:
        sides = (method.client_streaming, method.server_streaming)
        bind = getattr(self._channel, "_".join("stream" if side else "unary" for side in sides))
        response = CLASSES[method.output_type.removeprefix(".")]
        return bind(path, lambda request: request.SerializeToString(), response.FromString)

    def _start(self, method: str, request: Any, timeout: float | None = None) -> Any:
        if not self._connected:  # The server may be starting, or starting again.
            with suppress(grpc.FutureTimeoutError):
                ready = grpc.channel_ready_future(self._channel)
                ready.result(timeout=1)
            self._connected = not ready.cancel()
        return self._methods[method](request, timeout=timeout)

    def _translate(self, error: Any) -> Error:
        message = error.details()
        if error.code() == grpc.StatusCode.UNAVAILABLE:
            self._connected = False
            tls = "must have TLS and fit the" if self._secure else "may have TLS, and need"
            message = (
                f"Cannot reach a server at {self._address}. Start klplan-server, or name it in "
                f"Client() or KLPLAN_SERVER. It {tls} credentials. ({message})"
            )
        return Error(error.code().name, message)

    def call(self, method: str, request: Any, timeout: float | None = None) -> Any:
        try:
            return self._start(method, request, timeout)
        except grpc.RpcError as error:
            raise self._translate(error) from None

    def send(self, method: str, messages: Callable[[], Iterator[Any]]) -> Any:
        """Sends a stream, and once more if a replica is lost. gRPC retries only up to 256 KiB."""
        try:
            return self.call(method, messages())
        except Error as error:
            if error.code != "UNAVAILABLE" or "," not in self._address:
                raise
        return self.call(method, messages())

    def read(self, method: str, request: Any) -> Iterator[Any]:
        try:
            yield from self._start(method, request)
        except grpc.RpcError as error:
            raise self._translate(error) from None

    def watch(self, method: str, request: Any) -> Iterator[Any]:
        """Reads a stream that can be begun again, through restarts of the server."""
        failures = 0
        while True:
            try:
                for message in self.read(method, request):
                    failures = 0
                    yield message
                return
            except Error as error:
                failures += 1
                # A server that is stopping cancels the calls that it has not yet taken up.
                if error.code not in ("UNAVAILABLE", "CANCELLED") or failures > 15:
                    raise
                time.sleep(0.1)

    def close(self) -> None:
        self._channel.close()
