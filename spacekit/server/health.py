"""Whether the server can serve a write, answered in time for a probe."""

import asyncio
from concurrent.futures import Future

from spacekit import Space, SpacekitError
from spacekit.runtime.instance import log
from spacekit.server.own_thread import on_own_thread

_SECONDS = 0.75
"""A probe usually waits for one."""


class Health:
    """One check runs at a time, on a thread that no request can hold. Probes share its result."""

    def __init__(self, space: Space) -> None:
        self._space = space
        self._check: Future[None] | None = None

    async def is_well(self) -> bool:
        if not self._check or self._check.done():
            self._check = on_own_thread(self._space.startup.ping)
        try:
            await asyncio.wait_for(asyncio.wrap_future(self._check), _SECONDS)
        except TimeoutError:
            log.error("The store has not taken a write in %g seconds.", _SECONDS)
            return False
        except SpacekitError as error:
            log.error("%s", error)
            return False
        return True
