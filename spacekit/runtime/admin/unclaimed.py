"""Find the stored overlays that no run can reach any more, because the files have changed."""

import json
from collections.abc import Mapping
from typing import Any

from spacekit.definitions.canvas import Canvas
from spacekit.definitions.parser import Parsed
from spacekit.store.rows import SHARED, Address


def why_unclaimed(canvas: Canvas, address: Address) -> str | None:
    """None if a run can reach the overlay, or if the files cannot tell."""
    memory, agent = canvas.memory_once_named(address.memory), canvas.agent_once_named(address.owner)
    if not memory:
        no_files = not (canvas.memory_files or canvas.agent_files)
        unknown = no_files or _any_hides_names(canvas.memory_files)
        return None if unknown else f"there is no memory '{address.memory}'"
    if json.loads(address.scope).keys() != set(memory.scope or ()):
        return "the memory's scope has changed"
    if not address.notebook and memory.shared != (address.owner == SHARED):
        return "the memory's `shared` has changed"
    if address.owner == SHARED:
        bound = canvas.readers(memory.name) or canvas.writers(memory.name)
        unknown = len(canvas.agents) < len(canvas.agent_files)
        return None if bound or unknown else "no agent binds the memory"
    if not agent:
        broken = _any_hides_names(canvas.agent_files)
        return None if broken else f"there is no agent '{address.owner}'"
    return None if memory.name in agent.memories else f"'{agent.name}' no longer binds it"


def _any_hides_names(files: Mapping[str, Parsed[Any]]) -> bool:
    return any(file.hides_earlier_names() for file in files.values())
