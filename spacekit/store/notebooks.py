"""The records of notebooks. Their entries are in an overlay like any other."""

from collections.abc import Mapping
from typing import NamedTuple

from spacekit.store import context_index
from spacekit.store.database import Conditions, Transaction, insert_into
from spacekit.store.rows import Address


class NotebookRow(NamedTuple):
    id: str
    instance: str
    agent: str
    memory: str
    scope: str
    context: str
    key: str | None
    label: str | None
    created: int
    expires: int
    agent_digest: str | None
    source_commit: str | None
    claim: str | None
    """Unique among notebooks: a hash of the key and all that the notebook is bound to."""
    due: int | None
    """When it is deleted, which is as it expires. Schema 2 had no such time."""

    @property
    def address(self) -> Address:
        return Address(self.instance, self.memory, self.agent, self.scope, self.id)


_SELECT = f"SELECT {', '.join(NotebookRow._fields)} FROM notebooks"


def select(tx: Transaction, where: Conditions, rest: str = "") -> list[NotebookRow]:
    records = tx.run(f"{_SELECT} WHERE {where} {rest}", where.values)
    return [NotebookRow._make(record) for record in records]


def get(tx: Transaction, instance: str, id: str, *, lock: bool = False) -> NotebookRow | None:
    where = Conditions("id = ? AND instance = ?", id, instance)
    return next(iter(select(tx, where, tx.for_update if lock else "")), None)


def claimed(tx: Transaction, claims: list[str], now: int) -> NotebookRow | None:
    """The live notebook that holds one of the claims."""
    where = Conditions("expires > ?", now)
    where.among("claim", claims)
    return next(iter(select(tx, where, "ORDER BY created")), None)


def create(tx: Transaction, notebook: NotebookRow) -> bool:
    """False if a live notebook holds its claim."""
    release = "UPDATE notebooks SET claim = NULL WHERE claim = ? AND expires <= ?"
    tx.run(release, (notebook.claim, notebook.created))
    sql = insert_into("notebooks", NotebookRow._fields)
    if created := tx.run(f"{sql} ON CONFLICT DO NOTHING RETURNING id", notebook):
        context_index.add(tx, "notebooks", notebook.id, notebook.context)
    return bool(created)


def disown(tx: Transaction, id: str) -> None:
    """Blank what the notebook's maker said, and keep the notebook for the others who use it."""
    blanks = "context = scope, label = NULL, key = NULL, claim = NULL"
    tx.run(f"UPDATE notebooks SET {blanks} WHERE id = ?", (id,))
    context_index.refresh(tx, "notebooks", [id])


def matching(
    tx: Transaction, instance: str, agents: tuple[str, ...], context: Mapping[str, str]
) -> list[NotebookRow]:
    """The notebooks that match, newest first, expired ones too."""
    where = context_index.owned_by(tx, "notebooks", instance, agents, context)
    return select(tx, where, "ORDER BY created DESC, id")


def newest_live(
    tx: Transaction,
    instance: str,
    memories: tuple[str, ...],
    context: Mapping[str, str],
    now: int,
    most: int,
) -> list[NotebookRow]:
    where = context_index.owned_by(tx, "notebooks", instance, (), context)
    where.among("memory", memories)
    where.add("expires + 0 > ?", now)  # Not by the index of expiries, which has another order.
    return select(tx, where, f"ORDER BY created DESC, id LIMIT {most:d}")
