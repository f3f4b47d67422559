"""Runs and their events, and the texts of their prompts.

Each seed, instruction and protocol is kept once, by digest, so that past prompts replay.
"""

import json
import zlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from spacekit.core.text import canonical_json
from spacekit.core.times import DAY
from spacekit.store import context_index, entries
from spacekit.store.database import (
    Conditions,
    Horizon,
    Transaction,
    batches,
    ids_where,
    insert_into,
    marks,
)

_WORTH_PACKING = 100
"""The length of an event's references, which only the events of a prompt reach."""
_PACKED_FIELDS = {
    *("agent_digest", "bundle", "commit", "digest"),
    *("characters", "load", "memory", "omitted", "seed", "shown"),
}
_WINDOW = -12
_PHRASES = (
    b'"optional":true,"removed":0,"mode":"keyword","hits":[],"load":"relevant","load":"on-demand"'
    b'[["section","","example",[["key","Not shown. Use `recall` to read or search it."'
    b" older entries left out.Only the best matches for this run's input are shown."
    b'"bundle":"sha256:{"agent_digest":"","bundle":null,"commit":null,"context":{},"inputs":{},'
    b'"notebook":null,"session":null,"warnings":[]}\n{"format":1,"instructions":"","protocol":"'
    b'{"characters":,"digest":"","entries":[],"load":"full","memory":"","omitted":0,"shown":0}\n'
    b'{"blocks":[["","seed",[]]],"description":"","notice":null,"rank":2,"shared":false,'
    b'"versions":{}}'
)
"""Deflate's preset dictionary. It is part of the store's format: never edit it."""
_COMMON = 10_000
"""Where this many rows have a pair, its newest runs are found sooner by going through all runs."""
_MANY = 500
_REFUSALS = "events WHERE type = 'memory.refused'"
_WAS_REFUSED = f"EXISTS (SELECT 1 FROM {_REFUSALS} AND run = runs.id)"
IS_AN_ERASURE = (
    "(actor IS NOT NULL "
    "AND EXISTS (SELECT 1 FROM events WHERE run = runs.id AND type = 'store.erased'))"
)
_USED_MAY_LAG = DAY
"""A text's `used` may lag its last use by this much, so that most runs need not update it."""


def pack(data: str, refs: str | None) -> tuple[str, str | None, bytes]:
    """Keep the events of a prompt small. Most of each is digests, field names and references.

    Those are deflated into a column of their own. What a caller said, and the ids of entries, stay
    plain JSON, so that SQL can search them and an operator can see that erasure took them. The
    columns `data`, `refs` and `packed` of an event.
    """
    if refs is None or len(refs) < _WORTH_PACKING:
        return data, refs, b""
    plain = json.loads(data)
    moved = {name: plain.pop(name) for name in list(plain) if _is_packed(name, plain[name])}
    deflate = zlib.compressobj(wbits=_WINDOW, memLevel=4, zdict=_PHRASES)
    packed = deflate.compress(f"{canonical_json(moved)}\n{refs}".encode()) + deflate.flush()
    return canonical_json(plain), None, packed


def _is_packed(name: str, value: object) -> bool:
    return name in _PACKED_FIELDS or not value


def unpack(data: str, refs: str | None, packed: bytes) -> tuple[str, str | None]:
    """The `data` and `refs` that `pack` was given."""
    if not packed:
        return data, refs
    text = zlib.decompressobj(_WINDOW, _PHRASES).decompress(packed).decode()
    moved, _, refs = text.partition("\n")
    return canonical_json(json.loads(data) | json.loads(moved)), refs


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
    due: int | None = None
    """When its inputs or its query are deleted."""

    def without_inputs(self) -> "EventRow":
        """Without the inputs of a `run.started`, or the query of a `memory.recalled`."""
        data = json.loads(self.data)
        empty: dict[str, object] = {"inputs": {}, "query": None}
        blanks = {name: empty[name] for name in empty if data.get(name)}
        text = canonical_json(data | blanks | {"text_removed": True}) if blanks else self.data
        return self._replace(data=text, due=None)

    def as_shown(self, now: int) -> "EventRow":
        return self.without_inputs() if self.due is not None and self.due <= now else self


