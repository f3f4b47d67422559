"""The statements that delete for good. `runtime/admin/erase.py` decides what an erasure takes."""

from collections.abc import Sequence

from spacekit.store import overlays
from spacekit.store.database import Conditions, Transaction, batches, marks
from spacekit.store.listing import Selection, joined
from spacekit.store.notebooks import NotebookRow


def drop_where(tx: Transaction, table: str, where: Conditions) -> list[str]:
    """Returns the ids of the deleted rows."""
    return [id for (id,) in tx.run(f"DELETE FROM {table} WHERE {where} RETURNING id", where.values)]


def others_wrote_in(tx: Transaction, notebook: NotebookRow, wanted: Selection) -> bool:
    """Whether the notebook has entries from callers with another context than the wanted one."""
    theirs = Conditions("o.instance = ?", wanted.instance)
    theirs.holds("e.context", wanted.context)
    sql = f"SELECT 1 FROM {joined('entries')} WHERE o.address = ? AND NOT ({theirs}) LIMIT 1"
    overlays.find(tx, [notebook.address], lock=True)
    return bool(tx.run(sql, (notebook.address.digest(), *theirs.values)))


def overlays_holding(tx: Transaction, wanted: Selection) -> list[int]:
    """The overlays with wanted entries or history, in the order in which writers lock them."""
    where = wanted.conditions()
    sql = " UNION ".join(
        f"SELECT o.address, o.id FROM {joined(table)} WHERE {where}"
        for table in ("entries", "history")
    )
    return [id for _, id in sorted(tx.run(sql, where.values * 2))]


def drop_versions(tx: Transaction, table: str, overlay: int, wanted: Selection) -> list[str]:
    """Delete one overlay's wanted rows of `entries` or `history`. Returns their entries' ids."""
    where = wanted.conditions()
    where.add("o.id = ?", overlay)
    chosen = f"(id, version) IN (SELECT e.id, e.version FROM {joined(table)} WHERE {where})"
    ids = drop_where(tx, table, Conditions(chosen, *where.values))
    drop_vectors(tx, ids)
    return ids


def drop_empty_overlays(tx: Transaction, wanted: Selection) -> None:
    where = Conditions("instance = ?", wanted.instance)
    for column, names in ("memory", wanted.memories), ("owner", wanted.agents):
        if names:
            where.among(column, names)
    where.holds("scope", wanted.context)
    for (id,) in tx.run(f"SELECT id FROM overlays WHERE {where}{tx.for_update}", where.values):
        drop_if_empty(tx, id)


def drop_seed_copies(tx: Transaction, instance: str) -> None:
    """Delete the texts that were kept for replays, and the vectors that belong to no entry."""
    for table in ("texts", "vectors"):
        tx.send(f"DELETE FROM {table} WHERE instance = ?", (instance,))


def drop_notebook(tx: Transaction, notebook: NotebookRow) -> dict[str, int]:
    tx.send("DELETE FROM notebooks WHERE id = ?", (notebook.id,))
    counts = {"notebooks": 1}
    for overlay in overlays.find(tx, [notebook.address], lock=True):
        for table in ("entries", "history"):
            ids = drop_where(tx, table, Conditions("overlay = ?", overlay.id))
            drop_vectors(tx, ids)
            counts[table] = len(ids)
        drop_if_empty(tx, overlay.id)
    return counts


def drop_vectors(tx: Transaction, entries: Sequence[str]) -> None:
    for batch in batches(entries):
        tx.send(f"DELETE FROM vectors WHERE entry IN ({marks(batch)})", batch)


def drop_if_empty(tx: Transaction, overlay: int) -> None:
    tx.send(
        "DELETE FROM overlays WHERE id = ? "
        "AND NOT EXISTS (SELECT 1 FROM entries WHERE overlay = ?) "
        "AND NOT EXISTS (SELECT 1 FROM history WHERE overlay = ?)",
        (overlay,) * 3,
    )
