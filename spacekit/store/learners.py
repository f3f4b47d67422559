"""The calls of `learn` that are under way, in a queue for each caller."""

from typing import NamedTuple

from spacekit.store.database import Transaction
from spacekit.store.deleting import erasures


class QueuePlace(NamedTuple):
    caller: int
    """A hash, so that the table holds nobody's context."""
    number: int


def join(tx: Transaction, caller: int, now: int, until: int) -> QueuePlace:
    """Take the last place. It lapses at `until`, in case its process is killed."""
    erasures.begin_queueing(tx)
    tx.send("DELETE FROM learners WHERE expires <= ?", (now,))
    [(last,)] = tx.run("SELECT max(number) FROM learners WHERE caller = ?", (caller,))
    place = QueuePlace(caller, max(now, (last or 0) + 1))
    tx.send("INSERT INTO learners (caller, number, expires) VALUES (?, ?, ?)", (*place, until))
    return place


def is_first(tx: Transaction, place: QueuePlace, now: int) -> bool:
    sql = "SELECT 1 FROM learners WHERE caller = ? AND number < ? AND expires > ? LIMIT 1"
    return not tx.run(sql, (*place, now))


def renew(tx: Transaction, place: QueuePlace, until: int) -> None:
    tx.send("UPDATE learners SET expires = ? WHERE caller = ? AND number = ?", (until, *place))


def leave(tx: Transaction, place: QueuePlace) -> None:
    tx.send("DELETE FROM learners WHERE caller = ? AND number = ?", place)
