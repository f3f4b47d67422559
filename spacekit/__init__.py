"""Git-native Markdown memory for LLM agents. Start with `Space.open`."""

from typing import TYPE_CHECKING

from spacekit.definitions.agent import Agent
from spacekit.definitions.findings import DefinitionError, Finding
from spacekit.definitions.memory import Memory
from spacekit.errors import NotFoundError, RefusedError, SpacekitError, StoreError
from spacekit.runtime.entry import Entry
from spacekit.runtime.hit import Hit
from spacekit.runtime.recorder import Event
from spacekit.runtime.run import Run
from spacekit.runtime.tools import Tool
from spacekit.runtime.writing import Remembered
from spacekit.search.embedder import Embedder
from spacekit.space import Space

if TYPE_CHECKING:
    from spacekit.runtime.async_run import AsyncRun
else:

    def __getattr__(name: str) -> object:
        if name != "AsyncRun":
            raise AttributeError(f"module 'spacekit' has no attribute '{name}'")
        from spacekit.runtime.async_run import AsyncRun  # asyncio is slow to import.

        return AsyncRun


__version__ = "0.1.0"

__all__ = [
    "Agent",
    "AsyncRun",
    "DefinitionError",
    "Embedder",
    "Entry",
    "Event",
    "Finding",
    "Hit",
    "Memory",
    "NotFoundError",
    "RefusedError",
    "Remembered",
    "Run",
    "Space",
    "SpacekitError",
    "StoreError",
    "Tool",
]
