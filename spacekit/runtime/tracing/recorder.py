"""Write a trace. An event commits in the same transaction as the change that it reports."""

import json
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from msgspec import Struct, to_builtins

from spacekit.core import limits
from spacekit.core.ids import new_run_id
from spacekit.core.text import canonical_json
from spacekit.core.times import DAY, iso, to_datetime
from spacekit.runtime.instance import Instance, log
from spacekit.runtime.tracing.events import Event, EventData, RunFinished
from spacekit.runtime.tracing.redaction import redact_run
from spacekit.store import context_index, traces
from spacekit.store.database import Transaction
from spacekit.store.traces import EventRow, RunRow

Listener = Callable[[Event], object]
_Recorded = tuple[EventRow, Mapping[str, Any]]
"""An event as it is stored, and its fields as callers get them."""


def event_of(run: RunRow, row: EventRow, fields: Mapping[str, Any]) -> Event:
    return {
        "v": 1,
        "type": row.type,
        "run": run.id,
        "seq": row.seq,
        "time": iso(to_datetime(row.time)),
        "instance": run.instance,
        "agent": run.agent,
        **fields,
    }


class Recorder:
    """The trace of one run."""

    def __init__(
        self,
        instance: Instance,
        *,
        agent: str | None = None,
        actor: str | None = None,
        context: Mapping[str, str] = {},
        listener: Listener | None = None,
        claim: bool = True,
        keep_inputs_days: int = limits.INPUT_DAYS,
    ) -> None:
        now, stored = instance.now(), canonical_json(context)
        self.run = RunRow(new_run_id(now), instance.name, agent, actor, stored, now)
        self.lock = threading.RLock()
        self._instance = instance
        self._listener = listener
        self._claim, self._keep_inputs_days = claim, keep_inputs_days
        self._pending: list[_Recorded] = []
        self._committed: list[_Recorded] = []
        self._events: list[Event] = []
        self._events_lock = threading.Lock()
        self._seq = self._flushed = 0
        self._in_doubt = False

    @contextmanager
    def transaction(self) -> Iterator[Transaction]:
        """A write transaction. Events added in the block commit with it, then reach listeners."""
        with self.lock:
            pending = self._pending = []
            self._flushed = 0
            with self._instance.write(self._claim) as tx:
                if self._in_doubt:
                    self._seq = max(self._seq, traces.last_seq(tx, self.run.id))
                if not self._seq:
                    traces.open_run(tx, self.run)
                yield tx
                self._flush(tx)
                if self.run.actor:  # It has no context, so it is found by the entries it names.
                    context_index.add_mentions(tx, self.run.id, [row.data for row, _ in pending])
                self._in_doubt = True  # A commit can succeed though its answer never arrives.
            self._seq += len(pending)
            self._in_doubt = False
            self._committed += pending
            if self._listener:
                for recorded in pending:
                    _notify(self._listener, event_of(self.run, *recorded))
            self._instance.auto_pruner.after_write(self._instance.database, self._instance.now())

    @property
    def events(self) -> list[Event]:
        """The events that are committed."""
        with self._events_lock:  # Not `lock`, which a write holds while it waits for the store.
            new = self._committed[len(self._events) :]
            self._events += [event_of(self.run, *recorded) for recorded in new]
            return list(self._events)

    @property
    def has_pending(self) -> bool:
        return bool(self._pending)

    def add(self, event: EventData, refs: Struct | None = None) -> None:
        """Add an event to the open transaction, with the references that its definition names."""
        event.actor = self.run.actor
        stored = fields = to_builtins(event, enc_hook=str.__str__)  # For subclasses of `str`.
        if quoted := event.quoted:
            stored = {name: fields[name] for name in fields if name not in quoted}
        seq, now = self._seq + len(self._pending) + 1, self._instance.now()
        stored_refs = canonical_json(to_builtins(refs)) if refs else None
        row = EventRow(self.run.id, seq, event.type, now, canonical_json(stored), stored_refs)
        if fields.get("inputs") or fields.get("query"):
            row = row._replace(due=now + self._keep_inputs_days * DAY).as_shown(now)
            fields = fields if row.due else json.loads(row.data)
        self._pending.append((row, fields))

    def record(self, event: EventData) -> None:
        """Commit one event by itself."""
        with self.transaction():
            self.add(event)

    def finish(self, tx: Transaction, status: str, reason: str | None = None) -> None:
        self.add(RunFinished(status, reason or None))
        self._flush(tx)
        if traces.finish_run(tx, self.run.id, self._instance.now(), status):
            redact_run(tx, self.run.id)  # It was erased while it ran, and has said more since.

    def _flush(self, tx: Transaction) -> None:
        rows = [row for row, _ in self._pending[self._flushed :]]
        if self._seq and any(row.due for row in rows) and traces.is_erased(tx, self.run.id):
            rows = [row.without_inputs() for row in rows]
        traces.append(tx, rows)
        self._flushed = len(self._pending)


def _notify(listener: Listener, event: Event) -> None:
    try:
        listener(event)
    except Exception:  # noqa: BLE001
        # The change is committed, so its caller must not hear of a failure.
        log.exception("The on_event listener failed on %s.", event["type"])
