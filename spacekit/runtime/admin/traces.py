"""List, replay and follow runs: `space.traces`."""

import json
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from spacekit.definitions.names import AGENT
from spacekit.runtime.ids import is_id
from spacekit.runtime.input_checks import SESSION, checked_filter, checked_page
from spacekit.runtime.instance import Instance
from spacekit.runtime.prompt.snapshots import SnapshotReader
from spacekit.runtime.renames import names_to_match
from spacekit.runtime.times import from_datetime, jsonable, to_datetime
from spacekit.runtime.tracing.audit import action
from spacekit.runtime.tracing.events import EntryChanged, Event, FileEdited, definition_of
from spacekit.runtime.tracing.stored_events import events_from, poll_run, poll_runs, require_run
from spacekit.store import traces
from spacekit.store.database import Transaction
from spacekit.store.traces import RunFilter, RunRow
from spacekit.text import digest


@dataclass(frozen=True)
class RunSummary:
    """One line of a list of runs."""

    id: str
    agent: str | None
    actor: str | None
    """Set, in place of `agent`, where a person changed the store."""
    context: dict[str, str]
    session: str | None
    started: datetime
    status: str
    """`ok`, `failed`, `cancelled`, or `open` if it is running or its process died."""
    counts: dict[str, int]
    """How many events it has of each type."""

    @property
    def wrote(self) -> bool:
        """Whether it changed entries, so that there may be something to undo."""
        return any(issubclass(definition_of(type), EntryChanged) for type in self.counts)

    def as_dict(self) -> dict[str, Any]:
        return {"run": self.id} | jsonable(vars(self))


@dataclass(frozen=True)
class Replay:
    run: str
    prompt: str | None
    """None if the run built no prompt."""
    events: list[Event]
    complete: bool
    """False if any of its text has been erased or pruned."""

    def as_dict(self) -> dict[str, Any]:
        return dict(vars(self))


class Traces:
    """The traces of one instance."""

    def __init__(self, instance: Instance) -> None:
        self._instance = instance

    def events(self, run: str | None = None, *, limit: int = 10**9, offset: int = 0) -> list[Event]:
        """The events of a run, by default the latest."""
        with self._instance.database.read() as tx:
            row = require_run(tx, self._instance.name, run)
            limit, after = checked_page(limit, offset)
            return events_from(tx, row, traces.events_of(tx, row.id, after, limit))

    def summary(self, run: str) -> RunSummary:
        with self._instance.database.read() as tx:
            return _summary(tx, require_run(tx, self._instance.name, run))

    def replay(self, run: str) -> Replay:
        """The exact prompt and events of a past run, with gaps where text has been deleted."""
        with self._instance.database.read() as tx:
            row = require_run(tx, self._instance.name, run)
            stored = traces.events_of(tx, row.id)
            events, reader = events_from(tx, row, stored), SnapshotReader(tx, row.instance)
            text = reader.replay(stored)
        gaps = reader.lacks_text or reader.lacks_entry or any("erased" in e for e in events)
        return Replay(row.id, text, events, complete=not gaps)

    def runs(
        self,
        *,
        agent: str | None = None,
        context: Mapping[str, object] | None = None,
        session: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        entry: str | None = None,
        people: bool | None = None,
        limit: int = 20,
        offset: int = 0,
    ) -> list[RunSummary]:
        """The runs that match every given filter, newest first.

        `entry` finds the runs that wrote, were shown or recalled it. `people` picks only people's
        actions (True) or only agents' runs (False).
        """
        wanted = _filter(self._instance, agent, context, session)._replace(
            entry=entry if entry is None or is_id(entry) else "-",
            people=people,
            since=from_datetime(since) if since else None,
            until=from_datetime(until) if until else None,
        )
        with self._instance.database.read() as tx:
            found = traces.runs(tx, self._instance.name, wanted, *checked_page(limit, offset))
            return [_summary(tx, run) for run in found]

    def mark(self) -> str:
        """A value that changes when the trace does. It is cheap enough to poll."""
        with self._instance.database.read() as tx:
            return digest(repr(traces.mark(tx, self._instance.name)))[:16]

    def record_edit(self, path: str, outcome: str, *, actor: str | None = None) -> None:
        """Note among people's actions that one of the Space's files was changed."""
        with action(self._instance, actor) as act:
            act.recorder.add(FileEdited(path, outcome))

    def follow(
        self,
        run: str | None = None,
        *,
        agent: str | None = None,
        context: Mapping[str, object] | None = None,
        session: str | None = None,
        interval: float = 0.2,
    ) -> Iterator[Event]:
        """Yield events as any process commits them.

        Given a run, this starts at its first event and ends with it. Otherwise it starts with the
        latest matching run, and never ends.
        """
        if run:
            batches = poll_run(self._instance, run)
        else:
            batches = poll_runs(self._instance, _filter(self._instance, agent, context, session))
        for batch in batches:
            yield from batch
            time.sleep(interval)


def _filter(
    instance: Instance, agent: str | None, context: Mapping[str, object] | None, session: str | None
) -> RunFilter:
    values = {**(context or {}), **({SESSION: session} if session else {})}
    return RunFilter(names_to_match(instance.catalog, AGENT, agent or None), checked_filter(values))


def _summary(tx: Transaction, run: RunRow) -> RunSummary:
    context = json.loads(run.context)
    return RunSummary(
        id=run.id,
        agent=run.agent,
        actor=run.actor,
        session=context.pop(SESSION, None),
        context=context,
        started=to_datetime(run.started),
        status=run.status or "open",
        counts=traces.event_counts(tx, run.id),
    )
