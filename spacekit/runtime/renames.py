"""Entries stay stored under the names of their time. Match those to the files as they are now."""

from functools import cache

from spacekit.definitions.agent import Agent
from spacekit.definitions.canvas import Canvas
from spacekit.definitions.catalog import Catalog, given_name
from spacekit.definitions.memory import Memory
from spacekit.definitions.names import MEMORY, FileKind
from spacekit.store.rows import SHARED, Address


def names_to_match(catalog: Catalog, kind: FileKind, written: str | None) -> tuple[str, ...]:
    """What a filter by memory or agent stands for: that name, and its file's earlier names."""
    if written is None:
        return ()
    name = given_name(kind, written)
    parsed = catalog.parse_memory(name) if kind == MEMORY else catalog.parse_agent(name)
    return parsed.draft.names if parsed and parsed.draft else (name,)  # The file may be gone.


class Renames:
    """Make one for each job. It reads a file once, and all files only for a name that none has.

    That can be slow, so ask it before a write transaction where the names are known by then.
    """

    def __init__(self, catalog: Catalog) -> None:
        self._parse_memory, self._parse_agent = (
            cache(catalog.parse_memory),
            cache(catalog.parse_agent),
        )
        self.read_all_files = cache(lambda: Canvas.load(catalog))

    def memory(self, stored: str) -> Memory | None:
        parsed = self._parse_memory(stored)
        return parsed.draft if parsed else self.read_all_files().memory_once_named(stored)

    def agent(self, stored: str) -> Agent | None:
        parsed = self._parse_agent(stored)
        return parsed.draft if parsed else self.read_all_files().agent_once_named(stored)

    def writers(self, stored: str) -> tuple[str, ...]:
        """All the names that an agent has had."""
        return agent.names if stored != SHARED and (agent := self.agent(stored)) else (stored,)

    def addresses(self, address: Address) -> list[Address]:
        """The overlays that a run takes for one. The given one is among them."""
        memory, owners = self.memory(address.memory), self.writers(address.owner)
        names = memory.names if memory else (address.memory,)
        return [address._replace(memory=name, owner=owner) for name in names for owner in owners]
