"""Read stored events back, once or as they arrive."""

import json
from collections.abc import Iterator

from spacekit.errors import NotFoundError
from spacekit.runtime.ids import is_id
from spacekit.runtime.instance import Instance
from spacekit.runtime.times import SECOND
from spacekit.runtime.tracing.events import EntryChanged, EntryWritten, Event, definition_of
from spacekit.runtime.tracing.recorder import event_of
from spacekit.store import entries, traces
from spacekit.store.database import Transaction
from spacekit.store.traces import EventRow, RunFilter, RunRow

_CLOCK_SLACK = 120 * SECOND
"""How far a writer's clock, or its commit, may lag and still be followed."""


def require_run(tx: Transaction, instance: str, id: str | None) -> RunRow:
    """The run with this id or, given None, the latest."""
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


def events_from(tx: Transaction, run: RunRow, rows: list[EventRow]) -> list[Event]:
    """Stored events, with the text of their entries filled in where it still exists."""
    events = [event_of(run, row, json.loads(row.data)) for row in rows]
    quoting = [
        (event, (event["entry"], json.loads(row.refs)["version"]))
        for event, row in zip(events, rows, strict=True)
        if row.refs and issubclass(definition_of(row.type), EntryWritten)
    ]
    found = entries.versions(tx, [version for _, version in quoting])
    for event, version in quoting:
        if entry := found.get(version):
            event.update(text=entry.text, key=entry.key)
        else:
            event.update(text=None, key=None, erased=True)
    return events


def entries_changed_by(tx: Transaction, run: str) -> list[str]:
    """The ids of the entries that the run wrote or forgot, each once, in the run's order."""
    rows = traces.events_of(tx, run)
    changes = [row for row in rows if issubclass(definition_of(row.type), EntryChanged)]
    return list(dict.fromkeys(json.loads(row.data)["entry"] for row in changes))


def poll_run(instance: Instance, id: str) -> Iterator[list[Event]]:
    """At each step, the run's events that are new. It ends when the run has."""
    seen, finished = 0, False
    while not finished:
        with instance.database.read() as tx:
            run = require_run(tx, instance.name, id)
            batch = events_from(tx, run, traces.events_of(tx, id, seen))
        seen, finished = batch[-1]["seq"] if batch else seen, run.finished is not None
        yield batch


def poll_runs(instance: Instance, wanted: RunFilter) -> Iterator[list[Event]]:
    """First the events of the latest matching run, then at each step those that are new."""
    seen, since = None, instance.now()
    while True:
        now = instance.now()
        with instance.database.read() as tx:
            active = traces.active(tx, instance.name, wanted, since - _CLOCK_SLACK)
            if seen is None:
                grown = dict.fromkeys(traces.runs(tx, instance.name, wanted, 1), 0)
            else:
                grown = {r: seen.get(r.id, 0) for r in active if active[r] > seen.get(r.id, 0)}
            batch = [
                event
                for run, after in grown.items()
                for event in events_from(tx, run, traces.events_of(tx, run.id, after))
            ]
        seen, since = {run.id: seq for run, seq in active.items()}, now
        yield sorted(batch, key=lambda event: event["time"])
