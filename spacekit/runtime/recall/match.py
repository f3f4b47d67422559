"""What a search asks for of one memory, and what it finds."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any, NamedTuple

from spacekit.core.times import to_datetime
from spacekit.definitions.agent import Mode
from spacekit.definitions.memory import Memory
from spacekit.runtime.bindings import Binding
from spacekit.runtime.entries.entry import EntryVersion, metadata_in
from spacekit.runtime.recall.hit import Hit
from spacekit.runtime.recall.indexes import SearchFilter
from spacekit.runtime.tracing.events import TracedHit
from spacekit.search.passages import Passage


class SearchTarget(NamedTuple):
    binding: Binding
    mode: Mode
    threshold: float
    rerank: bool = False
    with_seed: bool = True
    only: SearchFilter | None = None
    literal: bool = False
    """For comparing facts: dates in the text are only words, and each copy is found."""
    best_effort: bool = False
    """Whether the best matches count even if they do not bear on the query."""


class Match(NamedTuple):
    memory: Memory
    item: Passage | EntryVersion
    score: float = 0.0
    parts: Mapping[str, Any] = {}

    @property
    def id(self) -> str:
        if isinstance(item := self.item, EntryVersion):
            return item.id
        return f"{self.memory.name}:{item.line}" + (f".{item.piece}" if item.piece > 1 else "")

    def traced(self) -> TracedHit:
        if isinstance(self.item, Passage):
            passage = self.item.fingerprint
            return TracedHit(self.id, self.memory.name, "seed", self.score, passage=passage)
        return TracedHit.of_entry(self.id, self.item.version, self.memory.name, self.score)

    def hit(self) -> Hit:
        item, name = self.item, self.memory.name
        found = item.text, self.score, dict(self.parts)
        more: dict[str, Any]
        if isinstance(item, EntryVersion):
            more = {"time": to_datetime(item.written), "stated": to_datetime(item.stated)}
            more |= {"agent": item.agent, "pinned": item.pinned}
            more |= {"metadata": metadata_in(item.metadata)}
            return Hit(self.id, name, "runtime", item.key, *found, **more)
        more = {"headings": item.headings, "line": item.line, "end_line": item.end_line}
        if example := item.example:
            more |= {"type": example.type, "description": example.description}
            more |= {"feedback_id": example.feedback_id, "metadata": deepcopy(example.metadata)}
        return Hit(self.id, name, "seed", example.key if example else None, *found, **more)
