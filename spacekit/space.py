"""`Space`, the front door."""

import os
import time
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from spacekit.definitions.agent import Agent
from spacekit.definitions.catalog import Catalog
from spacekit.definitions.folder import FolderSource, is_space
from spacekit.definitions.memory import Memory
from spacekit.errors import NotFoundError, RefusedError
from spacekit.runtime.context import SESSION, checked_context, checked_inputs, optional_name
from spacekit.runtime.instance import Instance
from spacekit.runtime.opening import Request
from spacekit.runtime.recorder import Listener
from spacekit.runtime.run import Run
from spacekit.store.location import database_at

if TYPE_CHECKING:
    from spacekit.definitions.canvas import Canvas
    from spacekit.runtime.traces import Traces
    from spacekit.runtime.upkeep import Upkeep


class Space:
    """One instance of a Space. It is safe to share between threads."""

    def __init__(self, instance: Instance) -> None:
        """Call `Space.open` instead."""
        self._instance = instance
        self._catalog = instance.catalog

    @classmethod
    def open(
        cls,
        path: str | os.PathLike[str],
        store: str | os.PathLike[str] | None = None,
        instance: str = "default",
        *,
        clock: Callable[[], float] | None = None,
    ) -> "Space":
        """Open the Space in the folder `path`. The store is reached on first use.

        `store` is a SQLite file or `":memory:"`; by default `.spacekit/store.db` in the Space.
        `clock` returns seconds since the epoch, as `time.time` does.
        """
        folder = Path(os.path.expanduser(path))
        if not is_space(folder):
            raise NotFoundError(
                f"{folder} is not a Space: it is not a folder that holds memory/ or agents/.",
                "Check the path, or make a Space with `spacekit init`.",
            )
        source = FolderSource(folder)
        database = database_at(store, source.root)
        return cls(Instance(instance, Catalog(source), database, clock or (lambda: time.time())))

    @property
    def instance(self) -> str:
        return self._instance.name

    def run(
        self,
        agent: str,
        context: Mapping[str, object] | None = None,
        inputs: Mapping[str, object] | None = None,
        *,
        session: str | None = None,
        on_event: Listener | None = None,
        prompt: bool = True,
    ) -> Run:
        """Start a run of `agent`, on its files as they are now.

        `context` holds the values that memories are scoped by. `on_event` is called with each
        event once it is committed. With `prompt=False` the run only serves calls.
        """
        checked = checked_context(context)
        if SESSION in checked:
            raise RefusedError(
                f"'{SESSION}' stands for the session id, so it cannot be a context key.",
                "Pass --session ID, or session=... in Python.",
            )
        request = Request(
            agent=self._catalog.agent(agent),
            context=checked,
            inputs=checked_inputs(inputs),
            session=optional_name("The session id", session),
            origin=self._catalog.source.origin(),
        )
        return Run(self._instance, request, prompt, on_event)

    def agent(self, name: str) -> Agent:
        """One agent's definition. Raises if its file is missing or has errors."""
        return self._catalog.agent(name)

    def memory(self, name: str) -> Memory:
        """One memory's definition. Raises if its file is missing or has errors."""
        return self._catalog.memory(name)

    def canvas(self) -> "Canvas":
        """Every agent and memory as the files are now, with who reads and writes what."""
        from spacekit.definitions.canvas import Canvas

        return Canvas.load(self._catalog)

    @cached_property
    def traces(self) -> "Traces":
        """This instance's runs and their events."""
        from spacekit.runtime.traces import Traces

        return Traces(self._instance)

    @cached_property
    def store(self) -> "Upkeep":
        """This instance's entries."""
        from spacekit.runtime.upkeep import Upkeep

        return Upkeep(self._instance)

    def close(self) -> None:
        self._instance.close()

    def __enter__(self) -> "Space":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
