"""The record of each erasure, and the locks that keep other jobs from running beside one.

`runtime/erasure_records.py` knows what a record says.

The locks put an erasure before or after each job that could bring back what it takes. Row locks
cannot do that, since the rows may not exist yet. On SQLite, writers take turns anyway. Take these
locks before any row's lock.
"""

import json
from collections.abc import Callable, Collection, Iterable
from functools import lru_cache
from typing import NamedTuple

from spacekit.core.text import hash64
from spacekit.store.context_index import HashedPair
from spacekit.store.database import Transaction, insert_into

ALL_INSTANCES = ""

_BULK_JOB_LOCK = 0
_CALLER_LOCKS = 255
"""Callers share this many locks, since PostgreSQL has room for only a few thousand."""
_QUEUE_LOCK = 1 + 2 * _CALLER_LOCKS


class ErasureRow(NamedTuple):
    id: str
    """A digest of `target`, so that erasing the same again only moves the time."""
    instance: str
    time: int
    target: str
    """What was erased, as JSON with no value or text of a user."""


_SELECT = f"SELECT n, {', '.join(ErasureRow._fields)} FROM erasures"


def add(tx: Transaction, rows: Iterable[ErasureRow]) -> None:
    """Each gets a number above all before it, unless the store has it with that time or later."""
    earlier = "DELETE FROM erasures WHERE id = ? AND instance = ? AND time <= ?"
    for row in rows:
        tx.send(earlier, row[:3])
        tx.send(f"{insert_into('erasures', ErasureRow._fields)} ON CONFLICT DO NOTHING", row)


def withdraw(tx: Transaction, rows: Iterable[ErasureRow]) -> None:
    tx.many("DELETE FROM erasures WHERE id = ? AND instance = ?", [row[:2] for row in rows])


def in_order(tx: Transaction) -> list[ErasureRow]:
    return [ErasureRow._make(row[1:]) for row in tx.run(f"{_SELECT} ORDER BY time, id, instance")]


def check_last_number(tx: Transaction, take: Callable[[int], None]) -> None:
    """As `Transaction.check`, so that it costs a run no round trip."""
    tx.check("SELECT coalesce(max(n), 0) FROM erasures", (), take)


def check_after(tx: Transaction, number: int, take: Callable[[int, ErasureRow], None]) -> None:
    """As `Transaction.check`: `take` gets each later record, after its number."""
    sql = f"{_SELECT} WHERE n > ? ORDER BY n"
    tx.check(sql, (number,), lambda n, *row: take(n, ErasureRow._make(row)))


def begin_bulk_job(tx: Transaction) -> None:
    """Erasures, imports and copies take turns, so records are numbered in order of commit."""
    tx.lock([_BULK_JOB_LOCK])


def begin_queueing(tx: Transaction) -> None:
    """Calls of `learn` join their queue one at a time, so it is numbered in order of commit."""
    tx.lock([_QUEUE_LOCK])


def hold_off_writers(tx: Transaction, filters: Iterable[tuple[str, Collection[int]]]) -> None:
    """Each filter is an instance and the hashes of a context's pairs. No pair means everybody."""
    tx.lock({_lock_of(instance, min(pairs, default=0)) for instance, pairs in filters})


def begin_writing(tx: Transaction, instance: str, context: str) -> None:
    """Waits for an erasure that may match this stored context, and for no other writer."""
    tx.lock(_locks_of_writer(instance, context), shared=True)


@lru_cache(maxsize=256)
def _locks_of_writer(instance: str, context: str) -> frozenset[int]:
    pairs = [HashedPair.of(*pair).hash for pair in json.loads(context).items()]
    return frozenset(_lock_of(instance, pair) for pair in (0, *pairs))


def _lock_of(instance: str, pair: int) -> int:
    """Everybody's locks lie apart from callers', or one caller's erasure could stop them all."""
    return 1 + hash64(f"{instance}\0{pair}") % _CALLER_LOCKS + (0 if pair else _CALLER_LOCKS)
