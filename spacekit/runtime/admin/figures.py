"""The rows behind the figures of `stats`, and figures by day. Each passes over the instance."""

import heapq
from collections.abc import Iterable
from datetime import date
from itertools import chain, islice
from math import ceil
from typing import NamedTuple

from spacekit.definitions.canvas import Canvas
from spacekit.runtime.admin import listing
from spacekit.runtime.admin.insights.job import Survey
from spacekit.runtime.admin.insights.result import Group
from spacekit.runtime.admin.stats import Counting
from spacekit.runtime.entries.entry import Entry
from spacekit.runtime.instance import Instance
from spacekit.runtime.times import DAY, GivenTime, checked_time, to_datetime
from spacekit.runtime.tracing.events import Event
from spacekit.runtime.tracing.stored_events import events_from, require_run
from spacekit.store import traces
from spacekit.store.database import Transaction
from spacekit.store.entry_filter import EntryFilter
from spacekit.store.listing import Selection, live_by_day
from spacekit.store.traces import EventRow, RunFilter

_MOST_SPANS = 366


class Span(NamedTuple):
    """One or more whole days in UTC."""

    first: date
    last: date
    entries: int
    """The live entries that were stated in it."""
    runs: int
    refused: int
    """The runs that had a call refused."""


class Figures:
    def __init__(self, instance: Instance) -> None:
        self._instance = instance

    def first_day(self, days: int) -> date:
        """Of the last `days`, today included."""
        return to_datetime(self._instance.now() - (days - 1) * DAY).date()

    def over_time(self, since: date | None) -> list[Span]:
        """Up to today, from `since` or else from the first figure. A year is given day by day."""
        name, today = self._instance.name, self._instance.now() // DAY
        start = checked_time("since", since)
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
            Span(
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
        wanted = listing.selection(self._instance, memory, None, None)
        canvas = Canvas.load(self._instance.catalog)
        with self._instance.database.read() as tx:
            found = Counting(self._instance).overlays(tx, wanted)
            counted = (overlay for _, figures, overlay in found if figure in figures)
            page = islice(counted, offset, offset + limit)
            return [listing.summary_of(overlay, canvas) for overlay in page]

    def events(
        self, memory: str | None, figure: str, since: GivenTime | None, *, limit: int, offset: int
    ) -> list[Event]:
        """Those that this field counts, newest first. With no `memory`, those about none."""
        with self._instance.database.read() as tx:
            found = Counting(self._instance).troubles(tx, checked_time("since", since))
            counted = (row for *about, row in found if about == [memory, figure])
            return self._newest(tx, counted, limit, offset)

    def recurring_entries(self, group: Group, *, limit: int, offset: int) -> list[Entry]:
        """Those that one of the `facts` of `insights` counts."""
        instance = self._instance
        ids = Survey(instance, group.memory, group.since, keep_sources=True).said.sources(group)
        page = (Selection(instance.name, entry=id) for id in ids[offset : offset + limit])
        return [entry for one in page for entry in listing.live_entries(instance, one, 1, 0)]

    def recurring_misses(self, group: Group, *, limit: int, offset: int) -> list[Event]:
        """The searches that one of the `missed_queries` of `insights` counts, newest first."""
        survey = Survey(self._instance, group.memory, group.since, keep_sources=True)
        rows = survey.searches.missed.sources(group)
        with self._instance.database.read() as tx:
            return self._newest(tx, rows, limit, offset)

    def _newest(
        self, tx: Transaction, rows: Iterable[EventRow], limit: int, offset: int
    ) -> list[Event]:
        page = heapq.nlargest(offset + limit, rows, key=lambda row: row.time)[offset:]
        name, now = self._instance.name, self._instance.now()
        return [events_from(tx, require_run(tx, name, row.run), [row], now)[0] for row in page]
