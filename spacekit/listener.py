"""Serve an ASGI app: the listener that the page, MCP over HTTP and the JSON API share."""

import asyncio
import logging
import multiprocessing
import os
import re
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from ipaddress import ip_address
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from types import FrameType
from typing import Any

import h11
import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol

from spacekit.core.errors import SpacekitError

_log = logging.getLogger("spacekit")

LOOPBACK = ("127.0.0.1", "localhost", "[::1]")
HOST = r"([\w.-]+|\[[\w:.%]+\])(:[0-9]+)?"

HEAD_SECONDS = 10
"""For the headers of a request, from the connection's start or else from their first byte."""
IDLE_SECONDS = 620
"""Between requests. A load balancer must close first, and Google's waits longest: 600 seconds."""
BODY_SECONDS = 30
"""For the whole body of a request; and for a client to read any more of a reply."""
_ACCEPTED_AT_ONCE = 16
_MOST_CONNECTIONS = 1_000
_SPARE_DESCRIPTORS = 64 + 4 * _ACCEPTED_AT_ONCE
"""For the store and the files; and for connections that are not counted yet, or being closed."""
_BACKLOG = 2048
_FINISH_SECONDS = 25
"""How long requests may go on after SIGTERM. Kubernetes waits 30 before it kills."""
_STOPS = (signal.SIGTERM, signal.SIGINT)
_UVICORN_INTERNALS = {"conn", "connections", "cycle", "loop", "on_response_complete", "transport"}
"""What `_GuardedConnection` uses of its base class. uvicorn documents none of it."""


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


