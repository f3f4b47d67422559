"""Find entries across overlays, for people who look after a store."""

from collections.abc import Mapping
from typing import NamedTuple

from spacekit.store.database import Conditions, Transaction
from spacekit.store.entries import LIVE
from spacekit.store.rows import Address, Row


class EntryFilter(NamedTuple):
    memories: tuple[str, ...] = ()
    agent: str | None = None
    scope: Mapping[str, str] = {}
    live_at: int | None = None


_COLUMNS = ", ".join([*(f"e.{name}" for name in Row._fields), *Address._fields])


def page(
    tx: Transaction, instance: str, wanted: EntryFilter, limit: int, offset: int
) -> list[tuple[Row, Address]]:
    """Matching entries, newest first."""
    where = Conditions()
    where.add("instance = ?", instance)
    where.among("memory", wanted.memories)
    where.holds("scope", wanted.scope)
    where.add("agent = ?", wanted.agent)
    where.add(LIVE, wanted.live_at)
    records = tx.run(
        f"SELECT {_COLUMNS} FROM overlays o JOIN entries e ON e.overlay = o.id WHERE {where} "
        "ORDER BY e.position DESC, e.id DESC LIMIT ? OFFSET ?",
        (*where.values, limit, offset),
    )
    split = len(Row._fields)
    return [(Row._make(record[:split]), Address._make(record[split:])) for record in records]
