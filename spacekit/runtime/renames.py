"""Entries stay stored under the names of their time. Match those to the files as they are now."""

from functools import cache
from typing import Any

from spacekit.definitions.agent import Agent
from spacekit.definitions.canvas import Canvas
from spacekit.definitions.catalog import Catalog, given_name
from spacekit.definitions.findings import errors
from spacekit.definitions.memory import Memory
from spacekit.definitions.names import AGENT, MEMORY, FileKind
from spacekit.definitions.parser import Parsed
from spacekit.errors import RefusedError
from spacekit.runtime.instance import log
from spacekit.store.rows import SHARED, Address
from spacekit.text import one_line


def names_to_match(catalog: Catalog, kind: FileKind, written: str | None) -> tuple[str, ...]:
    """What a filter by memory or agent stands for: that name, and its file's earlier names."""
    if written is None:
        return ()
    name = given_name(kind, written)
    parsed = parse_file(catalog, kind, name)
    _warn_if_unreadable(kind, name, parsed)
    return parsed.draft.names if parsed and parsed.draft else (name,)  # The file may be gone.


def require_known_names(catalog: Catalog, kind: FileKind, written: str | None) -> None:
    """For a job that must not miss what is stored under an earlier name."""
    if written is None:
        return
    name = given_name(kind, written)
    if (parsed := parse_file(catalog, kind, name)) and parsed.hides_earlier_names():
        problem = errors(parsed.findings)[0]
        raise RefusedError(
            f"The earlier names of the {kind.noun} '{name}' are unknown, because its file has an "
            f"error. Nothing was changed. {problem}",
            "Mend the file, then try again.",
        )


def parse_file(catalog: Catalog, kind: FileKind, name: str) -> Parsed[Any] | None:
    return catalog.parse_memory(name) if kind == MEMORY else catalog.parse_agent(name)


def _warn_if_unreadable(kind: FileKind, name: str, parsed: Parsed[Any] | None) -> None:
    if parsed and parsed.hides_earlier_names():
        log.warning(
            "%s has errors, so what is stored under its earlier names, if it has any, is not "
            "taken into account. `spacekit validate` shows them.",
            one_line(kind.path(name)),
        )


class Renames:
    """Make one for each job. It reads a file once, and all files only for a name that none has.

    That can be slow, so ask it before a write transaction where the names are known by then.
    """

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._files: dict[tuple[FileKind, str], Any] = {}
        self.read_all_files = cache(lambda: Canvas.load(catalog))

    def memory(self, stored: str) -> Memory | None:
        found: Memory | None = self._once_named(MEMORY, stored)
        return found

    def valid_memory(self, stored: str) -> Memory | None:
        """None also for a file with errors, whose settings may not be what the author meant."""
        memory = self.memory(stored)
        parsed = self._catalog.parse_memory(memory.name) if memory else None
        return None if not parsed or errors(parsed.findings) else memory

    def retention_days(self, stored: str) -> int | None:
        return memory.retention_days if (memory := self.memory(stored)) else None

    def agent(self, stored: str) -> Agent | None:
        found: Agent | None = self._once_named(AGENT, stored)
        return found

    def _once_named(self, kind: FileKind, stored: str) -> Any:
        if (kind, stored) not in self._files:
            self._files[kind, stored] = self._look_up(kind, stored)
        return self._files[kind, stored]

    def _look_up(self, kind: FileKind, stored: str) -> Any:
        if parsed := parse_file(self._catalog, kind, stored):
            _warn_if_unreadable(kind, stored, parsed)
            return parsed.draft
        canvas = self.read_all_files()
        once_named = canvas.memory_once_named if kind == MEMORY else canvas.agent_once_named
        if not (found := once_named(stored)):  # Any unreadable file could be the one.
            for name, file in (
                canvas.memory_files if kind == MEMORY else canvas.agent_files
            ).items():
                _warn_if_unreadable(kind, name, file)
        return found

    def writers(self, stored: str) -> tuple[str, ...]:
        """All the names that an agent has had."""
        return agent.names if stored != SHARED and (agent := self.agent(stored)) else (stored,)

    def addresses(self, address: Address) -> list[Address]:
        """The overlays that a run takes for one. The given one is among them."""
        memory, owners = self.memory(address.memory), self.writers(address.owner)
        names = memory.names if memory else (address.memory,)
        return [address._replace(memory=name, owner=owner) for name in names for owner in owners]
