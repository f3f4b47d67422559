"""Whether the server can serve a write, answered in time for a probe."""

import asyncio
import threading
from concurrent.futures import Future

from spacekit import Space
from spacekit.runtime.instance import log

_SECONDS = 0.75
"""A probe usually waits for one."""


class Health:
    """One check runs at a time, on a thread that no request can hold. Probes share its result."""

    def __init__(self, space: Space) -> None:
        self._space = space
        self._check: Future[bool] | None = None

    async def is_well(self) -> bool:
        if not self._check or self._check.done():
            self._check = Future()
            self._check.set_running_or_notify_cancel()  # So that no probe's end cancels it.
            threading.Thread(target=self._try, args=[self._check], daemon=True).start()
        try:
            return await asyncio.wait_for(asyncio.wrap_future(self._check), _SECONDS)
        except TimeoutError:
            log.error("The store has not taken a write in %g seconds.", _SECONDS)
            return False

    def _try(self, check: "Future[bool]") -> None:
        try:
            self._space.startup.ping()
        except Exception as error:  # noqa: BLE001  Whatever it is, a write would fail too.
            log.error("%s", error)
            check.set_result(False)
        else:
            check.set_result(True)