class RunFilter(NamedTuple):
    agents: tuple[str, ...] = ()
    context: Mapping[str, str] = {}
    entry: str | None = None
    people: bool | None = None
    since: int | None = None
    until: int | None = None
    status: str | None = None
    """A stored status, `open` for none, or `refused` for a run that had a call refused."""
    actor: str | None = None
    event: str | None = None
    """A type of event that the run must have."""


_RUN_COLUMNS = ", ".join(RunRow._fields)
_INSERT_RUN = insert_into("runs", RunRow._fields)
EVENT_COLUMNS = (*EventRow._fields, "packed")
_INSERT_EVENT = insert_into("events", EVENT_COLUMNS)


def stored_form(event: EventRow) -> tuple[Any, ...]:
    """The values of `EVENT_COLUMNS`."""
    data, refs, packed = pack(event.data, event.refs)
    return (*event[:4], data, refs, event.due, packed)


def event_from(record: Sequence[Any]) -> EventRow:
    *head, data, refs, due, packed = record
    return EventRow._make((*head, *unpack(data, refs, packed), due))


def open_run(tx: Transaction, run: RunRow) -> None:
    tx.send(_INSERT_RUN, run)
    context_index.add(tx, "runs", run.id, run.context)


def finish_run(tx: Transaction, id: str, now: int, status: str) -> bool:
    """Returns whether the run was marked as erased while it ran."""
    sql = "UPDATE runs SET finished = ?, status = ? WHERE id = ? RETURNING erased"
    found = tx.run(sql, (now, status, id))
    if not found:  # It was deleted while it ran, and must leave nothing that erasure cannot find.
        delete(tx, [id])
    return bool(found and found[0][0])


def is_erased(tx: Transaction, id: str) -> bool:
    """Whether an open run has been marked so, or deleted."""
    return not tx.run("SELECT 1 FROM runs WHERE id = ? AND erased = 0", (id,))


def mark_erased(tx: Transaction, id: str) -> None:
    tx.send("UPDATE runs SET context = '{}', erased = 1 WHERE id = ?", (id,))
    context_index.refresh(tx, "runs", [id])


def erased_while_open(tx: Transaction, instance: str) -> list[str]:
    where = context_index.in_instance(instance, narrowed=True)
    where.add("erased = 1 AND finished IS NULL")
    return ids_where(tx, "runs", where)


def replace(tx: Transaction, events: Iterable[EventRow]) -> None:
    sql = "UPDATE events SET data = ?, refs = ?, due = ?, packed = ? WHERE run = ? AND seq = ?"
    tx.many(sql, [(*stored_form(event)[4:], event.run, event.seq) for event in events])


def drop_inputs(tx: Transaction, runs: Iterable[str]) -> None:
    """Delete these runs' inputs and queries now."""
    stored = [event for run in runs for event in events_of(tx, run)]
    replace(tx, [bare for event in stored if (bare := event.without_inputs()) != event])


def drop_due_inputs(tx: Transaction, now: int, most: int, instance: str | None = None) -> int:
    """Returns how many events had some. It passes over those that another process is changing."""
    where = due_inputs(now, instance)
    sql = f"SELECT {', '.join(EVENT_COLUMNS)} FROM events WHERE {where} ORDER BY due LIMIT {most}"
    found = tx.run(sql + tx.unless_locked, where.values)
    replace(tx, [event_from(record).without_inputs() for record in found])
    return len(found)


def due_inputs(now: int, instance: str | None) -> Conditions:
    where = Conditions("due <= ?", now)
    if instance:
        where.add("(SELECT instance FROM runs WHERE id = events.run) = ?", instance)
    return where


def delete(tx: Transaction, ids: Sequence[str]) -> None:
    tx.send(f"DELETE FROM runs WHERE id IN ({marks(ids)})", ids)
    tx.send(f"DELETE FROM events WHERE run IN ({marks(ids)})", ids)
    context_index.drop(tx, "runs", ids)


def append(tx: Transaction, events: Iterable[EventRow]) -> None:
    tx.many(_INSERT_EVENT, map(stored_form, events))


def last_seq(tx: Transaction, run: str) -> int:
    return int(tx.run("SELECT coalesce(max(seq), 0) FROM events WHERE run = ?", (run,))[0][0])


