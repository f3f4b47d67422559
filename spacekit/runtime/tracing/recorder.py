"""Write a trace. An event commits in the same transaction as the change that it reports."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from spacekit.errors import StoreError
from spacekit.runtime.instance import Instance, log
from spacekit.runtime.times import iso, new_run_id, to_datetime
from spacekit.store import traces
from spacekit.store.database import Statement, Transaction
from spacekit.store.traces import EventRow, RunRow
from spacekit.text import canonical_json

Event = dict[str, Any]
Refs = Mapping[str, Any] | str | None
"""A string is their JSON already."""
NewEvent = tuple[str, Mapping[str, Any], Refs, Mapping[str, Any]]
"""The arguments of `Recorder.add`."""
_Noted = tuple[EventRow, Mapping[str, Any]]
Listener = Callable[[Event], object]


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
    ) -> None:
        now, stored = instance.now(), canonical_json(context)
        self.run = RunRow(new_run_id(now), instance.name, agent, actor, stored, now)
        self.lock = threading.RLock()
        self._instance = instance
        self._listener = listener
        self._pending: list[_Noted] = []
        self._done: list[_Noted] = []
        self._events: list[Event] = []
        self._showing = threading.Lock()
        self._seq = self._flushed = 0
        self._in_doubt = False

    @contextmanager
    def transaction(self) -> Iterator[Transaction]:
        """A write transaction. Events added in the block commit with it, then reach listeners."""
        with self.lock:
            pending = self._pending = []
            self._flushed = 0
            try:
                with self._instance.database.write() as tx:
                    if self._in_doubt:  # A commit can succeed though its answer is lost.
                        self._seq = max(self._seq, traces.last_seq(tx, self.run.id))
                        self._in_doubt = False
                    if not self._seq:
                        traces.open_run(tx, self.run)
                    yield tx
                    self._flush(tx)
            except (StoreError, KeyboardInterrupt):
                self._in_doubt = True
                raise
            self._committed(pending)

    def write_if(self, update: Statement, insert: Statement, event: NewEvent) -> bool:
        """`Database.write_if`, with one event. Hold `lock`."""
        if self._in_doubt:
            return False
        self._in_doubt, pending = True, self._numbered(self._seq + 1, *event)
        inserts = insert, (traces.INSERT_EVENT, pending[0])
        if done := self._instance.database.write_if(update, inserts):
            self._in_doubt = False
            self._committed([pending])
        return done

    def _committed(self, pending: list[_Noted]) -> None:
        self._seq += len(pending)
        self._done += pending
        if self._listener:
            for noted in pending:
                _notify(self._listener, event_of(self.run, *noted))

    @property
    def events(self) -> list[Event]:
        """Those that are committed."""
        with self._showing:  # Not `lock`, which a write holds while it waits for the store.
            new = self._done[len(self._events) :]
            self._events += [event_of(self.run, *noted) for noted in new]
            return list(self._events)

    def add(
        self,
        type: str,
        fields: Mapping[str, Any],
        refs: Refs = None,
        referred: Mapping[str, Any] = {},
    ) -> None:
        """Add an event to the open transaction.

        `referred` holds the fields that are not stored with it, because `refs` leads to them.
        """
        seq = self._seq + len(self._pending) + 1
        self._pending.append(self._numbered(seq, type, fields, refs, referred))

    def _numbered(
        self,
        seq: int,
        type: str,
        fields: Mapping[str, Any],
        refs: Refs,
        referred: Mapping[str, Any],
    ) -> _Noted:
        if self.run.actor:
            fields = {**fields, "actor": self.run.actor}
        now = self._instance.now()
        stored_refs = refs if refs is None or isinstance(refs, str) else canonical_json(refs)
        row = EventRow(self.run.id, seq, type, now, canonical_json(fields), stored_refs)
        return row, {**fields, **referred}

    @property
    def has_pending(self) -> bool:
        return bool(self._pending)

    def _flush(self, tx: Transaction) -> None:
        traces.append(tx, [row for row, _ in self._pending[self._flushed :]])
        self._flushed = len(self._pending)

    def record(self, type: str, fields: Mapping[str, Any]) -> None:
        """Commit one event by itself."""
        with self.transaction():
            self.add(type, fields)

    def finish(self, tx: Transaction, status: str, reason: str | None = None) -> None:
        self.add("run.finished", {"status": status} | ({"reason": reason} if reason else {}))
        self._flush(tx)
        traces.finish_run(tx, self.run.id, self._instance.now(), status)


def _notify(listener: Listener, event: Event) -> None:
    try:
        listener(event)
    except Exception:  # noqa: BLE001
        # The change is committed, so its caller must not hear of a failure.
        log.exception("The on_event listener failed on %s.", event["type"])
