"""Match what is stored to the files as they are now."""

import json

from spacekit.definitions.canvas import Canvas
from spacekit.definitions.catalog import Catalog, given_name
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


class Claims:
    """Tells which overlays no run can reach any more."""

    def __init__(self, canvas: Canvas) -> None:
        self._canvas = canvas
        memories, agents = canvas.memories.values(), canvas.agents.values()
        self._memories = {name: one for one in memories for name in (*one.renamed_from, one.name)}
        self._agents = {name: one for one in agents for name in (*one.renamed_from, one.name)}

    def unclaimed(self, address: Address) -> str | None:
        """Why nothing claims the overlay, or None if something does or that cannot be told."""
        canvas = self._canvas
        memory, agent = self._memories.get(address.memory), self._agents.get(address.owner)
        if not memory:
            unknown = address.memory in canvas.memory_files or not canvas.memory_files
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
