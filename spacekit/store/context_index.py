"""Find one user's rows without a scan: an index of the pairs in every stored context.

It only narrows a query. The query's own conditions still compare each context exactly.

| Rows | Are listed under |
|---|---|
| Overlays, by their address | Each pair of their scope |
| Entries, proposals | Each pair that the context of some version has beyond the overlay's scope |
| Merged entries | Also the id and the pairs of each of their parts |
| Runs, sessions, notebooks, tokens | Each pair of their context |
| People's actions and erased runs, which have no context | Each entry or run that they name |
"""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from spacekit.core.text import hash64
from spacekit.store.database import (
    Conditions,
    Transaction,
    batches,
    marks,
    run_in_batches,
    send_in_batches,
)
from spacekit.store.rows import WRITE_TABLES, parts_in

_INSERT = (
    "INSERT INTO context_index (id, kind, key, pair) VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING"
)
_LISTED = "SELECT id FROM context_index WHERE key = ? AND pair = ? AND kind = '{}'"
_MENTIONS = ""
"""The key under which a mention of an entry is listed. No context has an empty key."""


class HashedPair(NamedTuple):
    key: str
    hash: int
    """Of the key and the value, which can be too long for an index."""

    @classmethod
    def of(cls, key: str, value: str) -> "HashedPair":
        return cls(key, hash64(f"{key}\0{value}"))


def _id_column(table: str) -> str:
    return "address" if table == "overlays" else "id"


def add(tx: Transaction, kind: str, id: str, context: str, scope: str = "{}") -> None:
    """List a new row of the table `kind` under each pair of its context that `scope` lacks."""
    if context != scope:
        tx.many(_INSERT, [(id, kind, *pair) for pair in _pairs(context, scope)])


def add_entry(tx: Transaction, id: str, context: str, merged_from: str | None, scope: str) -> None:
    add(tx, "entries", id, context, scope)
    for part in parts_in(merged_from):
        add(tx, "entries", id, part.context, scope)
        tx.send(_INSERT, (id, "entries", *HashedPair.of(_MENTIONS, part.id)))


@lru_cache(maxsize=256)
def _pairs(context: str, scope: str) -> list[HashedPair]:
    own = json.loads(context).items() - json.loads(scope).items()
    return sorted(HashedPair.of(*pair) for pair in own)


def drop(tx: Transaction, kind: str, ids: Sequence[str]) -> None:
    send_in_batches(tx, f"DELETE FROM context_index WHERE kind = '{kind}' AND id IN", ids)


def refresh(tx: Transaction, kind: str, ids: Iterable[str]) -> None:
    """List these rows as they are now, after they were changed, deleted or added in bulk."""
    for batch in batches(sorted(set(ids))):
        drop(tx, kind, batch)
        _list_rows(tx, kind, batch)


def fill(tx: Transaction) -> None:
    """List every row of a store whose index is empty."""
    for table in WRITE_TABLES:
        joined = f"{table} e JOIN overlays o ON o.id = e.overlay"
        sql = f"SELECT e.id, context, merged_from, scope FROM {joined}"
        for row in tx.run(f"{sql} WHERE context <> scope OR merged_from IS NOT NULL"):
            add_entry(tx, *row)
    for table in ("overlays", "runs", "sessions", "notebooks", "tokens"):
        column, last = _id_column(table), ""
        sql = f"SELECT {column} FROM {table} WHERE {column} > ? ORDER BY {column} LIMIT 500"
        while ids := [id for (id,) in tx.run(sql, (last,))]:
            _list_rows(tx, table, ids)
            last = ids[-1]


def _contexts(tx: Transaction, kind: str, ids: Sequence[str]) -> set[tuple[Any, ...]]:
    """Each row's id and context. That of an entry is followed by its parts and its scope."""
    among = f"IN ({marks(ids)})"
    if kind == "entries":
        scope = "(SELECT scope FROM overlays WHERE id = e.overlay)"
        select = f"SELECT e.id, e.context, e.merged_from, {scope} FROM"
        queries = [f"{select} {table} e WHERE e.id {among}" for table in WRITE_TABLES]
    elif kind == "overlays":
        queries = [f"SELECT address, scope FROM overlays WHERE address {among}"]
    else:
        queries = [f"SELECT id, context FROM {kind} WHERE id {among}"]
    return {row for sql in queries for row in tx.run(sql, ids)}


def _list_rows(tx: Transaction, kind: str, ids: Sequence[str]) -> None:
    for row in _contexts(tx, kind, ids):
        if kind == "entries":
            add_entry(tx, *row)
        else:
            add(tx, kind, *row)
    if kind == "runs":
        sql = "SELECT id FROM runs WHERE (actor IS NOT NULL OR erased = 1) AND id IN"
        for (run,) in run_in_batches(tx, sql, ids):
            events = tx.run("SELECT data FROM events WHERE run = ?", (run,))
            add_mentions(tx, run, [data for (data,) in events])


def add_mentions(tx: Transaction, run: str, events: Iterable[str]) -> None:
    """List a run under each stored entry and run that the data of these events name."""
    words = {word for data in events for word in re.findall(r'"([0-9a-z]+)"(?!:)', data)}
    for batch in batches(sorted(words)):
        tables = (*WRITE_TABLES, "runs")
        selects = (f"SELECT id FROM {table} WHERE id IN ({marks(batch)})" for table in tables)
        stored = tx.run(" UNION ".join(selects), [*batch] * len(tables))
        tx.many(_INSERT, [(run, "runs", *HashedPair.of(_MENTIONS, id)) for (id,) in stored])


