"""Serve an ASGI app, for the page and for MCP over HTTP."""

import logging
import re
import socket
from collections.abc import Callable
from ipaddress import ip_address
from typing import Any

import uvicorn

from spacekit.errors import SpacekitError

LOOPBACK = ("127.0.0.1", "localhost", "[::1]")
HOST = r"([\w.-]+|\[[\w:.%]+\])(:[0-9]+)?"


def host_name(host: str) -> str:
    """An address as it stands in a URL."""
    return f"[{host.strip('[]')}]" if ":" in host else host


def checked_host(name: str) -> str:
    """A name to accept in the Host header. One that could never match is refused."""
    if re.fullmatch(HOST, name):
        return name
    raise SpacekitError(
        f"No request would have the host '{name}'.",
        "Give one name, with no scheme, path or wildcard, such as memory.example.com or [::1].",
    )


def serve(app: Any, host: str, port: int, on_ready: Callable[[str], object]) -> None:
    """Serve until a signal comes. `on_ready` gets the base URL once connections are accepted."""
    with _listen(host.strip("[]"), port) as listener:
        address, port = listener.getsockname()[:2]
        on_ready(f"http://{host_name(host)}:{port}")
        if not ip_address(address).is_loopback:
            logging.getLogger("spacekit").warning(
                "Tokens cross the network unencrypted. Put a TLS proxy in front, and pass "
                "--allowed-host for each name that clients use."
            )
        config = uvicorn.Config(
            app,
            log_config=None,
            access_log=False,
            server_header=False,
            ws="none",
            timeout_graceful_shutdown=10,
        )
        uvicorn.Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    if not host:  # The system would take it for every address.
        raise SpacekitError("The host to listen on is empty.", "Pass --host 127.0.0.1.")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        message = f"Cannot listen on {host}, port {port}: {error.strerror}."
        raise SpacekitError(message, "Pass another --host or --port; 0 picks a free one.") from None
    # asyncio leaves Nagle's delay on for a socket that it did not make.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
