"""Who is calling, and what they ask of a run."""

import json
import os
import posixpath
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec import Struct

from spacekit.core import limits
from spacekit.core.errors import ForbiddenError, RefusedError
from spacekit.core.text import canonical_json
from spacekit.definitions.agent import Agent
from spacekit.definitions.catalog import Catalog
from spacekit.definitions.findings import Finding
from spacekit.definitions.names import AGENT, SESSION
from spacekit.definitions.sources.source import Origin, Source
from spacekit.definitions.sources.worktrees import project_of
from spacekit.runtime.input_checks import (
    checked_context,
    checked_inputs,
    checked_items,
    optional_name,
)
from spacekit.store.sessions import SessionRow

HookMoment = Literal["start", "prompt", "subagent"]
Paths = Iterable[str | os.PathLike[str]] | str | os.PathLike[str] | None


class Caller(NamedTuple):
    """Whose run it is. Every way in makes one: from arguments, options, a token or a stored row."""

    agent: str
    context: Mapping[str, object] | None = None
    session: str | None = None
    notebook: str | None = None
    review: bool = False
    """Whether its writes wait for a person, whatever the memory's file says."""

    @classmethod
    def of_stored(cls, agent: str, stored_context: str) -> "Caller":
        """From a row of the store, whose context has the session id under its own key."""
        context = json.loads(stored_context)
        return cls(agent, context, context.pop(SESSION, None))


class Cap(NamedTuple):
    """The longest prompt that a caller takes."""

    most: int
    size: Callable[[str], int] = len
    """The sizes of two texts must add up to that of the two together."""


class Delivery(NamedTuple):
    """What a caller asks of a prompt, beyond what the agent's file says."""

    paths: tuple[str, ...] = ()
    """The files that the run is about, from the project's top."""
    cap: Cap | None = None
    synced: bool = False
    """Whether the model has the instructions and whole seeds already, from a client's files."""
    hook: HookMoment | None = None
    """When a client's hook asks: at its session's start, for a user's prompt, or for a subagent."""


def checked_cap(max_characters: int | None) -> Cap | None:
    if max_characters is not None and (type(max_characters) is not int or max_characters < 1):
        message = "`max_characters` must be a whole number above 0."
        raise RefusedError(message, "Pass another, or leave it out.")
    return Cap(max_characters) if max_characters else None


def checked_paths(given: Paths, source: Source) -> tuple[str, ...]:
    """With `/` between their parts. An absolute path in the Space's project becomes relative."""
    if given is None:
        return ()
    several = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    items = checked_items("paths", several, limits.PATHS)
    if not all(isinstance(item, str | os.PathLike) for item in items):
        raise RefusedError("Each of `paths` must be a path.", 'Pass paths=["cmd/main.go"].')
    if any(len(os.fspath(item)) > limits.PATH_CHARACTERS for item in items):
        message = f"A path is past the limit of {limits.PATH_CHARACTERS:,} characters."
        raise RefusedError(message, "Pass the names of files, and not their text.")
    root = getattr(source, "root", None)
    project = project_of(root) if root else None
    paths = (_from_top(os.fspath(item), project) for item in items if os.fspath(item))
    return tuple(dict.fromkeys(paths))


def _from_top(path: str, project: Path | None) -> str:
    if project and os.path.isabs(path) and "\0" not in path:
        real = Path(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
        path = real.relative_to(project).as_posix() if real.is_relative_to(project) else path
    return posixpath.normpath(path.replace("\\", "/"))


PLAIN_DELIVERY = Delivery()


class Request(Struct, frozen=True, dict=True):
    """A `Caller` and its inputs, checked, with the agent's file as it is now."""

    agent: Agent
    warnings: tuple[Finding, ...]
    """The warnings about the agent's file."""
    context: Mapping[str, str]
    inputs: Mapping[str, str]
    session: str | None
    notebook: str | None
    origin: Origin
    review: bool
    delivery: Delivery

    @property
    def conversation(self) -> str | None:
        """The session whose prompt and messages the store keeps. A hook's client keeps its own."""
        return None if self.delivery.hook else self.session

    @property
    def keep_inputs_days(self) -> int:
        is_private = self.delivery.hook and not self.agent.keeps_hook_inputs
        return 0 if is_private else self.agent.keep_inputs_days

    @property
    def scope_context(self) -> dict[str, str]:
        """What scopes are resolved from: the context, and the session id under its own key."""
        return {**self.context, SESSION: self.session} if self.session else dict(self.context)

    @cached_property
    def stored_context(self) -> str:
        return canonical_json(self.scope_context)

    def check_owner(self, session: SessionRow, instance: str) -> None:
        """Refuse another caller's session. The error does not say whose it is."""
        same = {
            "instance": session.instance == instance,
            "agent": session.agent in self.agent.names,
            "context": session.context == self.stored_context,
        }
        if part := next((part for part in same if not same[part]), None):
            raise ForbiddenError(
                f"That session belongs to another {part}.",
                f"Continue it with the {part} that it began with, or use a new session id.",
            )


def request_for(
    catalog: Catalog,
    caller: Caller,
    inputs: Mapping[str, object] | None = None,
    delivery: Delivery = PLAIN_DELIVERY,
) -> Request:
    checked = checked_context(caller.context)
    if SESSION in checked:
        raise RefusedError(
            f"'{SESSION}' stands for the session id, so it cannot be a context key.",
            "Pass --session ID, or session=... in Python.",
        )
    parsed = catalog.require(AGENT, caller.agent, catalog.parse_agent)
    return Request(
        agent=parsed.value(),
        warnings=parsed.findings,
        context=checked,
        inputs=checked_inputs(inputs),
        session=optional_name("The session id", caller.session),
        notebook=optional_name("The notebook id", caller.notebook),
        origin=catalog.source.origin(),
        review=bool(caller.review),
        delivery=delivery,
    )
