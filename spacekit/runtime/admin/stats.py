"""The figures that an operator watches: `space.store.stats`. None holds a user's text or scope."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any

from spacekit.definitions.canvas import Canvas, by_any_name
from spacekit.definitions.findings import FileError
from spacekit.definitions.names import MEMORY
from spacekit.runtime.entries.entry import cost_of_all
from spacekit.runtime.instance import Instance
from spacekit.runtime.prompt.parts import NO_MATCH
from spacekit.runtime.times import SECOND, GivenTime, checked_time, jsonable, to_datetime
from spacekit.runtime.tracing import events
from spacekit.store import due, proposals, scanning
from spacekit.store.database import Transaction
from spacekit.store.listing import Selection, overlays_of
from spacekit.store.overlays import Overlay
from spacekit.store.rows import SHARED
from spacekit.store.traces import EventRow

_NEAR = 0.9
_TROUBLE = {
    events.MemoryRefused.type: "",
    events.MemoryReadFailed.type: "",
    events.MemoryRecalled.type: '"hits":[]',
    events.MemoryRead.type: NO_MATCH,
}
"""The types of events that are counted, each with a text that its stored form must have."""
_FIGURES = {events.MemoryRefused.type: "refusals", events.MemoryReadFailed.type: "failed_reads"}


@dataclass
class MemoryStats:
    memory: str
    entries: int = 0
    overlays: int = 0
    """Those that hold a live entry."""
    past_budget: int = 0
    """The overlays of which some agent's prompt leaves entries out."""
    near_max_entries: int = 0
    """The overlays with 90% of `max_entries` or more."""
    proposals: int = 0
    """Those that wait."""
    oldest_proposal_seconds: int | None = None
    refusals: int = 0
    failed_reads: int = 0
    empty_searches: int = 0
    """A `recall` of the whole read set counts for each of its memories."""


@dataclass
class Stats:
    instance: str
    since: datetime | None
    """Refusals, failed reads and searches are counted in the traces from then on."""
    store_bytes: int
    """Of all instances."""
    memories: list[MemoryStats]
    other_refusals: int = 0
    """Those that were about no one memory, such as a malformed `recall`."""
    overdue: int = 0
    """Records whose time to be deleted has passed. They are hidden, and go as processes write."""

    def as_dict(self) -> dict[str, Any]:
        return jsonable(asdict(self))


class Counting:
    """A renamed memory counts under its new name. One with no file counts if it has a figure."""

    def __init__(self, instance: Instance) -> None:
        self._instance, self._now = instance, instance.now()
        self._canvas = canvas = Canvas.load(instance.catalog)
        self._memories, self._agents = by_any_name(canvas.memories), by_any_name(canvas.agents)
        self._rows = {name: MemoryStats(name) for name in canvas.memory_files}
        self._known_budgets: dict[tuple[str, str], list[int]] = {}

    def run(self, since: GivenTime | None) -> Stats:
        name, start = self._instance.name, checked_time("since", since)
        with self._instance.database.read() as tx:
            for memory, figures, overlay in self.overlays(tx, Selection(name)):
                self._row(memory).entries += overlay.live
                for figure in figures:
                    self._count(memory, figure)
            for memory, number, oldest in proposals.waiting_by_memory(tx, name, self._now):
                row, age = self._row(memory), max(self._now - oldest, 0) // SECOND
                row.proposals += number
                row.oldest_proposal_seconds = max(age, row.oldest_proposal_seconds or 0)
            others = 0
            for about, figure, _ in self.troubles(tx, start):
                if about:
                    self._count(about, figure)
                else:
                    others += 1
            size, overdue = tx.store_bytes(), due.count(tx, name, self._now)
        rows = [self._rows[memory] for memory in sorted(self._rows)]
        return Stats(
            name, None if start is None else to_datetime(max(start, 0)), size, rows, others, overdue
        )

    def overlays(
        self, tx: Transaction, wanted: Selection
    ) -> Iterator[tuple[str, list[str], Overlay]]:
        """Each overlay with live entries, after its memory and the figures that count it."""
        for overlay in overlays_of(tx, wanted):
            file = self._memories.get(overlay.address.memory)
            overlay.count_to(tx, self._now, file.retention_days if file else None)
            if overlay.live:
                memory = self._name_now(overlay.address.memory)
                yield memory, list(self._figures_of(memory, overlay)), overlay

    def troubles(
        self, tx: Transaction, since: int | None
    ) -> Iterator[tuple[str | None, str, EventRow]]:
        """Each event that a figure counts, after its memory and that figure."""
        for agent, event in scanning.events_with(tx, self._instance.name, since, _TROUBLE):
            data = json.loads(event.data)
            if event.type == events.MemoryRecalled.type:
                had_query = data["query"] or data.get("text_removed")
                memories = list(self._searched(agent, data)) if had_query else []
            else:
                memories = [data["memory"]]
            figure = _FIGURES.get(event.type, "empty_searches")
            yield from ((name and self._name_now(name), figure, event) for name in memories)

    def _name_now(self, stored_name: str) -> str:
        return memory.name if (memory := self._memories.get(stored_name)) else stored_name

    def _row(self, stored_name: str) -> MemoryStats:
        name = self._name_now(stored_name)
        return self._rows.setdefault(name, MemoryStats(name))

    def _count(self, memory: str, figure: str) -> None:
        vars(self._row(memory))[figure] += 1

    def _figures_of(self, name: str, overlay: Overlay) -> Iterator[str]:
        yield "overlays"
        if (memory := self._memories.get(name)) and overlay.live >= _NEAR * memory.max_entries:
            yield "near_max_entries"
        # A prompt's first entry needs room only for its text.
        cost = cost_of_all([overlay]) if overlay.live > 1 else overlay.characters
        if any(cost > budget for budget in self._budgets(name, overlay.address.owner)):
            yield "past_budget"

    def _budgets(self, memory: str, owner: str) -> list[int]:
        """Those of the agents that are shown this owner's entries. They are alike for all users."""
        if (memory, owner) not in self._known_budgets:
            readers = (self._canvas.agents[name] for name in self._canvas.readers(memory))
            reads = (one.read_of(memory) for one in readers if owner in (SHARED, *one.names))
            self._known_budgets[memory, owner] = [r.budget for r in reads if r and r.is_whole]
        return self._known_budgets[memory, owner]

    def _searched(self, agent: str, recall: dict[str, Any]) -> Iterator[str]:
        if recall["memory"]:
            with suppress(FileError):
                yield MEMORY.name(str(recall["memory"]))
        elif agent in self._agents:
            yield from (read.name for read in self._agents[agent].reads)
