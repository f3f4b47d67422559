"""The statements that delete for good. `runtime/admin/erase.py` decides what an erasure takes."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from spacekit.store import context_index, overlays, segments
from spacekit.store.database import Conditions, Transaction, batches, marks
from spacekit.store.entries import Version
from spacekit.store.listing import Selection, joined, scoped_to
from spacekit.store.notebooks import NotebookRow
from spacekit.store.rows import VERSION_TABLES, WRITE_TABLES, Address, Row


class FoundVersion(NamedTuple):
    table: str
    overlay: int
    id: str
    version: int
    key: str | None
    own_metadata: str | None
    """The metadata, if its writer gave that or it was merged from others."""
    is_merge: bool


def versions_in(tx: Transaction, wanted: Selection) -> list[FoundVersion]:
    found = []
    for table in VERSION_TABLES:
        where = wanted.conditions(tx, table)
        own_metadata = "CASE WHEN e.own_metadata = 1 OR e.merged_from <> '' THEN e.metadata END"
        columns = f"e.overlay, e.id, e.version, e.key, {own_metadata}, e.merged_from IS NOT NULL"
        sql = f"SELECT {columns} FROM {joined(table)} WHERE {where}"
        found += [FoundVersion(table, *record) for record in tx.run(sql, where.values)]
    return found


class FoundProposal(NamedTuple):
    overlay: int
    id: str
    run: str


def proposals_in(tx: Transaction, wanted: Selection) -> list[FoundProposal]:
    where = wanted.conditions(tx, "proposals")
    sql = f"SELECT e.overlay, e.id, e.run FROM {joined('proposals')} WHERE {where}"
    return list(map(FoundProposal._make, tx.run(sql, where.values)))


def overlays_holding(
    tx: Transaction, wanted: Selection, tables: Sequence[str] = WRITE_TABLES
) -> set[Address]:
    """The overlays with wanted entries, history or proposals."""
    found = set[Address]()
    for table in tables:
        where = wanted.conditions(tx, table)
        sql = f"SELECT DISTINCT {', '.join(Address._fields)} FROM {joined(table)} WHERE {where}"
        found.update(map(Address._make, tx.run(sql, where.values)))
    return found


def overlays_scoped_to(tx: Transaction, wanted: Selection) -> set[Address]:
    """The overlays that belong to what is wanted, even if they are empty."""
    where = scoped_to(tx, wanted)
    if wanted.agents:
        where.among("owner", wanted.agents)
    sql = f"SELECT {', '.join(Address._fields)} FROM overlays WHERE {where}"
    return set(map(Address._make, tx.run(sql, where.values)))


def others_wrote_in(tx: Transaction, notebook: NotebookRow, wanted: Selection) -> bool:
    """Whether the notebook has writes from callers with another context than the wanted one."""
    theirs = Conditions("TRUE")
    theirs.holds("e.context", wanted.context)
    where = Conditions(
        f"o.address = ? AND NOT ({theirs})", notebook.address.digest(), *theirs.values
    )
    queries = (f"SELECT 1 FROM {joined(table)} WHERE {where} LIMIT 1" for table in WRITE_TABLES)
    return any(tx.run(sql, where.values) for sql in queries)


def drop_where(tx: Transaction, table: str, where: Conditions) -> list[str]:
    """Returns the ids of the deleted rows."""
    return [id for (id,) in tx.run(f"DELETE FROM {table} WHERE {where} RETURNING id", where.values)]


def drop_by_id(tx: Transaction, table: str, ids: Sequence[str]) -> None:
    """Delete notebooks or tokens."""
    for batch in batches(ids):
        tx.send(f"DELETE FROM {table} WHERE id IN ({marks(batch)})", batch)
    context_index.drop(tx, table, ids)


def drop_history(tx: Transaction, versions: Iterable[Version]) -> None:
    tx.many("DELETE FROM history WHERE id = ? AND version = ?", versions)


def drop_proposals(tx: Transaction, found: Collection[FoundProposal]) -> None:
    tx.many("DELETE FROM proposals WHERE id = ? AND run = ?", [(one.id, one.run) for one in found])
    context_index.refresh(tx, "entries", [one.id for one in found])


def strip_past(tx: Transaction, stripped: Row) -> None:
    """Leave a version in history with only the key and the metadata that `stripped` has."""
    sql = "UPDATE history SET key = ?, slot = ?, metadata = ? WHERE id = ? AND version = ?"
    tx.send(sql, (stripped.key, stripped.slot, stripped.metadata, stripped.id, stripped.version))


def drop_derived(tx: Transaction, overlay_ids: Sequence[int], entries: Iterable[str]) -> None:
    """Call after deleting versions of these entries: their vectors and listings go with them.

    Their words stay in the search index until its spoiled segments are dropped or built again.
    """
    ids = sorted(set(entries))
    segments.spoil(tx, overlay_ids, set(ids))
    for batch in batches(ids):
        tx.send(f"DELETE FROM vectors WHERE entry IN ({marks(batch)})", batch)
    context_index.refresh(tx, "entries", ids)


def drop_seed_copies(tx: Transaction, instance: str) -> None:
    """Delete the texts that were kept for replays, and the vectors that belong to no entry."""
    for table in ("texts", "vectors"):
        tx.send(f"DELETE FROM {table} WHERE instance = ?", (instance,))


def drop_notebook(tx: Transaction, notebook: NotebookRow) -> dict[str, int]:
    drop_by_id(tx, "notebooks", [notebook.id])
    counts = {"notebooks": 1}
    for overlay in overlays.find(tx, [notebook.address], lock=True):
        counts |= drop_overlay(tx, overlay.id)
    return counts


def drop_overlay(tx: Transaction, overlay: int) -> dict[str, int]:
    """Delete a locked overlay with all that was written to it. Returns the counts by table."""
    ids = {t: drop_where(tx, t, Conditions("overlay = ?", overlay)) for t in WRITE_TABLES}
    drop_derived(tx, [overlay], [id for some in ids.values() for id in some])
    drop_if_empty(tx, [overlay])
    return {table: len(ids[table]) for table in ids}


def drop_if_empty(tx: Transaction, overlay_ids: Sequence[int]) -> None:
    for batch in batches(overlay_ids):
        where = Conditions(f"id IN ({marks(batch)})", *batch)
        for table in WRITE_TABLES:
            where.add(f"NOT EXISTS (SELECT 1 FROM {table} WHERE overlay = overlays.id)")
        dropped = tx.run(f"DELETE FROM overlays WHERE {where} RETURNING id, address", where.values)
        context_index.drop(tx, "overlays", [address for _, address in dropped])
        segments.drop_of_overlays(tx, [id for id, _ in dropped])
