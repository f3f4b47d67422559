"""List, replay and follow runs: `space.traces`."""

import json
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, TypedDict, Unpack, get_args

from spacekit.admin.reports.event_texts import EventWithTexts, TextLookup
from spacekit.core import limits
from spacekit.core.as_json import AsJson
from spacekit.core.errors import RefusedError, SpacekitError
from spacekit.core.ids import is_id
from spacekit.core.text import digest, one_line
from spacekit.core.times import GivenTime, checked_period, to_datetime
from spacekit.definitions.names import AGENT, SESSION
from spacekit.runtime.bindings import Renames, names_to_match
from spacekit.runtime.entries.entry import whole_id
from spacekit.runtime.input_checks import checked_filter, checked_page, optional_name
from spacekit.runtime.instance import Instance, log
from spacekit.runtime.prompt.snapshots import SnapshotReader, versions_in_events
from spacekit.runtime.tracing import events
from spacekit.runtime.tracing.audit import action
from spacekit.runtime.tracing.events import (
    DEFINITIONS,
    AboutProposal,
    EntryChanged,
    Event,
    FileEdited,
    RunStarted,
    StoreUndone,
    definition_of,
)
from spacekit.runtime.tracing.stored_events import (
    events_about,
    events_from,
    poll_run,
    poll_runs,
    require_run,
)
from spacekit.store import context_index, entries, traces
from spacekit.store.database import Transaction
from spacekit.store.traces import EventRow, RunFilter, RunRow

RunStatus = Literal["ok", "failed", "cancelled", "open", "refused"]

_MATCHES_NO_ID = "-"
_VERBS = {
    events.MemoryRead.type: "saw",
    events.MemoryRecalled.type: "recalled",
    events.MemoryRemembered.type: "wrote",
    events.MemoryEdited.type: "wrote",
    events.MemoryForgotten.type: "forgot",
    events.MemoryMerged.type: "merged",
    events.MemoryHeld.type: "proposed",
}


@dataclass(frozen=True)
class EntryUse(AsJson):
    did: str
    """`wrote`, `saw` (in its prompt), `recalled`, `forgot`, `merged` or `proposed` a change."""
    version: int | None
    """Counted from 1 among the versions that are kept. None if it is gone, or was not recorded."""
    text: str | None


class _EntryUses:
    """What runs did with one entry, and with which of its versions."""

    def __init__(self, tx: Transaction, id: str, now: int) -> None:
        self._tx, self._id = tx, id
        rows = sorted(entries.all_versions(tx, [id], now), key=lambda row: row.version)
        self._versions = {row.version: (number, row.text) for number, row in enumerate(rows, 1)}
        pasts = entries.history(tx, [id])
        self._last_ended_in = {past.run: past.row.version for past in pasts}
        self._first_ended = next((past.time for past in pasts if past.row.version == 1), None)

    def in_run(self, run: str) -> list[EntryUse]:
        """Each once, in the run's order."""
        naming = (row for row in traces.events_of(self._tx, run) if f'"{self._id}"' in row.data)
        uses = (
            EntryUse(_VERBS[row.type], *self._versions.get(version or 0, (None, None)))
            for row in naming
            if row.type in _VERBS
            for version in self._versions_in(row)
        )
        return list(dict.fromkeys(uses))

    def _versions_in(self, row: EventRow) -> Iterator[int | None]:
        data = json.loads(row.data)
        if row.refs:
            yield from (version for id, version in versions_in_events([row]) if id == self._id)
        elif row.type == events.MemoryRecalled.type:
            first = 1 if self._first_ended is None or row.time <= self._first_ended else None
            yield from (hit.get("version", first) for hit in data["hits"] if hit["id"] == self._id)
        elif row.type == events.MemoryHeld.type:
            yield None
        elif data["entry"] == self._id:
            yield self._last_ended_in.get(row.run)


