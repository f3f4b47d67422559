"""Work that may take long, apart from the threads that other requests share."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")


def on_own_thread(job: Callable[[], T]) -> Future[T]:
    """No waiter can cancel it, and the process does not wait for it to exit."""
    result: Future[T] = Future()
    result.set_running_or_notify_cancel()

    def work() -> None:
        try:
            result.set_result(job())
        except Exception as error:  # noqa: BLE001  Whoever waits gets it.
            result.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return result
