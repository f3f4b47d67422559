"""Git-native Markdown memory for LLM agents. Start with `Space.open`."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.2.0"

# Each name is imported on first use, so that a program loads only the parts that it needs.
_EXPORTS = {
    "admin.entries.notebooks": ["Notebook"],
    "admin.review": ["Proposal"],
    "core.errors": ["NotFoundError", "RefusedError", "SpacekitError", "StoreError"],
    "definitions.agent": ["Agent"],
    "definitions.findings": ["DefinitionError", "Finding"],
    "definitions.memory": ["Memory"],
    "runtime.entries.before_write": ["Hold", "Refuse", "Rewrite", "Write"],
    "runtime.entries.entry": ["Entry", "Remembered"],
    "runtime.recall.hit": ["Hit"],
    "runtime.runs.async_run": ["AsyncRun"],
    "runtime.runs.run": ["Run"],
    "runtime.runs.sessions": ["Session"],
    "runtime.tools.tool": ["Reply", "Tool"],
    "runtime.tracing.events": ["Event"],
    "search.embedder": ["Embedder"],
    "search.reranker": ["Reranker"],
    "space": ["Space"],
}

if TYPE_CHECKING:
    from spacekit.admin.entries.notebooks import Notebook as Notebook
    from spacekit.admin.review import Proposal as Proposal
    from spacekit.core.errors import NotFoundError as NotFoundError
    from spacekit.core.errors import RefusedError as RefusedError
    from spacekit.core.errors import SpacekitError as SpacekitError
    from spacekit.core.errors import StoreError as StoreError
    from spacekit.definitions.agent import Agent as Agent
    from spacekit.definitions.findings import DefinitionError as DefinitionError
    from spacekit.definitions.findings import Finding as Finding
    from spacekit.definitions.memory import Memory as Memory
    from spacekit.runtime.entries.before_write import Hold as Hold
    from spacekit.runtime.entries.before_write import Refuse as Refuse
    from spacekit.runtime.entries.before_write import Rewrite as Rewrite
    from spacekit.runtime.entries.before_write import Write as Write
    from spacekit.runtime.entries.entry import Entry as Entry
    from spacekit.runtime.entries.entry import Remembered as Remembered
    from spacekit.runtime.recall.hit import Hit as Hit
    from spacekit.runtime.runs.async_run import AsyncRun as AsyncRun
    from spacekit.runtime.runs.run import Run as Run
    from spacekit.runtime.runs.sessions import Session as Session
    from spacekit.runtime.tools.tool import Reply as Reply
    from spacekit.runtime.tools.tool import Tool as Tool
    from spacekit.runtime.tracing.events import Event as Event
    from spacekit.search.embedder import Embedder as Embedder
    from spacekit.search.reranker import Reranker as Reranker
    from spacekit.space import Space as Space
else:
    __all__ = sorted(name for names in _EXPORTS.values() for name in names)

    def __getattr__(name: str) -> object:
        for module, names in _EXPORTS.items():
            if name in names:
                globals()[name] = getattr(import_module(f"spacekit.{module}"), name)
                return globals()[name]
        raise AttributeError(f"module 'spacekit' has no attribute '{name}'")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
