"""The figures that an operator watches: `space.store.stats`. None holds a user's text or scope."""

import heapq
import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime
from itertools import chain, islice
from math import ceil
from typing import Any, NamedTuple

from spacekit.admin.entries import listing
from spacekit.admin.reports.insights import InsightsPass, RecurringName
from spacekit.core.as_json import AsJson
from spacekit.core.times import DAY, SECOND, GivenTime, checked_period, to_datetime
from spacekit.definitions.canvas import Canvas, by_any_name
from spacekit.definitions.findings import FileError
from spacekit.definitions.names import MEMORY
from spacekit.runtime.entries.entry import Entry, cost_of_all
from spacekit.runtime.instance import Instance
from spacekit.runtime.prompt.parts import NO_MATCH
from spacekit.runtime.tracing import events
from spacekit.runtime.tracing.events import Event
from spacekit.runtime.tracing.stored_events import events_from, require_run
from spacekit.store import proposals, traces
from spacekit.store.database import Transaction
from spacekit.store.deleting import due
from spacekit.store.entries import EntryFilter
from spacekit.store.listing import Selection, events_with, live_by_day, overlays_of
from spacekit.store.overlays import Overlay
from spacekit.store.rows import SHARED
from spacekit.store.traces import EventRow, RunFilter

_NEAR = 0.9
_TROUBLE = {
    events.MemoryRefused.type: "",
    events.MemoryReadFailed.type: "",
    events.MemoryRecalled.type: '"hits":[]',
    events.MemoryRead.type: NO_MATCH,
}
"""The types of events that are counted, each with a text that its stored form must have."""
_FIGURES = {events.MemoryRefused.type: "refusals", events.MemoryReadFailed.type: "failed_reads"}
_MOST_SPANS = 366


@dataclass
class MemoryStats(AsJson):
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
class Stats(AsJson):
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


class StatsCounter:
    """A renamed memory counts under its new name. One with no file counts if it has a figure."""

    def __init__(self, instance: Instance) -> None:
        self._instance, self._now = instance, instance.now()
        self._canvas = canvas = Canvas.load(instance.catalog)
        self._memories, self._agents = by_any_name(canvas.memories), by_any_name(canvas.agents)
        self._rows = {name: MemoryStats(name) for name in canvas.memory_files}
        self._known_budgets: dict[tuple[str, str], list[int]] = {}

    def run(self, since: GivenTime | None) -> Stats:
        name, start = self._instance.name, checked_period(self._instance.now(), since).since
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
        for agent, event in events_with(tx, self._instance.name, since, _TROUBLE):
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


class WholeDays(NamedTuple):
    """One or more whole days in UTC."""

    first: date
    last: date
    entries: int
    """The live entries that were stated in it."""
    runs: int
    refused: int
    """The runs that had a call refused."""


class Figures:
    """The rows behind the figures of `stats`, and figures by day. Each passes over the instance."""

    def __init__(self, instance: Instance) -> None:
        self._instance = instance

    def first_day(self, days: int) -> date:
        """Of the last `days`, today included."""
        return to_datetime(self._instance.now() - (days - 1) * DAY).date()

    def over_time(self, since: date | None) -> list[WholeDays]:
        """Up to today, from `since` or else from the first figure. A year is given day by day."""
        name, today = self._instance.name, self._instance.now() // DAY
        start = checked_period(self._instance.now(), since).since
        of_agents = RunFilter(people=False, since=start or 0)
        stated = Selection(name, entry_filter=EntryFilter(since=start))
        with self._instance.database.read() as tx:
            series = (
                live_by_day(tx, listing.only_live(tx, self._instance, stated), DAY),
                traces.by_day(tx, name, of_agents, DAY),
                traces.by_day(tx, name, of_agents._replace(status="refused"), DAY),
            )
        counted = {today, *chain.from_iterable(series)}
        days = range(min(counted) if start is None else start // DAY, max(counted) + 1)
        step = ceil(len(days) / _MOST_SPANS)
        return [
            WholeDays(
                to_datetime(some[0] * DAY).date(),
                to_datetime(some[-1] * DAY).date(),
                *(sum(counts.get(day, 0) for day in some) for counts in series),
            )
            for some in (days[at : at + step] for at in range(0, len(days), step))
        ]

    def overlays(
        self, memory: str | None, figure: str, *, limit: int, offset: int
    ) -> list[listing.OverlaySummary]:
        """Those that this field of `MemoryStats` counts, for one memory or for all."""
        wanted = listing.selection(self._instance, memory)
        canvas = Canvas.load(self._instance.catalog)
        with self._instance.database.read() as tx:
            found = StatsCounter(self._instance).overlays(tx, wanted)
            counted = (overlay for _, figures, overlay in found if figure in figures)
            page = islice(counted, offset, offset + limit)
            return [listing.summary_of(overlay, canvas) for overlay in page]

    def events(
        self, memory: str | None, figure: str, since: GivenTime | None, *, limit: int, offset: int
    ) -> list[Event]:
        """Those that this field counts, newest first. With no `memory`, those about none."""
        with self._instance.database.read() as tx:
            start = checked_period(self._instance.now(), since).since
            found = StatsCounter(self._instance).troubles(tx, start)
            counted = (row for *about, row in found if about == [memory, figure])
            return self._newest(tx, counted, limit, offset)

    def recurring_entries(self, group: RecurringName, *, limit: int, offset: int) -> list[Entry]:
        """Those that one of the `facts` of `insights` counts."""
        instance = self._instance
        ids = InsightsPass(instance, group.memory, group.since, keep_sources=True).said.sources(
            group
        )
        page = (Selection(instance.name, entry=id) for id in ids[offset : offset + limit])
        return [entry for one in page for entry in listing.live_entries(instance, one, 1, 0)]

    def recurring_misses(self, group: RecurringName, *, limit: int, offset: int) -> list[Event]:
        """The searches that one of the `missed_queries` of `insights` counts, newest first."""
        survey = InsightsPass(self._instance, group.memory, group.since, keep_sources=True)
        rows = survey.searches.missed.sources(group)
        with self._instance.database.read() as tx:
            return self._newest(tx, rows, limit, offset)

    def _newest(
        self, tx: Transaction, rows: Iterable[EventRow], limit: int, offset: int
    ) -> list[Event]:
        page = heapq.nlargest(offset + limit, rows, key=lambda row: row.time)[offset:]
        name, now = self._instance.name, self._instance.now()
        return [events_from(tx, require_run(tx, name, row.run), [row], now)[0] for row in page]
