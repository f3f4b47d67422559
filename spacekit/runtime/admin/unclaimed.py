"""Match what is stored to the files as they are now."""

import json
from collections.abc import Mapping

from spacekit.definitions.agent import Agent
from spacekit.definitions.canvas import Canvas
from spacekit.definitions.catalog import Catalog, given_name
from spacekit.definitions.memory import Memory
from spacekit.definitions.names import AGENT, MEMORY
from spacekit.store.rows import SHARED, Address


def memory_names(catalog: Catalog, memory: str | None) -> tuple[str, ...]:
    """A memory's name and earlier names. Its file may be gone while its entries are not."""
    if memory is None:
        return ()
    parsed = catalog.parse_memory(name := given_name(MEMORY, memory))
    return (name, *(parsed.draft.renamed_from if parsed and parsed.draft else ()))


def agent_names(catalog: Catalog, agent: str | None) -> tuple[str, ...]:
    if agent is None:
        return ()
    parsed = catalog.parse_agent(name := given_name(AGENT, agent))
    return (name, *(parsed.draft.renamed_from if parsed and parsed.draft else ()))


def _names(name: str, known: Mapping[str, Agent | Memory]) -> tuple[str, ...]:
    return (one.name, *one.renamed_from) if (one := known.get(name)) else (name,)


class Claims:
    """What the files say of stored overlays, such as which no run can reach any more."""

    def __init__(self, canvas: Canvas) -> None:
        self._canvas = canvas
        memories, agents = canvas.memories.values(), canvas.agents.values()
        self._memories = {name: one for one in memories for name in (*one.renamed_from, one.name)}
        self._agents = {name: one for one in agents for name in (*one.renamed_from, one.name)}

    def max_entries(self, address: Address) -> int | None:
        """None if no file says."""
        memory = self._memories.get(address.memory)
        return memory.max_entries if memory else None

    def writers(self, agent: str) -> tuple[str, ...]:
        """All the names that this agent has had."""
        return _names(agent, self._agents)

    def renamed(self, address: Address) -> list[Address]:
        """The overlays that a run takes for one, because of renames. This one is among them."""
        return [
            address._replace(memory=memory, owner=owner)
            for memory in _names(address.memory, self._memories)
            for owner in self.writers(address.owner)
        ]

    def unclaimed(self, address: Address) -> str | None:
        """Why nothing claims the overlay, or None if something does or that cannot be told."""
        canvas = self._canvas
        memory, agent = self._memories.get(address.memory), self._agents.get(address.owner)
        if not memory:
            no_files = not (canvas.memory_files or canvas.agent_files)
            unknown = no_files or address.memory in canvas.memory_files
            return None if unknown else f"there is no memory '{address.memory}'"
        if json.loads(address.scope).keys() != set(memory.scope or ()):
            return "the memory's scope has changed"
        if not address.notebook and memory.shared != (address.owner == SHARED):
            return "the memory's `shared` has changed"
        if address.owner == SHARED:
            bound = canvas.readers(memory.name) or canvas.writers(memory.name)
            return None if bound else "no agent binds the memory"
        if not agent:
            broken = address.owner in canvas.agent_files
            return None if broken else f"there is no agent '{address.owner}'"
        return None if memory.name in agent.memories else f"'{agent.name}' no longer binds it"