class RunQuery(TypedDict, total=False):
    """The filters of every list of runs. A run must match all that are given."""

    agent: str | None
    context: Mapping[str, object] | None
    session: str | None
    since: GivenTime | None
    until: GivenTime | None
    """When it started. Both ends count, and a date stands for its whole day."""
    entry: str | None
    """The id of an entry that it wrote, was shown or recalled."""
    people: bool | None
    """True picks only people's actions, and False only agents' runs."""
    status: RunStatus | None
    """`refused` picks the runs that had a call refused, however they ended."""
    actor: str | None
    """The person whose actions these are."""
    event: str | None
    """A type of event that it has."""


@dataclass(frozen=True)
class RunSummary(AsJson):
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
    undone_by: str | None = None
    """Who last undid it, and when."""
    undone_at: datetime | None = None
    uses: list[EntryUse] = field(default_factory=list)
    """What it did with the entry that the runs were filtered by."""

    @property
    def wrote(self) -> bool:
        """Whether it changed entries or proposals, so that there may be something to undo."""
        changes = EntryChanged, AboutProposal
        return any(issubclass(definition_of(type), changes) for type in self.counts)


@dataclass(frozen=True)
class Replay(AsJson):
    run: str
    prompt: str | None
    """None if the run built no prompt."""
    events: list[Event]
    complete: bool
    """False if any of its text has been erased or pruned."""


class Traces:
    """The traces of one instance."""

    def __init__(self, instance: Instance) -> None:
        self._instance = instance

    def events(self, run: str | None = None, *, limit: int = 10**9, offset: int = 0) -> list[Event]:
        """The events of a run, by default the latest."""
        with self._instance.database.read() as tx:
            row = require_run(tx, self._instance.name, run)
            limit, after = checked_page(limit, offset)
            rows = traces.events_of(tx, row.id, after, limit)
            return events_from(tx, row, rows, self._instance.now())

    def summary(self, run: str) -> RunSummary:
        with self._instance.database.read() as tx:
            return _summary(tx, require_run(tx, self._instance.name, run))

    def replay(self, run: str) -> Replay:
        """The exact prompt and events of a past run, with gaps where text has been deleted."""
        with self._instance.database.read() as tx:
            row = require_run(tx, self._instance.name, run)
            stored, now = traces.events_of(tx, row.id), self._instance.now()
            events = events_from(tx, row, stored, now)
            reader = SnapshotReader(tx, row.instance, now)
            text = reader.replay(stored)
        gaps = reader.lacks_text or reader.lacks_entry or any("erased" in e for e in events)
        return Replay(row.id, text, events, complete=not gaps)

    def runs(
        self, *, limit: int = 20, offset: int = 0, **query: Unpack[RunQuery]
    ) -> list[RunSummary]:
        """The runs that match every given filter, newest first."""
        instance, wanted = self._instance, _checked_query(self._instance, query)
        with instance.database.read() as tx:
            found = traces.runs(tx, instance.name, wanted, *checked_page(limit, offset))
            uses = _EntryUses(tx, wanted.entry, instance.now()) if wanted.entry and found else None
            return [_summary(tx, run, uses) for run in found]

    def totals(self, **query: Unpack[RunQuery]) -> dict[str, int]:
        """Internal: how many runs each `status` would give, beside the other filters."""
        wanted = _checked_query(self._instance, query)
        with self._instance.database.read() as tx:
            found = traces.totals(tx, self._instance.name, wanted)
        return dict.fromkeys(get_args(RunStatus), 0) | found

    def events_with_texts(self, run: str, *, limit: int, offset: int = 0) -> list[EventWithTexts]:
        """Internal: `events`, each with the entries and passages that it names."""
        with self._instance.database.read() as tx:
            row = require_run(tx, self._instance.name, run)
            limit, after = checked_page(limit, offset)
            rows = traces.events_of(tx, row.id, after, limit)
            lookup = TextLookup(tx, Renames(self._instance.catalog), now := self._instance.now())
            return list(map(lookup.with_texts, events_from(tx, row, rows, now), rows))

    def has_prompt(self, run: str) -> bool:
        """Internal: whether `replay` would give one."""
        with self._instance.database.read() as tx:
            first = traces.events_of(tx, run, 0, 1)
        return any(row.type == RunStarted.type and row.refs for row in first)

    def actors(self) -> list[str]:
        """Internal: the people who have changed something."""
        with self._instance.database.read() as tx:
            return traces.actors(tx, self._instance.name)

    def context_keys(self) -> list[str]:
        """Internal: those that the store has seen."""
        with self._instance.database.read() as tx:
            return context_index.keys(tx, limits.CONTEXT_KEYS)

    def mark(self) -> str:
        """A value that changes when the trace does. It is cheap enough to poll."""
        with self._instance.database.read() as tx:
            return digest(repr(traces.mark(tx, self._instance.name)))[:16]

    def record_edit(self, path: str, outcome: str, *, actor: str | None = None) -> None:
        """Note among people's actions that one of the Space's files was changed."""
        with action(self._instance, actor) as act:
            act.recorder.add(FileEdited(path, outcome))

    def record_edit_if_possible(self, path: str, outcome: str, *, actor: str | None = None) -> None:
        """Internal: `record_edit` for authors, who need no store to work on files."""
        try:
            if not self._instance.database.is_new():
                self.record_edit(path, outcome, actor=actor)
        except SpacekitError as error:
            log.warning("%s", one_line(f"The edit of {path} is not traced. {error}"))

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
            query = RunQuery(agent=agent, context=context, session=session)
            batches = poll_runs(self._instance, _checked_query(self._instance, query))
        for batch in batches:
            yield from batch
            time.sleep(interval)


