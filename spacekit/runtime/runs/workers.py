"""Threads of spacekit's own for the calls of asyncio programs.

A call can wait a minute for the store. In the loop's default executor, a few dozen of those would
leave no thread for the application, not even for its DNS lookups.
"""

import asyncio
import contextvars
import os
import threading
import weakref
from collections.abc import Callable, Coroutine
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import cache, partial
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

MOST_THREADS = 128
"""They are started as they are needed. Further calls queue."""


@cache
def _executor() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(MOST_THREADS, "spacekit")


if hasattr(os, "register_at_fork"):  # A child has none of the threads.
    os.register_at_fork(after_in_child=_executor.cache_clear)


async def in_thread(job: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """As `asyncio.to_thread`: cancelling it stops the job only if that has not begun."""
    work = _submit(partial(job, *args, **kwargs))
    try:
        return await asyncio.wrap_future(work)
    except asyncio.CancelledError:
        _see_out(work)
        raise


async def to_the_end(job: Callable[[], T]) -> T:
    """Like `in_thread`, but cancelling it never stops the job."""
    work = _submit(job)
    try:
        return await asyncio.shield(asyncio.wrap_future(work))
    except asyncio.CancelledError:
        _see_out(work)
        raise


def in_background(job: Callable[[], object]) -> None:
    _see_out(_submit(job))


def _submit(job: Callable[[], T]) -> "Future[T]":
    return _executor().submit(contextvars.copy_context().run, job)


class OnThisLoop:
    """Lets a worker thread await something on the loop that it works for."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._lock = threading.Lock()
        self._closed = False
        self._waited_for: Future[Any] | None = None

    def run(self, coroutine: Coroutine[Any, Any, T]) -> T:
        with self._lock:
            if self._closed:
                coroutine.close()
                raise CancelledError
            self._waited_for = work = asyncio.run_coroutine_threadsafe(coroutine, self._loop)
        return work.result()

    def close(self) -> None:
        """Cancel what the thread waits for, and whatever it asks for later."""
        with self._lock:
            self._closed = True
            if self._waited_for:
                self._waited_for.cancel()


class _Unawaited:
    """The jobs of one loop that nobody awaits any more.

    `asyncio.run` ends only when its default executor is idle, so one of that executor's threads
    waits for them all. Otherwise the program could close the Space under them.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._jobs: list[Future[Any]] = []

    def add(self, work: "Future[Any]", loop: asyncio.AbstractEventLoop) -> None:
        with self._lock:
            if not self._jobs:
                loop.run_in_executor(None, self._wait)
            self._jobs.append(work)

    def _wait(self) -> None:
        with self._lock:
            jobs = list(self._jobs)
        while jobs:
            wait(jobs)
            with self._lock:
                self._jobs = [job for job in self._jobs if not job.done()]
                jobs = list(self._jobs)


_UNAWAITED: "weakref.WeakKeyDictionary[Any, _Unawaited]" = weakref.WeakKeyDictionary()


def _see_out(work: "Future[Any]") -> None:
    if not work.done():
        loop = asyncio.get_running_loop()
        with suppress(RuntimeError):  # The loop's executor has shut down already.
            _UNAWAITED.setdefault(loop, _Unawaited()).add(work, loop)
