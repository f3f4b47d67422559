"""Runs and their events."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from spacekit.store.database import Conditions, Transaction, insert_into, marks, owned_by


class RunRow(NamedTuple):
    """An agent's run, or one thing that a person (`actor`) did to the store."""

    id: str
    instance: str
    agent: str | None
    actor: str | None
    context: str
    """The run's context, with the session id under the key `session`."""
    started: int
    finished: int | None = None
    status: str | None = None
    erased: int = 0


class EventRow(NamedTuple):
    run: str
    seq: int
    type: str
    time: int
    data: str
    """The event's own fields as JSON, less the text of entries."""
    refs: str | None
    """Where that text and the prompt's parts are kept, as JSON. No event holds a copy."""


class RunFilter(NamedTuple):
    agents: tuple[str, ...] = ()
    context: Mapping[str, str] = {}
    entry: str | None = None
    people: bool | None = None
    since: int | None = None
    until: int | None = None


_RUN_COLUMNS = ", ".join(RunRow._fields)
_INSERT_RUN = insert_into("runs", RunRow._fields)
_INSERT_EVENT = insert_into("events", EventRow._fields)


def open_run(tx: Transaction, run: RunRow) -> None:
    tx.send(_INSERT_RUN, run)


def finish_run(tx: Transaction, id: str, now: int, status: str) -> bool:
    """Returns whether the run was marked as erased while it ran."""
    sql = "UPDATE runs SET finished = ?, status = ? WHERE id = ? RETURNING erased"
    found = tx.run(sql, (now, status, id))
    if not found:  # It was deleted while it ran, and must leave nothing that erasure cannot find.
        delete(tx, [id])
    return bool(found and found[0][0])


def mark_erased(tx: Transaction, id: str) -> None:
    tx.send("UPDATE runs SET context = '{}', erased = 1 WHERE id = ?", (id,))


def replace_data(tx: Transaction, event: EventRow, data: str) -> None:
    tx.send("UPDATE events SET data = ? WHERE run = ? AND seq = ?", (data, event.run, event.seq))


def delete(tx: Transaction, ids: Sequence[str]) -> None:
    tx.run(f"DELETE FROM runs WHERE id IN ({marks(ids)})", ids)
    tx.run(f"DELETE FROM events WHERE run IN ({marks(ids)})", ids)


def append(tx: Transaction, events: Iterable[EventRow]) -> None:
    tx.many(_INSERT_EVENT, events)


def last_seq(tx: Transaction, run: str) -> int:
    return int(tx.run("SELECT coalesce(max(seq), 0) FROM events WHERE run = ?", (run,))[0][0])


def get_run(tx: Transaction, instance: str, id: str) -> RunRow | None:
    sql = f"SELECT {_RUN_COLUMNS} FROM runs WHERE id = ? AND instance = ?"
    return next(map(RunRow._make, tx.run(sql, (id, instance))), None)


def events_of(tx: Transaction, run: str, after: int = 0, limit: int = 10**9) -> list[EventRow]:
    sql = f"SELECT {', '.join(EventRow._fields)} FROM events WHERE run = ? AND seq > ? ORDER BY seq"
    return [EventRow._make(record) for record in tx.run(f"{sql} LIMIT ?", (run, after, limit))]


def event_counts(tx: Transaction, run: str) -> dict[str, int]:
    return dict(tx.run("SELECT type, count(*) FROM events WHERE run = ? GROUP BY type", (run,)))


def _matching(instance: str, wanted: RunFilter) -> Conditions:
    where = owned_by(instance, wanted.agents, wanted.context)
    if wanted.entry is not None:
        mentions = "EXISTS (SELECT 1 FROM events WHERE run = runs.id AND instr(data, ?) > 0)"
        where.add(mentions, f'"{wanted.entry}"')
    if wanted.people is not None:
        where.add("actor IS NOT NULL" if wanted.people else "actor IS NULL")
    for clause, time in ("started >= ?", wanted.since), ("started < ?", wanted.until):
        if time is not None:
            where.add(clause, time)
    return where


def runs(
    tx: Transaction, instance: str, wanted: RunFilter, limit: int, offset: int = 0
) -> list[RunRow]:
    """Matching runs, newest first."""
    where = _matching(instance, wanted)
    sql = f"SELECT {_RUN_COLUMNS} FROM runs WHERE {where} ORDER BY started DESC, n DESC"
    records = tx.run(f"{sql} LIMIT ? OFFSET ?", (*where.values, limit, offset))
    return [RunRow._make(record) for record in records]


def active(tx: Transaction, instance: str, wanted: RunFilter, since: int) -> dict[RunRow, int]:
    """Matching runs that are open or have finished after `since`, each with its last `seq`."""
    where = _matching(instance, wanted)
    select = (
        f"SELECT (SELECT max(seq) FROM events WHERE run = runs.id), {_RUN_COLUMNS} "
        f"FROM runs WHERE {where} AND finished"
    )
    records = tx.run(
        f"{select} IS NULL UNION ALL {select} > ?", [*where.values, *where.values, since]
    )
    return {RunRow._make(record[1:]): record[0] or 0 for record in records}


def mark(tx: Transaction, instance: str) -> tuple[object, ...]:
    """Cheap figures that change when the instance's trace does, and so when its entries do."""
    recent = "SELECT id FROM runs WHERE instance = ? {} LIMIT 200"
    queries = [
        "SELECT max(finished) FROM runs WHERE instance = ?",
        *(
            "SELECT sum((SELECT max(seq) FROM events WHERE run = some_runs.id)), max(id) "
            f"FROM ({recent.format(which)}) some_runs"
            for which in ("ORDER BY started DESC", "AND finished IS NULL")
        ),
    ]
    return tuple(tx.run(sql, (instance,))[0] for sql in queries)
