"""A run for asyncio: each call that may block is the one implementation, in a worker thread."""

import asyncio
import threading
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING, Any

from spacekit import limits
from spacekit.definitions.agent import Agent, Mode
from spacekit.errors import SpacekitError
from spacekit.runtime.entries.entry import Entry
from spacekit.runtime.entries.metadata import Metadata
from spacekit.runtime.entries.remembered import Remembered
from spacekit.runtime.recall.hit import RECALL_LIMIT, Hit
from spacekit.runtime.runs.run import Run
from spacekit.runtime.runs.sessions import Session
from spacekit.runtime.runs.workers import OnThisLoop, in_background, in_thread, to_the_end
from spacekit.runtime.times import GivenTime
from spacekit.runtime.tools.tool import Reply, Tool
from spacekit.runtime.tracing.events import Event

if TYPE_CHECKING:
    from pydantic_ai.models import Model

    from spacekit.runtime.learning.result import Learned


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

    async def remember(
        self,
        text: str,
        key: str | None = None,
        replaces: str | Sequence[str] | None = None,
        *,
        pin: bool | None = None,
        metadata: Metadata | None = None,
        stated: GivenTime | None = None,
        retention_days: int | None = None,
    ) -> Remembered:
        remember = partial(self.sync.remember, text, key, replaces, pin=pin, metadata=metadata)
        return await in_thread(remember, stated=stated, retention_days=retention_days)

    async def remember_many(self, items: Iterable[str | Mapping[str, object]]) -> list[Remembered]:
        return await in_thread(self.sync.remember_many, items)

    async def recall(
        self,
        query: str | None = None,
        limit: int = RECALL_LIMIT,
        mode: Mode | None = None,
        **options: Any,
    ) -> list[Hit]:
        return await in_thread(self.sync.recall, query, limit, mode, **options)

    async def get(self, key: str) -> Entry | None:
        return await in_thread(self.sync.get, key)

    async def similar(self, text: str) -> list[Hit]:
        return await in_thread(self.sync.similar, text)

    async def forget(self, id: str | None = None, key: str | None = None) -> Entry:
        return await in_thread(self.sync.forget, id, key)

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

    async def call(self, name: str, arguments: Mapping[str, object] | str | None = None) -> Reply:
        return await in_thread(self.sync.call, name, arguments)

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
