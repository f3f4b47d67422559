"""Read traces back: `space.traces`."""

import json
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from spacekit.errors import NotFoundError
from spacekit.runtime.admin.unclaimed import agent_names
from spacekit.runtime.entries.entry import jsonable
from spacekit.runtime.input_checks import SESSION, checked_filter, checked_page
from spacekit.runtime.instance import Instance
from spacekit.runtime.prompt import rendering as prompt
from spacekit.runtime.prompt.snapshots import Unpacker
from spacekit.runtime.times import SECOND, from_datetime, is_id, to_datetime
from spacekit.runtime.tracing.audit import action
from spacekit.runtime.tracing.recorder import Event, event_of
from spacekit.store import entries, traces
from spacekit.store.database import Transaction
from spacekit.store.traces import EventRow, RunFilter, RunRow
from spacekit.text import digest

WRITES = ("memory.remembered", "memory.forgotten", "memory.edited")

_CLOCK_SLACK = 120 * SECOND
"""How far a writer's clock, or its commit, may lag and still be followed."""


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
        return not self.counts.keys().isdisjoint(WRITES)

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
            return hydrate(tx, row, traces.events_of(tx, row.id, after, limit))

    def summary(self, run: str) -> RunSummary:
        with self._instance.database.read() as tx:
            return _summary(tx, require_run(tx, self._instance.name, run))

    def replay(self, run: str) -> Replay:
        """The exact prompt and events of a past run, with gaps where text has been deleted."""
        with self._instance.database.read() as tx:
            row = require_run(tx, self._instance.name, run)
            stored = traces.events_of(tx, row.id)
            events, unpacker = hydrate(tx, row, stored), Unpacker(tx, row.instance)
            text = _prompt(unpacker, events, stored)
        gaps = unpacker.lacks_text or unpacker.lacks_entry or any("erased" in e for e in events)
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
            act.recorder.add("file.edited", {"path": path, "outcome": outcome})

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
        batches = (
            self._follow_run(run)
            if run
            else self._follow(_filter(self._instance, agent, context, session))
        )
        for batch in batches:
            yield from batch
            time.sleep(interval)

    def _follow_run(self, id: str) -> Iterator[list[Event]]:
        seen, finished = 0, False
        while not finished:
            with self._instance.database.read() as tx:
                run = require_run(tx, self._instance.name, id)
                batch = hydrate(tx, run, traces.events_of(tx, id, seen))
            seen, finished = batch[-1]["seq"] if batch else seen, run.finished is not None
            yield batch

    def _follow(self, wanted: RunFilter) -> Iterator[list[Event]]:
        instance, seen, since = self._instance, None, self._instance.now()
        while True:
            now = instance.now()
            with instance.database.read() as tx:
                active = traces.active(tx, instance.name, wanted, since - _CLOCK_SLACK)
                if seen is None:
                    news = dict.fromkeys(traces.runs(tx, instance.name, wanted, 1), 0)
                else:
                    news = {r: seen.get(r.id, 0) for r in active if active[r] > seen.get(r.id, 0)}
                batch = [
                    event
                    for run, after in news.items()
                    for event in hydrate(tx, run, traces.events_of(tx, run.id, after))
                ]
            seen, since = {run.id: seq for run, seq in active.items()}, now
            yield sorted(batch, key=lambda event: event["time"])


def _filter(
    instance: Instance, agent: str | None, context: Mapping[str, object] | None, session: str | None
) -> RunFilter:
    values = {**(context or {}), **({SESSION: session} if session else {})}
    return RunFilter(agent_names(instance.catalog, agent or None), checked_filter(values))


def require_run(tx: Transaction, instance: str, id: str | None) -> RunRow:
    if id is None:
        if latest := traces.runs(tx, instance, RunFilter(), 1):
            return latest[0]
        message = f"The instance '{instance}' has no runs yet."
        raise NotFoundError(message, "Start one with `spacekit prompt AGENT`.")
    if is_id(id) and (run := traces.get_run(tx, instance, id)):
        return run
    raise NotFoundError(
        f"The instance '{instance}' has no run with that id.",
        "`spacekit trace --list` shows recent runs.",
    )


def hydrate(tx: Transaction, run: RunRow, rows: list[EventRow]) -> list[Event]:
    """Stored events, with the text of their entries filled in where it still exists."""
    events = [event_of(run, row, json.loads(row.data)) for row in rows]
    quoting = [
        (event, (event["entry"], json.loads(row.refs)["version"]))
        for event, row in zip(events, rows, strict=True)
        if row.refs and "entry" in event
    ]
    found = entries.versions(tx, [version for _, version in quoting])
    for event, version in quoting:
        if entry := found.get(version):
            event.update(text=entry.text, key=entry.key)
        else:
            event.update(text=None, key=None, erased=True)
    return events


def _prompt(unpacker: Unpacker, events: list[Event], stored: list[EventRow]) -> str | None:
    parts = [
        (event, json.loads(row.refs)) for event, row in zip(events, stored, strict=True) if row.refs
    ]
    if not parts or parts[0][0]["type"] != "run.started":
        return None
    head = parts[0][1]
    sections = [
        unpacker.section(*part) for part in parts if part[0]["type"].startswith("memory.read")
    ]
    instructions, protocol = unpacker.texts([head["instructions"], head["protocol"]])
    return prompt.render(instructions, protocol, sections)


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
