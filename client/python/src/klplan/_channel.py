"""Every channel of this package is made here."""

import json
import random
import socket
from contextlib import suppress
from pathlib import Path
from typing import Any

import grpc

from klplan._messages import make

# Calls that change anything carry a request ID, so that they take effect once.
_RETRY_ELSEWHERE = {
    "maxAttempts": 5,
    "initialBackoff": "0.1s",
    "maxBackoff": "1s",
    "backoffMultiplier": 2,
    "retryableStatusCodes": ["UNAVAILABLE"],
}


def _replica_target(addresses: str) -> str:
    """gRPC takes a list of addresses only as numbers of one family."""
    ipv6 = "[" in addresses
    family = socket.AF_INET6 if ipv6 else socket.AF_INET
    replicas = []
    for address in addresses.split(","):
        host, _, port = address.strip().rpartition(":")
        with suppress(socket.gaierror):
            found = socket.getaddrinfo(host.strip("[]"), None, family, flags=socket.AI_V4MAPPED)
            replicas.append(f"[{found[0][4][0]}]:{port}" if ipv6 else f"{found[0][4][0]}:{port}")
    random.SystemRandom().shuffle(replicas)
    return f"{'ipv6' if ipv6 else 'ipv4'}:{','.join(replicas)}" if replicas else addresses


def _read_credentials(path: Path) -> Any:
    with suppress(ValueError, TypeError):  # The parser's own message could quote the token.
        return make("klplan.v1.Credentials", **json.loads(path.read_bytes()))
    raise ValueError(
        f"{path} is not a credentials file. Use the server's credentials.json, or what "
        "`klplan token` prints."
    )


def open_channel(address: str, credentials_file: Path | None) -> Any:
    options: dict[str, int | str] = {
        "grpc.enable_http_proxy": 0,
        "grpc.use_local_subchannel_pool": 1,
        "grpc.initial_reconnect_backoff_ms": 100,
        "grpc.max_reconnect_backoff_ms": 500,
        "grpc.keepalive_time_ms": 10_000,
        "grpc.http2.max_pings_without_data": 0,
    }
    target = address
    if "," in address:
        target = _replica_target(address)
        methods = [{"name": [{}], "retryPolicy": _RETRY_ELSEWHERE}]
        options["grpc.service_config"] = json.dumps({"methodConfig": methods})
    if credentials_file is None:
        return grpc.insecure_channel(target, list(options.items()))

    given = _read_credentials(credentials_file)
    pems = (given.authority, given.client_key, given.client_certificate)
    credentials = grpc.ssl_channel_credentials(*(pem.encode() or None for pem in pems))
    if given.token:
        token = grpc.access_token_call_credentials(given.token)
        credentials = grpc.composite_channel_credentials(credentials, token)
    if given.server_name or "," in address:
        options["grpc.ssl_target_name_override"] = given.server_name or address.split(",")[0]
    return grpc.secure_channel(target, credentials, list(options.items()))