def with_id(tx: Transaction, id: str) -> RunRow | None:
    sql = f"SELECT {_RUN_COLUMNS} FROM runs WHERE id = ?"
    return next(map(RunRow._make, tx.run(sql, (id,))), None)


def run_with(tx: Transaction, runs: Conditions, event_type: str, text: str) -> str | None:
    """One of these runs that has such an event, with this text in its data."""
    event = "SELECT 1 FROM events WHERE run = runs.id AND type = ? AND instr(data, ?) > 0"
    sql = f"SELECT id FROM runs WHERE {runs} AND EXISTS ({event}) ORDER BY n LIMIT 1"
    return next((id for (id,) in tx.run(sql, (*runs.values, event_type, text))), None)


def events_of(tx: Transaction, run: str, after: int = 0, limit: int = 10**9) -> list[EventRow]:
    sql = f"SELECT {', '.join(EVENT_COLUMNS)} FROM events WHERE run = ? AND seq > ? ORDER BY seq"
    return [event_from(record) for record in tx.run(f"{sql} LIMIT ?", (run, after, limit))]


def event_counts(tx: Transaction, run: str) -> dict[str, int]:
    return dict(tx.run("SELECT type, count(*) FROM events WHERE run = ? GROUP BY type", (run,)))


def _matching(instance: str, wanted: RunFilter, *, narrowed: bool) -> Conditions:
    where = context_index.in_instance(instance, narrowed=narrowed)
    if wanted.agents:
        where.among("agent", wanted.agents)
    where.holds("context", wanted.context)
    if wanted.entry is not None:
        mentions = "EXISTS (SELECT 1 FROM events WHERE run = runs.id AND instr(data, ?) > 0)"
        where.add(mentions, f'"{wanted.entry}"')
    if wanted.status == "refused":
        where.add(_WAS_REFUSED)
    elif wanted.status == "open":
        where.add("finished IS NULL")
    elif wanted.status == "ok":
        where.add("status = 'ok'")
    elif wanted.status:  # The second part lets the index of such runs serve.
        where.add("status = ? AND status <> 'ok'", wanted.status)
    if wanted.actor:
        where.add("actor = ?", wanted.actor)
    if wanted.event:
        where.add("EXISTS (SELECT 1 FROM events WHERE run = runs.id AND type = ?)", wanted.event)
    if wanted.people is not None:
        where.add("actor IS NOT NULL" if wanted.people else "actor IS NULL")
    for clause, time in ("started >= ?", wanted.since), ("started <= ?", wanted.until):
        if time is not None:
            where.add(clause, time)
    return where


def _narrowest(tx: Transaction, instance: str, wanted: RunFilter) -> Conditions:
    """`_matching`, by way of the index that leaves the fewest runs to look at."""
    scope = None if wanted.context or not wanted.entry else entries.scope_of(tx, wanted.entry)
    pair = context_index.rarest(tx, pairs) if (pairs := wanted.context or scope) else None
    if pair and context_index.count_up_to(tx, pair, _COMMON) == _COMMON:
        pair = None
    few = None if pair else _few_with_status(tx, instance, wanted.status)
    where = _matching(instance, wanted, narrowed=bool(pair) or few is not None)
    if pair:
        context_index.narrow_to_readers(where, pair, [wanted.entry] if wanted.entry else [])
    elif few is not None:
        where.among("id", few)
    return where


def _few_with_status(tx: Transaction, instance: str, status: str | None) -> list[str] | None:
    """The runs that may be `refused` or `open`. None if so many that a scan finds a page fast."""
    if status == "refused":
        found = tx.run(f"SELECT run FROM {_REFUSALS} LIMIT {_MANY}")
    elif status == "open":
        sql = f"SELECT id FROM runs WHERE instance = ? AND finished IS NULL LIMIT {_MANY}"
        found = tx.run(sql, (instance,))
    else:
        return None
    return [id for (id,) in found] if len(found) < _MANY else None


def runs(
    tx: Transaction, instance: str, wanted: RunFilter, limit: int, offset: int = 0
) -> list[RunRow]:
    """Matching runs, newest first."""
    where = _narrowest(tx, instance, wanted)
    sql = f"SELECT {_RUN_COLUMNS} FROM runs WHERE {where} ORDER BY started DESC, n DESC"
    records = tx.run(f"{sql} LIMIT ? OFFSET ?", (*where.values, limit, offset))
    return [RunRow._make(record) for record in records]


