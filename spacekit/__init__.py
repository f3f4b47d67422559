"""Git-native Markdown memory for LLM agents. Start with `Space.open`."""

from importlib import import_module
from typing import TYPE_CHECKING

from spacekit.definitions.agent import Agent
from spacekit.definitions.findings import DefinitionError, Finding
from spacekit.definitions.memory import Memory
from spacekit.errors import NotFoundError, RefusedError, SpacekitError, StoreError
from spacekit.runtime.entries.entry import Entry
from spacekit.runtime.entries.writer import Remembered
from spacekit.runtime.recall.hit import Hit
from spacekit.runtime.runs.run import Run
from spacekit.runtime.runs.sessions import Session
from spacekit.runtime.tools.tool import Reply, Tool
from spacekit.runtime.tracing.events import Event
from spacekit.search.embedder import Embedder
from spacekit.space import Space

if TYPE_CHECKING:
    from spacekit.runtime.admin.notebooks import Notebook
    from spacekit.runtime.runs.async_run import AsyncRun
else:

    def __getattr__(name: str) -> object:
        """Import on first use what most programs do not need, such as asyncio."""
        modules = {"AsyncRun": "runs.async_run", "Notebook": "admin.notebooks"}
        if name not in modules:
            raise AttributeError(f"module 'spacekit' has no attribute '{name}'")
        return getattr(import_module(f"spacekit.runtime.{modules[name]}"), name)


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
    "Notebook",
    "RefusedError",
    "Remembered",
    "Reply",
    "Run",
    "Session",
    "Space",
    "SpacekitError",
    "StoreError",
    "Tool",
]