def _checked_query(instance: Instance, query: RunQuery) -> RunFilter:
    if unknown := query.keys() - RunQuery.__annotations__.keys():
        raise TypeError(f"Runs have no filter '{min(unknown)}'.")
    if query.get("status") not in (None, *get_args(RunStatus)):
        raise RefusedError("There is no such status.", f"Use {', '.join(get_args(RunStatus))}.")
    if query.get("event") not in (None, *DEFINITIONS):
        raise RefusedError("There is no such type of event.", f"Use {', '.join(DEFINITIONS)}.")
    entry, context = query.get("entry"), dict(query.get("context") or {})
    if session := query.get("session"):
        context[SESSION] = session
    since, until = checked_period(instance.now(), query.get("since"), query.get("until"))
    return RunFilter(
        agents=names_to_match(instance.catalog, AGENT, query.get("agent") or None),
        context=checked_filter(context),
        entry=whole_id(instance, entry) if entry is None or is_id(entry) else _MATCHES_NO_ID,
        people=query.get("people"),
        since=since,
        until=until,
        status=query.get("status"),
        actor=optional_name("The actor", query.get("actor")),
        event=query.get("event"),
    )


def _summary(tx: Transaction, run: RunRow, uses: _EntryUses | None = None) -> RunSummary:
    context = json.loads(run.context)
    undos = [event for event in events_about(tx, run.id) if _took_back_something(event)]
    return RunSummary(
        id=run.id,
        agent=run.agent,
        actor=run.actor,
        session=context.pop(SESSION, None),
        context=context,
        started=to_datetime(run.started),
        status=run.status or "open",
        counts=traces.event_counts(tx, run.id),
        undone_by=undos[-1]["actor"] if undos else None,
        undone_at=datetime.fromisoformat(undos[-1]["time"]) if undos else None,
        uses=uses.in_run(run.id) if uses else [],
    )


def _took_back_something(event: Event) -> bool:
    """Under schema 1, an undo that changed nothing was recorded too."""
    changes = "removed", "restored", "withdrawn", "withdrawn_proposals", "reopened_proposals"
    return event["type"] == StoreUndone.type and any(map(event.get, changes))