def actors(tx: Transaction, instance: str) -> list[str]:
    sql = "SELECT DISTINCT actor FROM runs WHERE instance = ? AND actor IS NOT NULL"
    return [actor for (actor,) in tx.run(sql, (instance,))]


def totals(tx: Transaction, instance: str, wanted: RunFilter) -> dict[str, int]:
    """How many runs match, by each status that a filter can ask for."""
    where = _narrowest(tx, instance, wanted)
    sql = f"SELECT coalesce(status, 'open'), count(*) FROM runs WHERE {where} GROUP BY 1"
    counts = dict(tx.run(sql, where.values))
    where = _narrowest(tx, instance, wanted._replace(status="refused"))
    [(refused,)] = tx.run(f"SELECT count(*) FROM runs WHERE {where}", where.values)
    return counts | {"refused": refused}


def by_day(tx: Transaction, instance: str, wanted: RunFilter, day: int) -> dict[int, int]:
    """How many matching runs started in each span of this length, by the span's number."""
    where = _narrowest(tx, instance, wanted)
    sql = f"SELECT started / {day}, count(*) FROM runs WHERE {where} GROUP BY 1"
    return dict(tx.run(sql, where.values))


def arrived(
    tx: Transaction, instance: str, wanted: RunFilter, before: Horizon, now: Horizon
) -> list[tuple[RunRow, int, int]]:
    """The matching runs that got events between two horizons, with the first and last new `seq`."""
    select = f"SELECT arrival, run, seq FROM events WHERE {now.numbered_here} AND arrival"
    new = tx.run(f"{select} >= ? AND arrival < ?", (before.next, now.next))
    for batch in batches(before.pending):
        new += tx.run(f"{select} IN ({marks(batch)})", batch)
    numbers: dict[str, list[int]] = {}
    for _, run, seq in sorted(new):
        numbers.setdefault(run, []).append(seq)
    found: dict[str, RunRow] = {}
    for ids in batches(list(numbers)):
        where = _matching(instance, wanted, narrowed=True)
        where.among("id", ids)
        records = tx.run(f"SELECT {_RUN_COLUMNS} FROM runs WHERE {where}", where.values)
        found |= {record[0]: RunRow._make(record) for record in records}
    return [(found[id], min(seqs), max(seqs)) for id, seqs in numbers.items() if id in found]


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


def keep_texts(tx: Transaction, instance: str, bodies: Mapping[str, str], now: int) -> None:
    """Make sure that each body is stored under its digest."""
    fresh = _text_column(tx, "used", instance, bodies)
    tx.many(
        "INSERT INTO texts (instance, digest, used, body) VALUES (?, ?, ?, ?) "
        "ON CONFLICT (instance, digest) DO UPDATE SET used = excluded.used",
        [
            (instance, digest, now, bodies[digest])
            for digest in sorted(bodies)
            if digest not in fresh or int(fresh[digest]) < now - _USED_MAY_LAG
        ],
    )


def load_texts(tx: Transaction, instance: str, digests: Collection[str]) -> dict[str, str]:
    return _text_column(tx, "body", instance, digests)


def drop_unused_texts(tx: Transaction, instance: str, cutoff: int) -> None:
    """Call once the runs from before `cutoff` are gone, apart from those that ended after it."""
    first = "SELECT started FROM runs WHERE instance = ? AND actor IS NULL ORDER BY started LIMIT 1"
    oldest = next((started for (started,) in tx.run(first, (instance,))), None)
    unused = min(cutoff, oldest or cutoff) - _USED_MAY_LAG
    tx.run("DELETE FROM texts WHERE instance = ? AND used < ?", (instance, unused))


def _text_column(
    tx: Transaction, column: str, instance: str, digests: Collection[str]
) -> dict[str, str]:
    if not digests:
        return {}
    sql = f"SELECT digest, {column} FROM texts WHERE instance = ? AND digest IN ({marks(digests)})"
    return dict(tx.run(sql, (instance, *digests)))
