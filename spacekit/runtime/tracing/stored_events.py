"""Read stored events back, once or as they arrive."""

import heapq
import json
from collections.abc import Iterable, Iterator

from spacekit.core.errors import NotFoundError
from spacekit.core.ids import is_id
from spacekit.runtime.instance import Instance
from spacekit.runtime.tracing.events import (
    EntryWritten,
    Event,
    EventData,
    MemoryHeld,
    ReviewRejected,
    definition_of,
)
from spacekit.runtime.tracing.recorder import event_of
from spacekit.store import context_index, entries, proposals, traces
from spacekit.store.database import Transaction, batches
from spacekit.store.traces import EventRow, RunFilter, RunRow


def require_run(tx: Transaction, instance: str, id: str | None) -> RunRow:
    """The run with this id or, given None, the latest."""
    if id is None:
        if latest := traces.runs(tx, instance, RunFilter(), 1):
            return latest[0]
        message = f"The instance '{instance}' has no runs yet."
        raise NotFoundError(message, "Start one with `spacekit prompt AGENT`.")
    if is_id(id) and (run := traces.with_id(tx, id)) and run.instance == instance:
        return run
    raise NotFoundError(
        f"The instance '{instance}' has no run with that id.",
        "`spacekit trace --list` shows recent runs.",
    )


def events_from(tx: Transaction, run: RunRow, rows: list[EventRow], now: int) -> list[Event]:
    """Stored events, with the text of entries and proposals filled in where it still exists."""
    events = [event_of(run, row, json.loads(row.as_shown(now).data)) for row in rows]
    writes = [
        (event, (event["entry"], json.loads(row.refs)["version"]))
        for event, row in zip(events, rows, strict=True)
        if row.refs and issubclass(definition_of(row.type), EntryWritten)
    ]
    found = entries.versions(tx, [version for _, version in writes], now)
    for event, version in writes:
        if entry := found.get(version):
            event.update(text=entry.text, key=entry.key)
        else:
            event.update(text=None, key=None, erased=True)
    _fill_in_proposals(tx, events, now)
    return events


def _fill_in_proposals(tx: Transaction, events: list[Event], now: int) -> None:
    for event in events:
        if event["type"] not in (MemoryHeld.type, ReviewRejected.type):
            continue
        run = event.get("proposed_in", event["run"])
        found = proposals.with_ids(tx, [event["proposal"]], run, now=now)
        for row in found:
            texts = {"text": row.text, "key": row.key, "reason": row.reason}
            if event["type"] == ReviewRejected.type:
                texts = {"reason": row.remark if row.decided_in == event["run"] else None}
            event.update((name, text) for name, text in texts.items() if text)
        if not found:
            event["erased"] = True


def events_about(tx: Transaction, run: str) -> Iterator[Event]:
    """The events of people's actions that name this run, oldest first."""
    actions = [one for id in context_index.mentioning(tx, run) if (one := traces.with_id(tx, id))]
    for action in sorted(actions, key=lambda action: action.started):
        for row in traces.events_of(tx, action.id):
            if f'"{run}"' in row.data:
                yield event_of(action, row, json.loads(row.data))


def named_by(rows: Iterable[EventRow], kind: type[EventData], field: str) -> list[str]:
    """The ids in this field of the events of one kind, each once, in the events' order."""
    found = (row for row in rows if issubclass(definition_of(row.type), kind))
    return list(dict.fromkeys(json.loads(row.data)[field] for row in found))


def poll_run(instance: Instance, id: str) -> Iterator[Iterable[Event]]:
    """At each step, the run's events that are new. It ends when the run has."""
    seen, finished = 0, False
    while not finished:
        with instance.database.read() as tx:
            run = require_run(tx, instance.name, id)
            batch = events_from(tx, run, traces.events_of(tx, id, seen), instance.now())
        seen, finished = batch[-1]["seq"] if batch else seen, run.finished is not None
        yield batch


def poll_runs(instance: Instance, wanted: RunFilter) -> Iterator[Iterable[Event]]:
    """First the events of the latest matching run, then at each step those that are new."""
    with instance.database.read() as tx:
        seen, latest = tx.horizon(), traces.runs(tx, instance.name, wanted, 1)
        first = [
            event
            for run in latest
            for event in events_from(tx, run, traces.events_of(tx, run.id), instance.now())
        ]
    yield first
    while True:
        with instance.database.read() as tx:
            before, seen = seen, tx.horizon()
            grown = traces.arrived(tx, instance.name, wanted, before, seen)
        yield _events_between(instance, grown)


def _events_between(instance: Instance, grown: list[tuple[RunRow, int, int]]) -> Iterator[Event]:
    """The events of each run from one `seq` to another, read some at a time."""
    for some in batches(grown):
        with instance.database.read() as tx:
            of_each_run = [
                events_from(
                    tx,
                    run,
                    traces.events_of(tx, run.id, first - 1, last - first + 1),
                    instance.now(),
                )
                for run, first, last in some
            ]
        yield from heapq.merge(*of_each_run, key=lambda event: event["time"])
