"""Git-native Markdown memory for LLM agents. Start with `Space.open`."""

from spacekit.definitions.agent import Agent
from spacekit.definitions.findings import DefinitionError, Finding
from spacekit.definitions.memory import Memory
from spacekit.errors import NotFoundError, RefusedError, SpacekitError, StoreError
from spacekit.runtime.entry import Entry
from spacekit.runtime.hit import Hit
from spacekit.runtime.run import Run
from spacekit.runtime.tools import Tool
from spacekit.runtime.writing import Remembered
from spacekit.space import Space

__version__ = "0.1.0"

__all__ = [
    "Agent",
    "DefinitionError",
    "Entry",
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
