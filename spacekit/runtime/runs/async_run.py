"""A run for asyncio: each call that may block is the one implementation, in a worker thread.

The threads are spacekit's own. A call can wait a minute for the store, and in the loop's default
executor a few dozen of those would leave no thread for the application, not even for DNS lookups.
"""

import asyncio
import contextvars
import os
import threading
import weakref
from collections.abc import Callable, Coroutine, Generator, Iterable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import closing, suppress
from functools import cache, partial, wraps
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

from spacekit.core import limits
from spacekit.core.errors import SpacekitError
from spacekit.definitions.agent import Agent
from spacekit.runtime.runs.run import Run
from spacekit.runtime.runs.sessions import Session
from spacekit.runtime.tools.tool import Tool
from spacekit.runtime.tracing.events import Event

if TYPE_CHECKING:
    from pydantic_ai.models import Model

    from spacekit.runtime.learning.applying import Learned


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
        _let_finish(work)
        raise


async def to_the_end(job: Callable[[], T]) -> T:
    """Like `in_thread`, but cancelling it never stops the job."""
    work = _submit(job)
    try:
        return await asyncio.shield(asyncio.wrap_future(work))
    except asyncio.CancelledError:
        _let_finish(work)
        raise


def in_background(job: Callable[[], object]) -> None:
    _let_finish(_submit(job))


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


def _let_finish(work: "Future[Any]") -> None:
    if not work.done():
        loop = asyncio.get_running_loop()
        with suppress(RuntimeError):  # The loop's executor has shut down already.
            _UNAWAITED.setdefault(loop, _Unawaited()).add(work, loop)


def _awaitable(
    method: Callable[Concatenate[Run, P], T],
) -> "Callable[Concatenate[AsyncRun, P], Coroutine[Any, Any, T]]":
    """The method of `AsyncRun` that calls this one of `Run` in a thread."""

    @wraps(method)
    async def call(self: "AsyncRun", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await in_thread(method, self.sync, *args, **kwargs)

    return call


class AsyncSession:
    """`Session`, awaitable."""

    def __init__(self, session: Session) -> None:
        self._session, self.id = session, session.id

    async def messages(self) -> list[Any]:
        return await in_thread(self._session.messages)

    async def append(self, message: object) -> None:
        await in_thread(self._session.append, message)

    async def extend(self, messages: Iterable[object]) -> None:
        await in_thread(self._session.extend, messages)


class AsyncRun:
    """Made by `Space.arun`. Start it with `async with`, or with `await` and later `close`.

    A cancelled call commits whole or not at all, and the run's end is traced either way.
    """

    def __init__(self, start: Callable[[], Run]) -> None:
        self._start = start
        self._run: Run | None = None
        self._lock = threading.Lock()
        self._abandoned: BaseException | None = None

    @property
    def sync(self) -> Run:
        """The run itself, for code that is in a thread."""
        if self._run is None:
            raise SpacekitError("This run has not started.", "Use `async with space.arun(...)`.")
        return self._run

    @property
    def id(self) -> str:
        return self.sync.id

    @property
    def agent(self) -> Agent:
        return self.sync.agent

    @property
    def prompt(self) -> str:
        return self.sync.prompt

    @property
    def tools(self) -> list[Tool]:
        return self.sync.tools

    @property
    def events(self) -> list[Event]:
        return self.sync.events

    @property
    def warnings(self) -> list[str]:
        return self.sync.warnings

    @property
    def session(self) -> AsyncSession | None:
        return AsyncSession(self.sync.session) if self.sync.session else None

    remember = _awaitable(Run.remember)
    remember_many = _awaitable(Run.remember_many)
    recall = _awaitable(Run.recall)
    get = _awaitable(Run.get)
    similar = _awaitable(Run.similar)
    forget = _awaitable(Run.forget)
    call = _awaitable(Run.call)

    async def learn(
        self,
        messages: Iterable[object] | str,
        model: "Model | str",
        *,
        base_url: str | None = None,
        timeout: float = limits.MODEL_SECONDS,
    ) -> "Learned":
        """The model is called on this event loop. Cancelling this ends that call."""
        with closing(OnThisLoop()) as loop:
            learn = self.sync.learn_through
            return await in_thread(learn, loop.run, messages, model, base_url, timeout)

    async def close(self, error: BaseException | None = None) -> None:
        await self.__aexit__(None, error, None)

    def __await__(self) -> Generator[Any, None, "AsyncRun"]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> "AsyncRun":
        try:
            if self._run is None:
                await to_the_end(self._begin)
        except asyncio.CancelledError as error:
            with self._lock:  # Whichever side comes second closes the run.
                self._abandoned = error
                if self._run:
                    in_background(partial(self._run.__exit__, None, error, None))
            raise
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        await to_the_end(partial(self.sync.__exit__, kind, error, traceback))

    def _begin(self) -> None:
        run = self._start()
        with self._lock:
            self._run, abandoned = run, self._abandoned
        if abandoned:
            run.close(abandoned)
