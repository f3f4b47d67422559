"""What the framework adapters share: from a framework's own run data to a spacekit run."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Generic, TypeAlias, TypeVar

from spacekit import AsyncRun, Run, Space
from spacekit.runtime.request import Caller
from spacekit.runtime.tracing.recorder import Listener

D = TypeVar("D")
T = TypeVar("T")

Values: TypeAlias = Mapping[str, object] | Callable[[D], Mapping[str, object] | None] | None
"""A context or inputs: fixed, or a function of the run data."""
OptionalId: TypeAlias = str | Callable[[D], str | None] | None
"""A session or notebook id: fixed, or a function of the run data."""
Flag: TypeAlias = bool | Callable[[D], bool]
"""Whether to hold a run's writes for review: fixed, or a function of the run data."""


@dataclass(frozen=True, eq=False)
class RunStarter(Generic[D]):
    """Starts runs of one agent. It keeps nothing between them, so concurrent runs may share it.

    `context`, `inputs`, `session`, `notebook` and `review` are those of `Space.run`. Each is a
    fixed value, or a plain function of the caller's run data.
    """

    space: Space
    agent: str
    context: Values[D] = None
    inputs: Values[D] = None
    session: OptionalId[D] = None
    notebook: OptionalId[D] = None
    on_event: Listener | None = None
    review: Flag[D] = False

    def run(self, data: D, message: str | None = None) -> Run:
        """Start a run. Without `inputs`, the user's latest `message` is the agent's first input."""
        inputs = _resolved(self.inputs, data)
        if self.inputs is None and message:
            inputs = {next(iter(self.space.agent(self.agent).inputs), "message"): message}
        caller = Caller(
            self.agent,
            _resolved(self.context, data),
            _resolved(self.session, data),
            _resolved(self.notebook, data),
            _resolved(self.review, data),
        )
        return self.space.run_for(caller, inputs, prompt=True, on_event=self.on_event)

    def arun(self, data: D, message: str | None = None) -> AsyncRun:
        """`run` for asyncio. All of it, the caller's functions too, happens in a worker thread."""
        return AsyncRun(partial(self.run, data, message))


def _resolved(value: T | Callable[[D], T], data: D) -> T:
    return value(data) if callable(value) else value
