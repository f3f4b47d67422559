"""The statements that delete for good. `admin/erasure/erase.py` decides what an erasure takes."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

from spacekit.store import context_index, merges, overlays, search_index, sessions, traces
from spacekit.store.database import (
    Conditions,
    Transaction,
    batches,
    marks,
    send_in_batches,
)
from spacekit.store.entries import Version
from spacekit.store.listing import Selection, joined, scoped_to
from spacekit.store.notebooks import NotebookRow
from spacekit.store.overlays import Overlay
from spacekit.store.rows import VERSION_TABLES, WRITE_TABLES, Address, Row

_MANY_VERSIONS = 200


class FoundVersion(NamedTuple):
    table: str
    overlay: int
    id: str
    version: int
    key: str | None
    own_metadata: str | None
    """The metadata, if its writer gave that or it was merged from others."""
    is_merge: bool
    run: str

    @classmethod
    def of(cls, table: str, row: Row) -> "FoundVersion":
        metadata = row.metadata if row.own_metadata or row.merged_from else None
        place = table, row.overlay, row.id, row.version
        return cls(*place, row.key, metadata, bool(row.merged_from), row.run)


class FoundProposal(NamedTuple):
    overlay: int
    id: str
    run: str


def versions_in(tx: Transaction, wanted: Selection) -> list[FoundVersion]:
    found = []
    for table in VERSION_TABLES:
        where = wanted.conditions(tx, table)
        own_metadata = "CASE WHEN e.own_metadata = 1 OR e.merged_from <> '' THEN e.metadata END"
        columns = f"e.overlay, e.id, e.version, e.key, {own_metadata}, e.merged_from IS NOT NULL"
        sql = f"SELECT {columns}, e.run FROM {joined(table)} WHERE {where}"
        found += [FoundVersion(table, *record) for record in tx.run(sql, where.values)]
    return found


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
    wanted.add_context(tx, theirs, "e.context")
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
    send_in_batches(tx, f"DELETE FROM {table} WHERE id IN", ids)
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


def drop_expired(tx: Transaction, overlay: Overlay, ids: Sequence[str]) -> dict[str, int]:
    """Delete entries and their history. The overlay is locked, and its totals leave them out."""
    where = Conditions(f"id IN ({marks(ids)})", *ids)
    selects = [f"SELECT id, version FROM {table} WHERE {where}" for table in VERSION_TABLES]
    merges.pass_on_parts(tx, [version for sql in selects for version in tx.run(sql, ids)])
    counts = {table: len(drop_where(tx, table, where)) for table in VERSION_TABLES}
    drop_derived(tx, [overlay.id], ids)
    for id in ids:
        overlay.note_change(id)
    return counts


def drop_derived(
    tx: Transaction, overlay_ids: Sequence[int], entries: Iterable[str], in_a_hurry: bool = False
) -> None:
    """Call after deleting versions of these entries: their vectors and listings go with them.

    Their words stay in the search index until its spoiled segments are dropped or built again.
    Listing an entry anew reads all its versions. `in_a_hurry` puts that off while they are many.
    """
    ids = sorted(set(entries))
    search_index.spoil(tx, overlay_ids, set(ids))
    send_in_batches(tx, "DELETE FROM vectors WHERE entry IN", ids)
    if in_a_hurry:
        many = f"SELECT 1 FROM history WHERE id = ? LIMIT 1 OFFSET {_MANY_VERSIONS}"
        ids = [id for id in ids if not tx.run(many, (id,))]
    context_index.refresh(tx, "entries", ids)


def drop_leftovers(tx: Transaction, instance: str) -> None:
    """Delete an emptied instance's texts for replays, its vectors and its fingerprints."""
    for table in ("texts", "vectors", "forgotten"):
        tx.send(f"DELETE FROM {table} WHERE instance = ?", (instance,))


def drop_instance(tx: Transaction, instance: str, running_since: int) -> None:
    """Delete all but its tokens, its Space's name, and the records and traces of its erasures.

    The open runs that began after `running_since` stay too, since they may still be writing.
    """

    def locked(table: str, order: str = "id", also: str = "TRUE") -> list[Any]:
        sql = f"SELECT id FROM {table} WHERE instance = ? AND {also} ORDER BY {order}"
        return [id for (id,) in tx.run(sql + tx.for_update, (instance,))]

    drop_by_id(tx, "notebooks", locked("notebooks"))
    for overlay in locked("overlays", "address"):
        drop_overlay(tx, overlay)
    for batch in batches(locked("sessions")):
        sessions.delete(tx, batch)
    is_running = f"finished IS NULL AND started > {running_since:d}"
    for batch in batches(locked("runs", also=f"NOT ({is_running} OR {traces.IS_AN_ERASURE})")):
        traces.delete(tx, batch)
    drop_leftovers(tx, instance)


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
        search_index.drop_of_overlays(tx, [id for id, _ in dropped])