def most_connections() -> int:
    if sys.platform == "win32":
        return 400  # Its `select` takes 512 sockets.
    import resource

    descriptors, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    if descriptors == resource.RLIM_INFINITY:
        return _MOST_CONNECTIONS
    return max(min((descriptors - _SPARE_DESCRIPTORS) * 3 // 4, _MOST_CONNECTIONS), 8)


class _GuardedConnection(H11Protocol):
    """Keeps silent and slow clients from using up a server.

    uvicorn times out only between requests. This always has a deadline, which bytes that trickle
    in do not move.
    """

    _warned_at = -float("inf")

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self._awaited: Any = None
        self._is_between_requests = False
        self._timer: asyncio.TimerHandle | None = None
        self._since, self._unread = time.monotonic(), 0
        super().connection_made(transport)
        self._follow_client()
        if len(self.connections) > most_connections():
            self._close_longest_waiting()

    def connection_lost(self, exc: Exception | None) -> None:
        if self._timer:
            self._timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        if self._is_between_requests:
            self._awaited, self._is_between_requests = None, False
        super().data_received(data)
        self._follow_client()

    def on_response_complete(self) -> None:
        super().on_response_complete()
        self._awaited = None
        self._follow_client()

    def _follow_client(self) -> None:
        """Start the clock again when the client has finished one part of a request."""
        if (state := self.conn.their_state) is self._awaited:
            return
        self._awaited, self._since = state, time.monotonic()
        has_replied = self.cycle is not None
        if state is h11.IDLE and has_replied and not self.conn.trailing_data[0]:
            self._is_between_requests = True
            self._wait(BODY_SECONDS if self.transport.get_write_buffer_size() else IDLE_SECONDS)
        else:
            self._wait(HEAD_SECONDS if state is h11.IDLE else BODY_SECONDS)

    def _wait(self, seconds: float) -> None:
        if self._timer:
            self._timer.cancel()
        self._unread = self.transport.get_write_buffer_size()
        self._timer = self.loop.call_later(seconds, self._time_is_up)

    def _time_is_up(self) -> None:
        unread = self.transport.get_write_buffer_size()
        is_read = 0 < unread != self._unread
        is_being_served = not (unread or self._waits_for_client())
        if is_read or is_being_served:
            self._wait(BODY_SECONDS)
        elif self._is_between_requests and self._unread and not unread:  # It has read the rest.
            self._wait(IDLE_SECONDS)
        else:
            self.transport.abort()

    def _waits_for_client(self) -> bool:
        return self._awaited in (h11.IDLE, h11.SEND_BODY)

    def _close_longest_waiting(self) -> None:
        """Close the connection that has kept the server waiting longest, which may be this one."""
        ours = (one for one in self.connections if isinstance(one, _GuardedConnection))
        waiting = [one for one in ours if one._waits_for_client()]  # noqa: SLF001
        oldest = min(waiting, key=lambda one: one._since)  # noqa: SLF001
        self.connections.discard(oldest)
        oldest.transport.abort()
        if time.monotonic() > _GuardedConnection._warned_at + 60:
            _GuardedConnection._warned_at = time.monotonic()
            _log.warning(
                "There are more than %d connections, so idle ones are closed.", most_connections()
            )


def _run_in_workers(job: Callable[[], object], number: int, on_stop: Callable[[], object]) -> None:
    """Run a job in several processes, which are forked so that they share what is loaded.

    One that dies is started again. When a signal comes, each gets SIGTERM.
    """
    workers: list[BaseProcess] = []
    stopping = threading.Event()

    def stop(signal_number: int, frame: FrameType | None) -> None:
        stopping.set()

    for one in _STOPS:
        signal.signal(one, stop)
    while not stopping.is_set():
        while len(workers) < number:
            workers.append(multiprocessing.get_context("fork").Process(target=_work, args=[job]))
            workers[-1].start()
        ended = wait([worker.sentinel for worker in workers], timeout=0.2)
        for worker in [worker for worker in workers if worker.sentinel in ended]:
            worker.join()
            workers.remove(worker)
            if not stopping.wait(1):
                message = "A worker ended with the code %s, and is started again."
                _log.warning(message, worker.exitcode)
    on_stop()
    for worker in workers:
        worker.terminate()
    for worker in workers:
        worker.join()


def _work(job: Callable[[], object]) -> None:
    def stop_with_parent(parent: int) -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os.kill(os.getpid(), signal.SIGTERM)

    for one in _STOPS:
        signal.signal(one, signal.SIG_DFL)
    threading.Thread(target=stop_with_parent, args=[os.getppid()], daemon=True).start()
    job()


class _Server(uvicorn.Server):
    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        """asyncio takes its `backlog` both for the system's queue and for one turn of accepting."""
        await super().startup(sockets)
        for listener in sockets or ():
            listener.listen(_BACKLOG)


def serve(
    app: Any, host: str, port: int, on_ready: Callable[[str], object], workers: int = 1
) -> None:
    """Serve until a signal comes. `on_ready` gets the base URL once connections are accepted."""
    config = uvicorn.Config(
        app,
        http=_GuardedConnection,
        loop="asyncio",
        ws="none",
        backlog=_ACCEPTED_AT_ONCE,
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_keep_alive=IDLE_SECONDS,
        timeout_graceful_shutdown=_FINISH_SECONDS,
    )
    if workers > 1 and "fork" not in multiprocessing.get_all_start_methods():
        raise SpacekitError("This system cannot fork workers.", "Start several servers instead.")
    # The attributes that `__init__` sets are among the names in its code.
    if missing := _UVICORN_INTERNALS - {*dir(H11Protocol), *H11Protocol.__init__.__code__.co_names}:
        raise SpacekitError(
            f"uvicorn {uvicorn.__version__} has no `H11Protocol.{min(missing)}`.",
            "Install a version that spacekit's 'mcp' or 'ui' extra allows.",
        )
    with _listen(host.strip("[]"), port) as listener:
        address, port = listener.getsockname()[:2]
        on_ready(f"http://{host_name(host)}:{port}")
        if not ip_address(address).is_loopback:
            _log.warning(
                "Tokens cross the network unencrypted. Put a TLS proxy in front, and pass "
                "--allowed-host for each name that clients use."
            )
        if workers > 1:
            # While this process holds the socket, new clients would wait on it unanswered.
            _run_in_workers(
                lambda: _Server(config).run([listener]), workers, on_stop=listener.close
            )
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
