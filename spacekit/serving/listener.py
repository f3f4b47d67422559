"""Listen on an address, and serve an ASGI app there until a signal comes."""

import logging
import socket
from collections.abc import Callable
from ipaddress import ip_address
from typing import Any

import uvicorn

from spacekit.errors import SpacekitError
from spacekit.serving.connections import ACCEPTED_AT_ONCE, IDLE_SECONDS, GuardedConnection
from spacekit.serving.hosts import host_name
from spacekit.serving.workers import require_fork, run_in_workers

_BACKLOG = 2048
_FINISH_SECONDS = 25
"""How long requests may go on after SIGTERM. Kubernetes waits 30 before it kills."""


class _Server(uvicorn.Server):
    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        """asyncio takes its `backlog` both for the system's queue and for one turn of accepting."""
        await super().startup(sockets)
        for listener in sockets or ():
            listener.listen(_BACKLOG)


def serve(
    app: Any, host: str, port: int, on_ready: Callable[[str], object], workers: int = 1
) -> None:
    """`on_ready` gets the base URL once connections are accepted."""
    config = uvicorn.Config(
        app,
        http=GuardedConnection,
        loop="asyncio",
        ws="none",
        backlog=ACCEPTED_AT_ONCE,
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_keep_alive=IDLE_SECONDS,
        timeout_graceful_shutdown=_FINISH_SECONDS,
    )
    if workers > 1:
        require_fork()
    with _listen(host.strip("[]"), port) as listener:
        address, port = listener.getsockname()[:2]
        on_ready(f"http://{host_name(host)}:{port}")
        if not ip_address(address).is_loopback:
            logging.getLogger("spacekit").warning(
                "Tokens cross the network unencrypted. Put a TLS proxy in front, and pass "
                "--allowed-host for each name that clients use."
            )
        if workers > 1:
            # While this process holds the socket, new clients would wait on it unanswered.
            run_in_workers(lambda: _Server(config).run([listener]), workers, on_stop=listener.close)
        else:
            _Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    if not host:  # The system would take it for every address.
        raise SpacekitError("The host to listen on is empty.", "Pass --host 127.0.0.1.")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        message = f"Cannot listen on {host}, port {port}: {error.strerror}."
        raise SpacekitError(message, "Pass another --host or --port; 0 picks a free one.") from None
    # asyncio leaves Nagle's delay on for a socket that it did not make.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