def mentioning(tx: Transaction, id: str) -> list[str]:
    """The actions and erased runs that may name this entry or run."""
    return [run for (run,) in tx.run(_LISTED.format("runs"), HashedPair.of(_MENTIONS, id))]


def rarest(tx: Transaction, context: Mapping[str, str]) -> HashedPair:
    """The pair of a context under which the fewest rows are listed."""
    pairs, most = [HashedPair.of(*pair) for pair in context.items()], 100
    while len(pairs) > 1:
        fewest, pair = min((count_up_to(tx, pair, most), pair) for pair in pairs)
        if fewest < most:
            return pair
        most *= 10
    return pairs[0]


def count_up_to(tx: Transaction, pair: HashedPair, most: int) -> int:
    listed = f"SELECT 1 FROM context_index WHERE key = ? AND pair = ? LIMIT {most}"
    return int(tx.run(f"SELECT count(*) FROM ({listed}) listed", pair)[0][0])


def in_instance(instance: str, column: str = "instance", *, narrowed: bool) -> Conditions:
    """Once a query is narrowed, a planner must not prefer an index of the whole instance."""
    return Conditions(f"{column} || '' = ?" if narrowed else f"{column} = ?", instance)


def narrow(where: Conditions, kind: str, pair: HashedPair) -> None:
    """Keep to the rows of the table `kind` that are listed under the pair."""
    where.add(f"{_id_column(kind)} IN ({_LISTED.format(kind)})", *pair)


def narrow_to_any(where: Conditions, kind: str, key: str, values: Sequence[str]) -> None:
    """Like `narrow`, for the rows that are listed under any of these values of one key."""
    listed = Conditions("key = ? AND kind = ?", key, kind)
    listed.among("pair", [HashedPair.of(key, value).hash for value in values])
    select = f"SELECT id FROM context_index WHERE {listed}"
    where.add(f"{_id_column(kind)} IN ({select})", *listed.values)


def narrow_versions(where: Conditions, table: str, pair: HashedPair) -> None:
    """Keep to the rows `e` of one of `WRITE_TABLES` whose context may have the pair."""
    scoped = f"SELECT id FROM overlays WHERE address IN ({_LISTED.format('overlays')})"
    ids = f"SELECT id FROM {table} WHERE overlay IN ({scoped}) UNION {_LISTED.format('entries')}"
    where.add(f"e.id IN ({ids})", *pair, *pair)


def merged_from(tx: Transaction, parts: Sequence[str]) -> set[str]:
    """The entries of which some version may have been merged from one of these."""
    return {id for id, _ in _merges_of(tx, parts)}


def listed_as_parts(tx: Transaction, ids: Sequence[str]) -> set[str]:
    """Those of these entries that may have gone into a merge."""
    return {part for _, part in _merges_of(tx, ids)}


def _merges_of(tx: Transaction, parts: Sequence[str]) -> list[tuple[str, str]]:
    """The id of each entry that is listed under one of these parts, with that part."""
    by_hash = {HashedPair.of(_MENTIONS, id).hash: id for id in parts}
    sql = "SELECT id, pair FROM context_index WHERE key = ? AND kind = 'entries' AND pair IN"
    return [(id, by_hash[pair]) for id, pair in run_in_batches(tx, sql, by_hash, _MENTIONS)]


def value_of(tx: Transaction, pair: HashedPair) -> str | None:
    """The value behind a pair's hash, if some row still has it."""
    sql = "SELECT id, kind FROM context_index WHERE key = ? AND pair = ? AND kind <> 'keys'"
    for id, kind in tx.run(f"{sql} LIMIT 100", pair):
        for _, context, *rest in _contexts(tx, kind, [id]):
            parts = parts_in(rest[0]) if rest else []
            for stored in (context, *(part.context for part in parts)):
                value = json.loads(stored).get(pair.key)
                if value is not None and HashedPair.of(pair.key, value) == pair:
                    return str(value)
    return None


def narrow_to_readers(where: Conditions, scope: HashedPair, entries: Sequence[str]) -> None:
    """Keep to the runs that can have mentioned these entries, given a pair of their scope."""
    mentions = Conditions("key = ? AND kind = 'runs'", _MENTIONS)
    mentions.among("pair", [HashedPair.of(_MENTIONS, id).hash for id in entries])
    listed = f"{_LISTED.format('runs')} UNION SELECT id FROM context_index WHERE {mentions}"
    where.add(f"id IN ({listed})", *scope, *mentions.values)


def owned_by(
    tx: Transaction, table: str, instance: str, agents: Sequence[str], context: Mapping[str, str]
) -> Conditions:
    """Filters runs, sessions, notebooks or tokens. No `agents` stands for every agent."""
    where = in_instance(instance, narrowed=bool(context))
    if agents:
        where.among("agent", agents)
    if context:
        narrow(where, table, rarest(tx, context))
        where.holds("context", context)
    return where


def keep_key(tx: Transaction, key: str) -> None:
    """Go on knowing a key whose last row may just have been erased."""
    tx.send(_INSERT, (key, "keys", key, 0))


def has_key(tx: Transaction, key: str) -> bool:
    return bool(tx.run("SELECT 1 FROM context_index WHERE key = ? LIMIT 1", (key,)))


def keys(tx: Transaction, most: int) -> list[str]:
    """The keys of stored contexts, in order."""
    found = [_MENTIONS]
    sql = "SELECT min(key) FROM context_index WHERE key > ?"
    while len(found) <= most and (key := tx.run(sql, (found[-1],))[0][0]):
        found.append(key)
    return found[1:]
