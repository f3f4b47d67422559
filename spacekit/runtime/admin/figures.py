"""The rows behind the figures of `stats`, and figures by day. Each passes over the instance."""

import heapq
from datetime import date
from itertools import islice
from typing import NamedTuple

from spacekit.definitions.canvas import Canvas
from spacekit.runtime.admin import listing
from spacekit.runtime.admin.stats import Counting
from spacekit.runtime.instance import Instance
from spacekit.runtime.times import DAY, GivenTime, checked_time, to_datetime
from spacekit.runtime.tracing.events import Event
from spacekit.runtime.tracing.stored_events import events_from, require_run
from spacekit.store import traces
from spacekit.store.entry_filter import EntryFilter
from spacekit.store.listing import Selection, live_by_day
from spacekit.store.traces import RunFilter


class Day(NamedTuple):
    """One day in UTC."""

    date: date
    entries: int
    """The live entries that were stated on it."""
    runs: int
    refused: int
    """The runs that had a call refused."""


class Figures:
    def __init__(self, instance: Instance) -> None:
        self._instance = instance

    def first_day(self, days: int) -> date:
        """Of the last `days`, today included."""
        return to_datetime(self._instance.now() - (days - 1) * DAY).date()

    def by_day(self, since: date) -> list[Day]:
        name, now = self._instance.name, self._instance.now()
        start = checked_time("since", since) or 0
        of_agents = RunFilter(people=False, since=start)
        stated = Selection(name, entry_filter=EntryFilter(since=start))
        with self._instance.database.read() as tx:
            series = (
                live_by_day(tx, listing.only_live(tx, self._instance, stated), DAY),
                traces.by_day(tx, name, of_agents, DAY),
                traces.by_day(tx, name, of_agents._replace(status="refused"), DAY),
            )
        return [
            Day(to_datetime(day * DAY).date(), *(counts.get(day, 0) for counts in series))
            for day in range(start // DAY, now // DAY + 1)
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
            page = heapq.nlargest(offset + limit, counted, key=lambda row: row.time)[offset:]
            runs = (require_run(tx, self._instance.name, row.run) for row in page)
            now = self._instance.now()
            return [
                events_from(tx, run, [row], now)[0] for run, row in zip(runs, page, strict=True)
            ]
