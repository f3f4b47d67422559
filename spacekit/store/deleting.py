"""Delete for good: entries with their history, notebooks, sessions, and what runs said."""

from collections import Counter
from collections.abc import Sequence

from spacekit.store import entries, notebooks, overlays, sessions, traces
from spacekit.store.database import Conditions, Transaction, batches, marks
from spacekit.store.ledger import Ledger
from spacekit.store.listing import Selection, joined
from spacekit.store.notebooks import NotebookRow
from spacekit.store.overlays import Overlay

KINDS = ("entries", "history", "notebooks", "sessions", "runs", "tokens")


def erase(ledger: Ledger, wanted: Selection) -> dict[str, int]:
    """Returns how many of each kind went."""
    tx, counts = ledger.tx, Counter[str]()
    if not wanted.entry:
        where = _owned(wanted)
        where.among("memory", wanted.memories)
        for notebook in notebooks.select(tx, where, "ORDER BY id" + tx.for_update):
            if _holds_others(tx, notebook, wanted):
                notebooks.disown(tx, notebook.id)
            else:
                counts.update(drop_notebook(tx, notebook))
    for id in _affected(tx, wanted):
        if overlay := ledger.hold_id(id):
            counts.update(_erase_in(ledger, overlay, wanted))
    if not wanted.entry:
        _drop_empty_overlays(tx, wanted)
    if not wanted.entry and not wanted.memories:
        counts.update(_erase_conversations(tx, wanted))
    return {kind: counts[kind] for kind in KINDS}


def _owned(wanted: Selection) -> Conditions:
    """Over any table that has an instance, an agent and a context."""
    where = Conditions()
    where.add("instance = ?", wanted.instance)
    where.among("agent", wanted.agents)
    where.holds("context", wanted.context)
    return where


def _holds_others(tx: Transaction, notebook: NotebookRow, wanted: Selection) -> bool:
    """Whether callers with another context wrote in it, as a wider scope lets them."""
    if not wanted.context:
        return False
    theirs = Conditions()
    theirs.holds("e.context", wanted.context)
    sql = f"SELECT 1 FROM {joined('entries')} WHERE o.address = ? AND NOT ({theirs}) LIMIT 1"
    overlays.find(tx, [notebook.address], lock=True)
    return bool(tx.run(sql, (notebook.address.digest(), *theirs.values)))


def _affected(tx: Transaction, wanted: Selection) -> list[int]:
    where = wanted.conditions()
    sql = " UNION ".join(
        f"SELECT o.address, o.id FROM {joined(table)} WHERE {where}"
        for table in ("entries", "history")
    )
    return [
        id for _, id in sorted(tx.run(sql, where.values * 2))
    ]  # The order that writers lock in.


def _erase_in(ledger: Ledger, overlay: Overlay, wanted: Selection) -> dict[str, int]:
    tx, where = ledger.tx, wanted.conditions()
    where.add("o.id = ?", overlay.id)
    erased = {}
    for table in ("entries", "history"):
        chosen = f"SELECT e.id, e.version FROM {joined(table)} WHERE {where}"
        sql = f"DELETE FROM {table} WHERE (id, version) IN ({chosen}) RETURNING id"
        erased[table] = [id for (id,) in tx.run(sql, where.values)]
    drop_derived(tx, erased["entries"] + erased["history"])
    # Where callers share an overlay, the erased write may have covered someone else's.
    pasts = entries.history(tx, erased["entries"])
    for past in {past.row.id: past for past in pasts if past.how != "undone"}.values():
        if past.how in ("replaced", "renewed") and not entries.rival(tx, past.row, ledger.now):
            ledger.restore(past.row)
    ledger.recount(overlay)
    drop_if_empty(tx, overlay.id)
    return {table: len(ids) for table, ids in erased.items()}


def _drop_empty_overlays(tx: Transaction, wanted: Selection) -> None:
    """An overlay's record holds its scope values, even once it has no entries."""
    where = Conditions()
    where.add("instance = ?", wanted.instance)
    where.among("memory", wanted.memories)
    where.among("owner", wanted.agents)
    where.holds("scope", wanted.context)
    for (id,) in tx.run(f"SELECT id FROM overlays WHERE {where}{tx.for_update}", where.values):
        drop_if_empty(tx, id)


def _erase_conversations(tx: Transaction, wanted: Selection) -> dict[str, int]:
    where = _owned(wanted)
    ended = [id for (id,) in tx.run(f"SELECT id FROM sessions WHERE {where}", where.values)]
    for batch in batches(ended):
        sessions.delete(tx, batch)
    tokens = tx.run(f"DELETE FROM tokens WHERE {where} RETURNING id", where.values)
    where.add("actor IS NULL")  # People's actions hold no text, and are the audit trail.
    runs = [id for (id,) in tx.run(f"SELECT id FROM runs WHERE {where}", where.values)]
    if wanted.agents or wanted.context:
        # A run that outlived an erasure has no context to be found by, and may have said more.
        sql = "SELECT id FROM runs WHERE instance = ? AND finished IS NULL AND erased = 1"
        for id in runs + [id for (id,) in tx.run(sql, (wanted.instance,))]:
            traces.redact(tx, id)
    else:
        for batch in batches(runs):
            traces.delete(tx, batch)
        for table in ("texts", "vectors"):  # Those of seeds belong to no entry.
            tx.run(f"DELETE FROM {table} WHERE instance = ?", (wanted.instance,))
    return {"sessions": len(ended), "runs": len(runs), "tokens": len(tokens)}


def drop_notebook(tx: Transaction, notebook: NotebookRow) -> dict[str, int]:
    tx.run("DELETE FROM notebooks WHERE id = ?", (notebook.id,))
    counts = {"notebooks": 1}
    for overlay in overlays.find(tx, [notebook.address], lock=True):
        for table in ("entries", "history"):
            gone = tx.run(f"DELETE FROM {table} WHERE overlay = ? RETURNING id", (overlay.id,))
            drop_derived(tx, [id for (id,) in gone])
            counts[table] = len(gone)
        drop_if_empty(tx, overlay.id)
    return counts


def drop_derived(tx: Transaction, ids: Sequence[str]) -> None:
    """Delete what was computed from the text of these entries."""
    for batch in batches(ids):
        tx.run(f"DELETE FROM vectors WHERE entry IN ({marks(batch)})", batch)


def drop_if_empty(tx: Transaction, overlay: int) -> None:
    tx.run(
        "DELETE FROM overlays WHERE id = ? "
        "AND NOT EXISTS (SELECT 1 FROM entries WHERE overlay = ?) "
        "AND NOT EXISTS (SELECT 1 FROM history WHERE overlay = ?)",
        (overlay,) * 3,
    )
