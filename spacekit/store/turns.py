"""Put an erasure before or after each job that could bring back what it takes, never beside it.

Row locks cannot do that, since the rows may not exist yet. On SQLite, writers take turns anyway.
Take these before any row's lock.
"""

import json
from collections.abc import Collection, Iterable
from functools import lru_cache

from spacekit.store.context_index import Pair
from spacekit.store.database import Transaction
from spacekit.text import hash64

_UPKEEP = 0
_FOR_CALLERS = 255
"""Callers share this many locks, since PostgreSQL has room for only a few thousand."""
_QUEUEING = 1 + 2 * _FOR_CALLERS


def begin_upkeep(tx: Transaction) -> None:
    """For an erasure, an import or a copy. So records are also numbered in order of commit."""
    tx.lock([_UPKEEP])


def begin_queueing(tx: Transaction) -> None:
    """So that places in a queue are numbered in order of commit."""
    tx.lock([_QUEUEING])


def hold_off_writers(tx: Transaction, filters: Iterable[tuple[str, Collection[int]]]) -> None:
    """Each filter is an instance and the hashes of a context's pairs. No pair means everybody."""
    tx.lock({_lock_of(instance, min(pairs, default=0)) for instance, pairs in filters})


def begin_writing(tx: Transaction, instance: str, context: str) -> None:
    """Waits for an erasure that may match this stored context, and for no other writer."""
    tx.lock(_locks_of_writer(instance, context), shared=True)


@lru_cache(maxsize=256)
def _locks_of_writer(instance: str, context: str) -> frozenset[int]:
    pairs = [Pair.of(*pair).hash for pair in json.loads(context).items()]
    return frozenset(_lock_of(instance, pair) for pair in (0, *pairs))


def _lock_of(instance: str, pair: int) -> int:
    """Everybody's locks lie apart from callers', or one caller's erasure could stop them all."""
    return 1 + hash64(f"{instance}\0{pair}") % _FOR_CALLERS + (0 if pair else _FOR_CALLERS)
