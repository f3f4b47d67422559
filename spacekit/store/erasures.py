"""The record of each erasure. `runtime/erasures.py` knows what a record says."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from spacekit.store.database import Transaction, insert_into

ALL_INSTANCES = ""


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
