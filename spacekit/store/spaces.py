"""The name of the Space that each instance belongs to. Other instances have no row."""

from collections.abc import Callable

from spacekit.store.database import Transaction

_NAME = "SELECT name FROM spaces WHERE instance = ?"


def claim(tx: Transaction, instance: str, name: str) -> None:
    """Of two claims at once, the second waits for the first, and then changes nothing."""
    sql = "INSERT INTO spaces (instance, name) VALUES (?, ?) ON CONFLICT DO NOTHING"
    tx.send(sql, (instance, name))


def check_first(tx: Transaction, instance: str, check: Callable[[str], None]) -> None:
    """Have `check` see the instance's name, if it has one, as `Transaction.check` does."""
    tx.check(_NAME, (instance,), check)


def name_of(tx: Transaction, instance: str) -> str | None:
    return next((name for (name,) in tx.run(_NAME, (instance,))), None)


def names(tx: Transaction) -> dict[str, str]:
    """By instance, in order."""
    return dict(tx.run("SELECT instance, name FROM spaces ORDER BY instance"))


def rename(tx: Transaction, instance: str, old: str, new: str) -> bool:
    """False if the instance does not belong to `old`."""
    sql = "UPDATE spaces SET name = ? WHERE instance = ? AND name = ? RETURNING name"
    return bool(tx.run(sql, (new, instance, old)))


def release(tx: Transaction, instance: str) -> None:
    tx.send("DELETE FROM spaces WHERE instance = ?", (instance,))
