"""Keep silent and slow clients from using up a server. uvicorn times out only between requests."""

import asyncio
import logging
import sys
import time
from typing import Any

import h11
from uvicorn.protocols.http.h11_impl import H11Protocol

HEAD_SECONDS = 10
"""For the headers of a request, from the connection's start or else from their first byte."""
IDLE_SECONDS = 620
"""Between requests. A load balancer must close first, and Google's waits longest: 600 seconds."""
BODY_SECONDS = 30
"""For the whole body of a request; and for a client to read any more of a reply."""
ACCEPTED_AT_ONCE = 16
_MOST = 1_000
_SPARE_DESCRIPTORS = 64 + 4 * ACCEPTED_AT_ONCE
"""For the store and the files; and for connections that are not counted yet, or being closed."""


def most_connections() -> int:
    if sys.platform == "win32":
        return 400  # Its `select` takes 512 sockets.
    import resource

    descriptors, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    if descriptors == resource.RLIM_INFINITY:
        return _MOST
    return max(min((descriptors - _SPARE_DESCRIPTORS) * 3 // 4, _MOST), 8)


class GuardedConnection(H11Protocol):
    """It always has a deadline. Bytes that trickle in do not move that."""

    _warned_at = -float("inf")

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self._awaited: Any = None
        self._is_between_requests = False
        self._timer: asyncio.TimerHandle | None = None
        self._since, self._unread = time.monotonic(), 0
        super().connection_made(transport)
        self._follow()
        if len(self.connections) > most_connections():
            self._make_room()

    def connection_lost(self, exc: Exception | None) -> None:
        if self._timer:
            self._timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        if self._is_between_requests:
            self._awaited, self._is_between_requests = None, False
        super().data_received(data)
        self._follow()

    def on_response_complete(self) -> None:
        super().on_response_complete()
        self._awaited = None
        self._follow()

    def _follow(self) -> None:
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

    def _make_room(self) -> None:
        """Close the connection that has kept the server waiting longest, which may be this one."""
        ours = (one for one in self.connections if isinstance(one, GuardedConnection))
        waiting = [one for one in ours if one._waits_for_client()]  # noqa: SLF001
        oldest = min(waiting, key=lambda one: one._since)  # noqa: SLF001
        self.connections.discard(oldest)
        oldest.transport.abort()
        if time.monotonic() > GuardedConnection._warned_at + 60:
            GuardedConnection._warned_at = time.monotonic()
            logging.getLogger("spacekit").warning(
                "There are more than %d connections, so idle ones are closed.", most_connections()
            )
